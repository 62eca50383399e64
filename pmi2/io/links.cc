#include "pmi2/io/links.h"

#include <sys/epoll.h>
#include <sys/random.h>

#include <cstring>

#include "common/status.h"

namespace wireup::pmi {
namespace {

using std::chrono::seconds;

constexpr size_t kKeyBytes = 32;
constexpr size_t kGreetingBytes = 8 + kKeyBytes / 2;

// Beyond this many, the stranger who has waited longest is dropped. Should that be one of ours, it
// dials again.
constexpr size_t kMaxStrangers = 64;
constexpr int kMaxAttempts = 5;
constexpr seconds kGreetingTimeout(10);

constexpr char kClosedByPeer[] = "connection closed";

std::string Greeting(absl::string_view key, bool from_dialler) {
  std::string greeting = "WIREUP";
  greeting += static_cast<char>(kProtocolVersion >> 8);
  greeting += static_cast<char>(kProtocolVersion);
  std::string whole(key);
  whole.resize(kKeyBytes);
  return greeting + whole.substr(from_dialler ? 0 : kKeyBytes / 2, kKeyBytes / 2);
}

// Takes the same time wherever the two differ.
bool IsSameGreeting(const std::string& a, const std::string& b) {
  unsigned char difference = 0;
  for (size_t i = 0; i < kGreetingBytes; ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

// A new socket's buffer is empty, so this does not fall short.
void SendGreeting(int fd, const std::string& greeting) {
  send(fd, greeting.data(), greeting.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool WouldBlock(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

}  // namespace

absl::StatusOr<std::string> NewLinkKey() {
  std::string key(kKeyBytes, '\0');
  if (getentropy(key.data(), key.size()) != 0) return ErrnoError("getentropy");
  return key;
}

Links::Links(EventLoop& loop, Delegate& delegate, int timeout_seconds, size_t max_queued_bytes)
    : loop_(loop),
      delegate_(delegate),
      timeout_seconds_(timeout_seconds),
      max_queued_bytes_(max_queued_bytes) {}

Links::~Links() = default;

LinkId Links::Dial(const absl::StatusOr<Endpoint>& endpoint, std::string key) {
  const LinkId id = ++last_id_;
  Link& link = links_[id];
  link.state = State::kConnecting;
  link.key = std::move(key);
  if (endpoint.ok()) {
    link.endpoint = *endpoint;
    Connect(id);
  } else {
    LoseLater(id, endpoint.status().message());
  }
  return id;
}

LinkId Links::Adopt(UniqueFd socket) {
  const LinkId id = ++last_id_;
  links_[id].state = State::kUp;
  Watch(id, std::move(socket), EPOLLIN);
  return id;
}

absl::Status Links::Accept(UniqueFd listener, std::vector<std::string> keys, size_t max_newcomers) {
  accepted_keys_ = std::move(keys);
  max_newcomers_ = max_newcomers;
  listener_ = loop_.Add(std::move(listener), EPOLLIN, [this](uint32_t) { AcceptSome(); });
  return listener_ != nullptr ? absl::OkStatus() : ErrnoError("cannot watch the listening socket");
}

void Links::StopAccepting() {
  // Children that have been forked still hold the socket, and it must refuse from now on.
  if (listener_ != nullptr) shutdown(listener_->fd(), SHUT_RDWR);
  listener_.reset();
  for (const LinkId id : std::exchange(strangers_, {})) links_.erase(id);
}

void Links::Send(LinkId id, const Frame& frame) {
  const auto found = links_.find(id);
  if (found == links_.end() || found->second.closing) return;
  Link& link = found->second;
  if (link.queued_bytes > max_queued_bytes_) return;
  if (link.queue.empty()) unflushed_.push_back(id);
  link.queue.push_back(frame);
  link.queued_bytes += frame->size();
  if (link.queued_bytes > max_queued_bytes_) LoseLater(id, "it does not read what is sent to it");
}

void Links::Close(LinkId id) {
  const auto found = links_.find(id);
  if (found == links_.end() || std::exchange(found->second.closing, true)) return;
  unflushed_.push_back(id);
  loop_.After(seconds(timeout_seconds_), [this, id] { links_.erase(id); });
}

void Links::Flush() {
  for (const LinkId id : unflushed_) {
    const auto found = links_.find(id);
    if (found != links_.end() && found->second.state == State::kUp && found->second.watch) {
      Write(found->second);
    }
  }
  unflushed_.clear();
}

void Links::Connect(LinkId id) {
  Link& link = links_.at(id);
  link.state = State::kConnecting;
  link.greeting.clear();
  ++link.attempts;
  absl::StatusOr<UniqueFd> socket = StartConnecting(link.endpoint.value());
  if (!socket.ok()) return LoseLater(id, socket.status().message());
  TuneLink(socket->get(), timeout_seconds_);
  Watch(id, *std::move(socket), EPOLLOUT);
}

bool Links::Watch(LinkId id, UniqueFd socket, uint32_t events) {
  Link& link = links_.at(id);
  link.watch =
      loop_.Add(std::move(socket), events, [this, id](uint32_t ready) { OnEvents(id, ready); });
  if (link.watch == nullptr) LoseLater(id, strerrordesc_np(errno));
  return link.watch != nullptr;
}

void Links::AcceptSome() {
  // A few at a time, so that a flood cannot keep the tasks waiting.
  for (int i = 0; i < 16 && listener_ != nullptr; ++i) {
    if (newcomers_.size() >= max_newcomers_) return listener_->SetEvents(0);
    UniqueFd socket(accept4(listener_->fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket.valid()) {
      if (errno == EAGAIN || errno == ECONNABORTED) return;
      // Out of descriptors, probably. The listener stays readable, so pause rather than spin.
      listener_->SetEvents(0);
      return loop_.After(kTickInterval, [this] {
        if (listener_ != nullptr) listener_->SetEvents(EPOLLIN);
      });
    }
    if (strangers_.size() == kMaxStrangers) Lose(*strangers_.begin(), "");
    const LinkId id = ++last_id_;
    strangers_.insert(id);
    links_[id].state = State::kAccepted;
    if (Watch(id, std::move(socket), EPOLLIN)) ReadGreeting(id, links_[id]);
    if (!strangers_.contains(id)) continue;
    loop_.After(kGreetingTimeout, [this, id] {
      if (strangers_.contains(id)) Lose(id, "");
    });
  }
}

void Links::Settle(LinkId newcomer) {
  if (newcomers_.erase(newcomer) > 0 && listener_ != nullptr) listener_->SetEvents(EPOLLIN);
}

void Links::OnEvents(LinkId id, uint32_t events) {
  Link& link = links_.at(id);
  if (link.state == State::kConnecting) return OnConnected(id, link);
  if (link.state != State::kUp) return ReadGreeting(id, link);
  if ((events & EPOLLOUT) != 0) Write(link);
  if (events != EPOLLOUT) Read(id, link);
}

void Links::OnConnected(LinkId id, Link& link) {
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(link.watch->fd(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) return Lose(id, strerrordesc_np(error));
  SendGreeting(link.watch->fd(), Greeting(link.key, /*from_dialler=*/true));
  link.state = State::kDialled;
  link.watch->SetEvents(EPOLLIN);
}

void Links::ReadGreeting(LinkId id, Link& link) {
  const int fd = link.watch->fd();
  char bytes[kGreetingBytes];
  const ssize_t size = recv(fd, bytes, kGreetingBytes - link.greeting.size(), MSG_DONTWAIT);
  if (WouldBlock(size)) return;
  if (size <= 0) {
    const bool timed_out = size < 0 && errno == ETIMEDOUT;
    if (link.endpoint && link.attempts < kMaxAttempts && !timed_out) return Connect(id);
    return Lose(id, timed_out ? strerrordesc_np(ETIMEDOUT) : "it refused our key");
  }
  link.greeting.append(bytes, size);
  if (link.greeting.size() < kGreetingBytes) return;

  if (link.state == State::kDialled) {
    if (!IsSameGreeting(link.greeting, Greeting(link.key, /*from_dialler=*/false))) {
      return Lose(id, "something else answers on its port");
    }
    link.state = State::kUp;
    return Write(link);
  }
  for (size_t key = 0; key < accepted_keys_.size(); ++key) {
    if (!IsSameGreeting(link.greeting, Greeting(accepted_keys_[key], /*from_dialler=*/true))) {
      continue;
    }
    TuneLink(fd, timeout_seconds_);
    SendGreeting(fd, Greeting(accepted_keys_[key], /*from_dialler=*/false));
    link.state = State::kUp;
    strangers_.erase(id);
    if (max_newcomers_ != SIZE_MAX) {
      newcomers_.insert(id);
      loop_.After(kNewcomerTime, [this, id] { Settle(id); });
    }
    return delegate_.OnAccepted(id, key);
  }
  Lose(id, "");
}

void Links::Read(LinkId id, Link& link) {
  const std::span<char> buffer = loop_.scratch();
  const ssize_t size = recv(link.watch->fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (WouldBlock(size)) return;
  if (size <= 0) return Lose(id, size == 0 ? kClosedByPeer : strerrordesc_np(errno));
  if (link.closing) return;
  link.decoder.Append(absl::string_view(buffer.data(), size));
  while (!link.closing) {
    const absl::StatusOr<bool> decoded = link.decoder.Next(message_);
    if (!decoded.ok()) return Lose(id, absl::StrCat("it sent ", decoded.status().message()));
    if (!*decoded) return;
    delegate_.OnMessage(id, message_);
  }
}

void Links::Write(Link& link) {
  while (!link.queue.empty()) {
    iovec pieces[16];
    msghdr header = {.msg_iov = pieces};
    for (const Frame& frame : link.queue) {
      const size_t skip = header.msg_iovlen == 0 ? link.sent_of_front : 0;
      pieces[header.msg_iovlen] = {const_cast<char*>(frame->data()) + skip, frame->size() - skip};
      if (++header.msg_iovlen == std::size(pieces)) break;
    }
    const ssize_t sent = sendmsg(link.watch->fd(), &header, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (WouldBlock(sent)) return link.watch->SetEvents(EPOLLIN | EPOLLOUT);
    // The peer's last messages may say why it went, so the loss is left for Read to find.
    link.sent_of_front = sent < 0 ? link.queued_bytes : link.sent_of_front + sent;
    while (!link.queue.empty() && link.sent_of_front >= link.queue.front()->size()) {
      link.sent_of_front -= link.queue.front()->size();
      link.queued_bytes -= link.queue.front()->size();
      link.queue.pop_front();
    }
  }
  link.watch->SetEvents(EPOLLIN);
  // Closing with input unread would reset the connection, and could lose what we just sent.
  if (link.closing) shutdown(link.watch->fd(), SHUT_WR);
}

void Links::Lose(LinkId id, absl::string_view cause) {
  auto entry = links_.extract(id);
  if (entry.empty()) return;
  Link& link = entry.mapped();
  Settle(id);
  // A child that was forked may hold the socket too.
  if (link.watch != nullptr) shutdown(link.watch->fd(), SHUT_RDWR);
  if (strangers_.erase(id) > 0 || link.closing) return;
  delegate_.OnLinkLost(id, cause, link.state == State::kUp);
}

void Links::LoseLater(LinkId id, absl::string_view cause) {
  loop_.After({}, [this, id, text = std::string(cause)] { Lose(id, text); });
}

}  // namespace wireup::pmi
