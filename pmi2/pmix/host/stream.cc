#include "pmi2/pmix/host/stream.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <utility>

namespace wireup::pmi {

Stream::Stream(EventLoop& loop, UniqueFd socket, std::function<size_t(absl::string_view)> on_input,
               std::function<void()> on_end)
    : loop_(loop),
      on_input_(std::move(on_input)),
      on_end_(std::move(on_end)),
      watch_(loop.Add(std::move(socket), EPOLLIN, [this](uint32_t events) {
        if ((events & EPOLLOUT) != 0) Flush();
        if (events != EPOLLOUT) Read();
      })) {}

Stream::~Stream() {
  if (is_open()) shutdown(watch_->fd(), SHUT_RDWR);
}

void Stream::Send(absl::string_view bytes) {
  if (!is_open()) return;
  if (output_.empty()) bytes.remove_prefix(Write(bytes));
  if (bytes.empty()) return;
  output_.append(bytes.data(), bytes.size());
  watch_->SetEvents(EPOLLIN | EPOLLOUT);
}

void Stream::StopSending() {
  if (is_open()) shutdown(watch_->fd(), SHUT_WR);
}

void Stream::Read() {
  const std::span<char> buffer = loop_.scratch();
  const ssize_t size = recv(watch_->fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size < 0 && errno == EAGAIN) return;
  if (size <= 0) {
    watch_.reset();
    return on_end_();
  }
  absl::string_view unused(buffer.data(), size);
  if (!input_.empty()) unused = input_.append(buffer.data(), size);
  while (const size_t used = unused.empty() ? 0 : on_input_(unused)) unused.remove_prefix(used);
  if (unused.size() != input_.size()) std::string(unused).swap(input_);
}

// An error shows when reading.
size_t Stream::Write(absl::string_view bytes) {
  const ssize_t sent = send(watch_->fd(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0) return sent;
  return errno == EAGAIN ? 0 : bytes.size();
}

void Stream::Flush() {
  sent_ += Write(absl::string_view(output_).substr(sent_));
  if (sent_ < output_.size()) return;
  std::string().swap(output_);
  sent_ = 0;
  watch_->SetEvents(EPOLLIN);
}

}  // namespace wireup::pmi
