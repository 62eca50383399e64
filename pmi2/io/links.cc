#include "pmi2/io/links.h"

#include <sys/epoll.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/status.h"

namespace wireup::pmi {
namespace {

using std::chrono::seconds;

// Of the callers that have not yet shown a key, the oldest is dropped when there are this many.
// Should that be one of ours, it dials again.
constexpr size_t kMaxUnauthenticated = 64;
constexpr int kMaxAttempts = 5;
constexpr seconds kGreetingTimeout(10);

constexpr char kClosedByPeer[] = "connection closed";

bool WouldBlock(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

}  // namespace

struct Links::Queued {
  Queued(Frame queued, size_t& total) : frame(std::move(queued)), total_bytes(total) {
    total_bytes += frame->size();
  }
  Queued(const Queued&) = delete;
  Queued& operator=(const Queued&) = delete;
  ~Queued() { total_bytes -= frame->size(); }

  const Frame frame;
  size_t& total_bytes;
};

Links::Links(EventLoop& loop, Delegate& delegate, int timeout_seconds, size_t memory_budget)
    : loop_(loop),
      delegate_(delegate),
      timeout_seconds_(timeout_seconds),
      memory_budget_(memory_budget) {}

Links::~Links() = default;

LinkId Links::Dial(const absl::StatusOr<std::vector<Endpoint>>& endpoints, std::string key) {
  const LinkId id = ++last_id_;
  Link& link = links_[id];
  link.state = State::kConnecting;
  link.key = std::move(key);
  if (endpoints.ok()) {
    link.endpoints = *endpoints;
    Connect(id);
  } else {
    LoseLater(id, endpoints.status().message());
  }
  return id;
}

LinkId Links::Adopt(UniqueFd socket) {
  const LinkId id = ++last_id_;
  links_[id].state = State::kUp;
  Watch(id, std::move(socket), EPOLLIN);
  return id;
}

absl::Status Links::Accept(UniqueFd listener, std::vector<std::string> keys, AcceptLimits limits) {
  accepted_keys_ = std::move(keys);
  limits_ = limits;
  listener_ = loop_.Add(std::move(listener), EPOLLIN, [this](uint32_t) { AcceptSome(); });
  return listener_ != nullptr ? absl::OkStatus() : ErrnoError("cannot watch the listening socket");
}

void Links::StopAccepting() {
  // Children that have been forked still hold the socket, and it must refuse from now on.
  if (listener_ != nullptr) shutdown(listener_->fd(), SHUT_RDWR);
  listener_.reset();
  for (const LinkId id : std::exchange(unauthenticated_, {})) links_.erase(id);
}

void Links::Send(LinkId id, const Frame& frame) {
  const auto found = links_.find(id);
  if (found == links_.end() || found->second.closing || found->second.given_up) return;
  Link& link = found->second;
  std::shared_ptr<Queued> queued = last_queued_.lock();
  if (queued == nullptr || queued->frame != frame) {
    last_queued_ = queued = std::make_shared<Queued>(frame, queued_bytes_);
  }
  if (link.queue.empty()) unflushed_.push_back(id);
  link.queue.push_back(std::move(queued));
  link.queued_bytes += frame->size();
  CheckBudget();
}

void Links::Close(LinkId id) {
  const auto found = links_.find(id);
  if (found == links_.end() || std::exchange(found->second.closing, true)) return;
  unflushed_.push_back(id);
  loop_.After(seconds(timeout_seconds_), [this, id] { Erase(id); });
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

void Links::SetNeeded(bool needed) {
  if (!needed) return needed_since_.reset();
  if (!needed_since_) needed_since_ = std::chrono::steady_clock::now();
  if (std::exchange(peer_check_is_due_, true)) return;
  loop_.After(seconds(std::max(timeout_seconds_ / 10, 1)), [this] { CheckPeers(); });
}

void Links::Connect(LinkId id) {
  Link& link = links_.at(id);
  link.state = State::kConnecting;
  link.greeting.clear();
  ++link.attempts;
  const int timeout = std::max(timeout_seconds_ / static_cast<int>(link.endpoints.size()), 1);
  absl::StatusOr<UniqueFd> socket = StartConnecting(link.endpoints[link.endpoint], timeout);
  if (!socket.ok()) return OnConnectFailed(id, socket.status().message());
  Watch(id, *std::move(socket), EPOLLOUT);
}

void Links::OnConnectFailed(LinkId id, absl::string_view cause) {
  Link& link = links_.at(id);
  link.watch.reset();
  link.attempts = 0;
  if (++link.endpoint == link.endpoints.size()) return LoseLater(id, cause);
  Connect(id);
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
    if (joining_.size() >= limits_.joining) return listener_->SetEvents(0);
    UniqueFd socket(accept4(listener_->fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket.valid()) {
      if (errno == EAGAIN || errno == ECONNABORTED) return;
      // Out of descriptors, probably. The listener stays readable, so pause rather than spin.
      listener_->SetEvents(0);
      return loop_.After(kTickInterval, [this] {
        if (listener_ != nullptr) listener_->SetEvents(EPOLLIN);
      });
    }
    if (unauthenticated_.size() == kMaxUnauthenticated) Lose(*unauthenticated_.begin(), "");
    const LinkId id = ++last_id_;
    unauthenticated_.insert(id);
    links_[id].state = State::kAccepted;
    if (Watch(id, std::move(socket), EPOLLIN)) ReadGreeting(id, links_[id]);
    if (!unauthenticated_.contains(id)) continue;
    loop_.After(kGreetingTimeout, [this, id] {
      if (unauthenticated_.contains(id)) Lose(id, "");
    });
  }
}

void Links::EndJoin(LinkId id) {
  if (joining_.erase(id) > 0 && listener_ != nullptr) listener_->SetEvents(EPOLLIN);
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
  if (error != 0) return OnConnectFailed(id, strerrordesc_np(error));
  SendLinkGreeting(link.watch->fd(), link.key, LinkSide::kDialler);
  link.state = State::kDialled;
  link.watch->SetEvents(EPOLLIN);
}

void Links::ReadGreeting(LinkId id, Link& link) {
  const int fd = link.watch->fd();
  char bytes[kLinkGreetingBytes];
  const ssize_t size = recv(fd, bytes, kLinkGreetingBytes - link.greeting.size(), MSG_DONTWAIT);
  if (WouldBlock(size)) return;
  if (size <= 0) {
    const bool timed_out = size < 0 && errno == ETIMEDOUT;
    if (!link.endpoints.empty() && link.attempts < kMaxAttempts && !timed_out) return Connect(id);
    return Lose(id, timed_out ? strerrordesc_np(ETIMEDOUT) : "it refused our key");
  }
  link.greeting.append(bytes, size);
  if (link.greeting.size() < kLinkGreetingBytes) return;

  if (link.state == State::kDialled) {
    if (!IsLinkGreeting(link.greeting, link.key, LinkSide::kListener)) {
      return Lose(id, "something else answers on its port");
    }
    TuneLink(fd, timeout_seconds_);
    link.state = State::kUp;
    return Write(link);
  }
  for (size_t key = 0; key < accepted_keys_.size(); ++key) {
    if (!IsLinkGreeting(link.greeting, accepted_keys_[key], LinkSide::kDialler)) continue;
    TuneLink(fd, timeout_seconds_);
    SendLinkGreeting(fd, accepted_keys_[key], LinkSide::kListener);
    link.state = State::kUp;
    unauthenticated_.erase(id);
    if (limits_.joining != SIZE_MAX) {
      joining_.insert(id);
      loop_.After(kJoinTime, [this, id] { EndJoin(id); });
    }
    if (--limits_.links == 0) StopAccepting();
    return delegate_.OnAccepted(id, key);
  }
  Lose(id, "");
}

void Links::Read(LinkId id, Link& link) {
  const std::span<char> buffer = loop_.scratch();
  const ssize_t size = recv(link.watch->fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (WouldBlock(size)) return;
  if (size <= 0) return Lose(id, size == 0 ? kClosedByPeer : strerrordesc_np(errno));
  if (link.closing || link.given_up) return;
  received_bytes_ -= link.decoder.buffered_bytes();
  link.decoder.Append(absl::string_view(buffer.data(), size));
  received_bytes_ += link.decoder.buffered_bytes();
  CheckBudget();
  while (!link.closing) {
    received_bytes_ -= link.decoder.buffered_bytes();
    const absl::StatusOr<bool> decoded = link.decoder.Next(message_);
    received_bytes_ += link.decoder.buffered_bytes();
    if (!decoded.ok()) return Lose(id, absl::StrCat("it sent ", decoded.status().message()));
    if (!*decoded) return;
    delegate_.OnMessage(id, message_);
  }
}

void Links::Write(Link& link) {
  while (!link.queue.empty()) {
    iovec pieces[64];
    msghdr header = {.msg_iov = pieces};
    for (const std::shared_ptr<Queued>& queued : link.queue) {
      const Frame& frame = queued->frame;
      const size_t skip = header.msg_iovlen == 0 ? link.sent_of_front : 0;
      pieces[header.msg_iovlen] = {const_cast<char*>(frame->data()) + skip, frame->size() - skip};
      if (++header.msg_iovlen == std::size(pieces)) break;
    }
    const ssize_t sent = sendmsg(link.watch->fd(), &header, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (WouldBlock(sent)) return link.watch->SetEvents(EPOLLIN | EPOLLOUT);
    // The peer's last messages may say why it went, so the loss is left for Read to find.
    link.sent_of_front = sent < 0 ? link.queued_bytes : link.sent_of_front + sent;
    while (!link.queue.empty() && link.sent_of_front >= link.queue.front()->frame->size()) {
      link.sent_of_front -= link.queue.front()->frame->size();
      link.queued_bytes -= link.queue.front()->frame->size();
      link.queue.pop_front();
    }
  }
  link.watch->SetEvents(EPOLLIN);
  // Closing with input unread would reset the connection, and could lose what we just sent.
  if (link.closing) shutdown(link.watch->fd(), SHUT_WR);
}

void Links::CheckBudget() {
  if (queued_bytes_ + received_bytes_ <= memory_budget_) return;
  auto& [id, link] = *std::ranges::max_element(links_, {}, [](const auto& entry) {
    return entry.second.queued_bytes + entry.second.decoder.buffered_bytes();
  });
  LoseLater(id, link.queued_bytes > link.decoder.buffered_bytes()
                    ? "it does not read what is sent to it"
                    : "it sends more than this node has room for");
  link.given_up = true;
  link.queue.clear();
  link.queued_bytes = 0;
  received_bytes_ -= std::exchange(link.decoder, {}).buffered_bytes();
}

void Links::CheckPeers() {
  peer_check_is_due_ = false;
  const auto now = std::chrono::steady_clock::now();
  if (now - needed_since_.value_or(now) < seconds(timeout_seconds_)) return;
  for (const auto& [id, link] : links_) {
    if (link.state == State::kUp && link.watch && IsSilent(link.watch->fd(), timeout_seconds_)) {
      LoseLater(id, strerrordesc_np(ETIMEDOUT));
    }
  }
}

void Links::Erase(LinkId id) {
  const auto found = links_.find(id);
  if (found == links_.end()) return;
  received_bytes_ -= found->second.decoder.buffered_bytes();
  links_.erase(found);
}

void Links::Lose(LinkId id, absl::string_view cause) {
  const auto found = links_.find(id);
  if (found == links_.end()) return;
  const Link& link = found->second;
  const bool is_reported = unauthenticated_.erase(id) == 0 && !link.closing;
  const bool was_up = link.state == State::kUp;
  // A child that was forked may hold the socket too.
  if (link.watch != nullptr) shutdown(link.watch->fd(), SHUT_RDWR);
  Erase(id);
  EndJoin(id);
  if (is_reported) delegate_.OnLinkLost(id, cause, was_up);
}

void Links::LoseLater(LinkId id, absl::string_view cause) {
  loop_.After({}, [this, id, text = std::string(cause)] { Lose(id, text); });
}

}  // namespace wireup::pmi
