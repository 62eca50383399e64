#ifndef WIREUP_PMI2_IO_LINKS_H_
#define WIREUP_PMI2_IO_LINKS_H_

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pmi2/core/network.h"
#include "pmi2/io/event_loop.h"
#include "pmi2/io/greeting.h"
#include "pmi2/io/sockets.h"

namespace wireup::pmi {

// The connections of one agent or leader. Use it on the loop's thread only.
//
// Until a peer's greeting is right, nothing is read from it, sent to it or said about it. Links are
// not encrypted.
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

  struct AcceptLimits {
    // Callers beyond this wait in the kernel's queue: see kMaxJoining.
    size_t joining = SIZE_MAX;
    // In all. After that many, it stops accepting.
    size_t links = SIZE_MAX;
  };

  // `memory_budget` is for what all the links together have not yet sent, or have received only in
  // part. Beyond it, the link that holds the most is given up.
  Links(EventLoop& loop, Delegate& delegate, int timeout_seconds, size_t memory_budget);
  ~Links();

  // Tries each of `endpoints` in turn. If that is an error, the link is lost with that cause.
  LinkId Dial(const absl::StatusOr<std::vector<Endpoint>>& endpoints, std::string key);

  // Makes a link of a connected socket whose peer is known to be ours.
  LinkId Adopt(UniqueFd socket);

  absl::Status Accept(UniqueFd listener, std::vector<std::string> keys, AcceptLimits limits);
  void StopAccepting();

  // As in Network. Send only queues; Flush writes.
  void Send(LinkId id, const Frame& frame);
  void Close(LinkId id);
  void Flush();

  // A link outlasts any gap in the network while it is not needed. It is lost once the links have
  // been needed, and its peer silent, for the whole timeout.
  void SetNeeded(bool needed);

  // Whether there is no link, not even one that is closing.
  bool empty() const { return links_.size() == unauthenticated_.size(); }

 private:
  enum class State : uint8_t { kConnecting, kDialled, kAccepted, kUp };

  // A frame that is queued on one link or several, and counts against the budget once.
  struct Queued;

  struct Link {
    State state;
    std::unique_ptr<EventLoop::Watch> watch;
    std::vector<Endpoint> endpoints;  // If we dialled.
    size_t endpoint = 0;
    std::string key;
    int attempts = 0;
    std::string greeting;  // As much of the peer's as has come.
    FrameDecoder decoder;
    std::deque<std::shared_ptr<Queued>> queue;
    size_t queued_bytes = 0;
    size_t sent_of_front = 0;
    bool closing = false;
    bool given_up = false;  // It is about to be reported as lost.
  };

  void Connect(LinkId id);
  void OnConnectFailed(LinkId id, absl::string_view cause);
  bool Watch(LinkId id, UniqueFd socket, uint32_t events);
  void AcceptSome();
  void EndJoin(LinkId id);
  void OnEvents(LinkId id, uint32_t events);
  void OnConnected(LinkId id, Link& link);
  void ReadGreeting(LinkId id, Link& link);
  void Read(LinkId id, Link& link);
  void Write(Link& link);
  void CheckBudget();
  void CheckPeers();
  void Erase(LinkId id);
  void Lose(LinkId id, absl::string_view cause);
  void LoseLater(LinkId id, absl::string_view cause);

  EventLoop& loop_;
  Delegate& delegate_;
  const int timeout_seconds_;
  const size_t memory_budget_;
  size_t queued_bytes_ = 0;
  size_t received_bytes_ = 0;
  std::weak_ptr<Queued> last_queued_;
  std::optional<std::chrono::steady_clock::time_point> needed_since_;
  bool peer_check_is_due_ = false;

  std::unique_ptr<EventLoop::Watch> listener_;
  std::vector<std::string> accepted_keys_;
  std::map<LinkId, Link> links_;
  LinkId last_id_ = kNoLink;
  std::set<LinkId> unauthenticated_;  // Accepted but not greeted, oldest first.
  std::set<LinkId> joining_;
  AcceptLimits limits_;
  std::vector<LinkId> unflushed_;
  proto::Message message_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_IO_LINKS_H_
