#ifndef WIREUP_PMI2_IO_LINKS_H_
#define WIREUP_PMI2_IO_LINKS_H_

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pmi2/core/network.h"
#include "pmi2/io/event_loop.h"
#include "pmi2/io/sockets.h"

namespace wireup::pmi {

// A new secret for Links.
absl::StatusOr<std::string> NewLinkKey();

// The connections of one agent or leader. Use it on the loop's thread only.
//
// A link opens with a greeting of fixed size each way: "WIREUP", the protocol version, and half of
// a key, the first from the side that dials and the second in answer. Until a peer's greeting is
// right, nothing is read from it, sent to it or said about it. Links are not encrypted.
class Links {
 public:
  // Called from the loop, never from within a call to Links.
  class Delegate {
   public:
    virtual ~Delegate() = default;
    // `key` indexes those given to Accept.
    virtual void OnAccepted(LinkId /*link*/, size_t /*key*/) {}
    virtual void OnMessage(LinkId link, const proto::Message& message) = 0;
    virtual void OnLinkLost(LinkId link, absl::string_view cause, bool was_up) = 0;
  };

  // A link with more than `max_queued_bytes` unsent is given up.
  Links(EventLoop& loop, Delegate& delegate, int timeout_seconds, size_t max_queued_bytes);
  ~Links();

  // If `endpoint` is an error, the link is lost with that cause.
  LinkId Dial(const absl::StatusOr<Endpoint>& endpoint, std::string key);

  // Makes a link of a connected socket whose peer is known to be ours.
  LinkId Adopt(UniqueFd socket);

  // Callers beyond `max_newcomers` wait in the kernel's queue: see kMaxNewcomers.
  absl::Status Accept(UniqueFd listener, std::vector<std::string> keys,
                      size_t max_newcomers = SIZE_MAX);
  void StopAccepting();

  // As in Network. Send only queues; Flush writes.
  void Send(LinkId id, const Frame& frame);
  void Close(LinkId id);
  void Flush();

  // Whether there is no link, not even one that is closing.
  bool empty() const { return links_.size() == strangers_.size(); }

 private:
  enum class State : uint8_t { kConnecting, kDialled, kAccepted, kUp };

  struct Link {
    State state;
    std::unique_ptr<EventLoop::Watch> watch;
    std::optional<Endpoint> endpoint;  // If we dialled.
    std::string key;
    int attempts = 0;
    std::string greeting;  // As much of the peer's as has come.
    FrameDecoder decoder;
    std::deque<Frame> queue;
    size_t queued_bytes = 0;
    size_t sent_of_front = 0;
    bool closing = false;
  };

  void Connect(LinkId id);
  bool Watch(LinkId id, UniqueFd socket, uint32_t events);
  void AcceptSome();
  void Settle(LinkId newcomer);
  void OnEvents(LinkId id, uint32_t events);
  void OnConnected(LinkId id, Link& link);
  void ReadGreeting(LinkId id, Link& link);
  void Read(LinkId id, Link& link);
  void Write(Link& link);
  void Lose(LinkId id, absl::string_view cause);
  void LoseLater(LinkId id, absl::string_view cause);

  EventLoop& loop_;
  Delegate& delegate_;
  const int timeout_seconds_;
  const size_t max_queued_bytes_;

  std::unique_ptr<EventLoop::Watch> listener_;
  std::vector<std::string> accepted_keys_;
  std::map<LinkId, Link> links_;
  LinkId last_id_ = kNoLink;
  std::set<LinkId> strangers_;  // Accepted but not greeted, oldest first.
  std::set<LinkId> newcomers_;
  size_t max_newcomers_ = 0;
  std::vector<LinkId> unflushed_;
  proto::Message message_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_IO_LINKS_H_
