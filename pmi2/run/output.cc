#include "pmi2/run/output.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "common/log.h"

namespace wireup::pmi2run {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kReadBytes = size_t{64} << 10;
constexpr size_t kMaxHeldBytes = size_t{1} << 20;
constexpr std::chrono::milliseconds kMaxHold(250);
constexpr std::chrono::seconds kLinger(2);

class LineForwarder {
 public:
  LineForwarder(OutputStream stream, const OutputSink& sink)
      : stream_(std::move(stream)), sink_(&sink) {}

  int fd() const { return stream_.pipe.get(); }
  bool holds_text() const { return !held_.empty(); }

  // Returns how much it read.
  size_t Read() {
    char bytes[kReadBytes];
    const ssize_t size = read(fd(), bytes, sizeof bytes);
    if (size <= 0) {
      Close();
      return 0;
    }
    if (held_.empty()) held_since_ = Clock::now();
    held_.append(bytes, size);
    const size_t whole = held_.size() > kMaxHeldBytes ? held_.size() : held_.rfind('\n') + 1;
    if (whole > 0) Forward(whole);
    return size;
  }

  void ForwardIfStale() {
    if (holds_text() && Clock::now() - held_since_ >= kMaxHold) Forward(held_.size());
  }

  // Forwards what has been written so far, and no more.
  void Finish() {
    int left = 0;
    ioctl(fd(), FIONREAD, &left);
    while (left > 0 && fd() >= 0) left -= static_cast<int>(Read());
    Close();
  }

 private:
  void Close() {
    if (holds_text()) Forward(held_.size());
    stream_.pipe.reset();
  }

  void Forward(size_t size) {
    if (!(*sink_)(stream_.rank, stream_.destination, {held_.data(), size})) stream_.pipe.reset();
    held_.erase(0, size);
    held_since_ = Clock::now();
  }

  OutputStream stream_;
  const OutputSink* sink_;
  std::string held_;
  Clock::time_point held_since_;
};

}  // namespace

// Whoever shares our terminal or pipe may have made it non-blocking.
bool WriteOutput(int fd, absl::string_view text) {
  while (!text.empty()) {
    const ssize_t size = write(fd, text.data(), text.size());
    if (size >= 0) {
      text.remove_prefix(size);
    } else if (pollfd ready = {fd, POLLOUT}; errno != EAGAIN || poll(&ready, 1, -1) < 0) {
      if (errno != EINTR) return false;
    }
  }
  return true;
}

void Say(absl::string_view message) {
  WriteOutput(STDERR_FILENO, absl::StrCat("pmi2run: ", EscapeControlCharacters(message), "\n"));
}

void ForwardOutput(std::vector<OutputStream> streams, int stop, const OutputSink& sink) {
  std::vector<LineForwarder> open;
  open.reserve(streams.size());
  for (OutputStream& stream : streams) open.emplace_back(std::move(stream), sink);
  std::vector<pollfd> ready;
  std::optional<Clock::time_point> deadline;
  while (!open.empty() && (!deadline || Clock::now() < *deadline)) {
    ready.clear();
    for (const LineForwarder& stream : open) ready.push_back({stream.fd(), POLLIN});
    ready.push_back({deadline ? -1 : stop, POLLIN});
    const bool wakes = deadline || std::ranges::any_of(open, &LineForwarder::holds_text);
    const int timeout = wakes ? static_cast<int>(kMaxHold.count()) : -1;
    if (poll(ready.data(), ready.size(), timeout) < 0) continue;
    if (ready.back().revents != 0) deadline = Clock::now() + kLinger;
    for (size_t i = 0; i < open.size(); ++i) {
      if (ready[i].revents != 0) {
        open[i].Read();
      } else {
        open[i].ForwardIfStale();
      }
    }
    std::erase_if(open, [](const LineForwarder& stream) { return stream.fd() < 0; });
  }
  for (LineForwarder& stream : open) stream.Finish();
}

}  // namespace wireup::pmi2run
