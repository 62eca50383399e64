#ifndef WIREUP_PMI2_PMIX_HOST_GATHERINGS_H_
#define WIREUP_PMI2_PMIX_HOST_GATHERINGS_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmi2/pmix/host/collectives.h"
#include "pmi2/pmix/host/wire.h"

namespace wireup::pmi {

// A client's request for a collective.
struct Call {
  uint64_t client = 0;
  int task = 0;
  std::string message;
};

// Keeps each call of a collective from libpmix until all its members have made theirs. libpmix
// would not say who waits, and it loses count when a member leaves or times out. So here it is
// known who waits for whom, and libpmix gets only collectives that can finish.
//
// A fence that moves no data between nodes never reaches libpmix. Use it on the loop's thread only.
class Gatherings {
 public:
  // Each call that was entered goes back through one of these, once.
  class Port {
   public:
    virtual ~Port() = default;
    virtual void Answer(const Call& call, pmix_status_t status) = 0;
    // `done` is called when libpmix has answered them all.
    virtual void PassToLibpmix(std::vector<Call> calls, std::function<void()> done) = 0;
  };

  // All must outlive it.
  Gatherings(EventLoop& loop, const OwnJob& own, AgentLink& agent, Collectives& collectives,
             Port& port)
      : loop_(loop), own_(own), agent_(agent), collectives_(collectives), port_(port) {}

  // False if it cannot tell who takes part. The call is then left to libpmix.
  bool Enter(const ClientRequest& request, Call call);

  // The client is leaving. Its calls that are not yet under way fail.
  void Withdraw(uint64_t client);

  // The task has exited.
  void OnGone(int task);

 private:
  using Clock = std::chrono::steady_clock;

  struct Key {
    ClientRequest::Kind kind;
    std::string group;
    std::vector<Member> members;  // Sorted.
    // A fence of a whole fault-tolerant job that carries no data. It waits for no task that is
    // gone.
    bool is_tolerant = false;

    auto operator<=>(const Key&) const = default;
  };

  struct Entry {
    Call call;
    bool may_collect = false;
    Clock::time_point since;
    std::optional<Clock::time_point> deadline;
  };

  // Collectives with the same key take place one after another.
  struct Gathering {
    bool is_round = false;
    bool is_local = true;
    std::map<int, std::deque<Entry>> queues;  // One for each member on this node.
    size_t present = 0;                       // The queues that are not empty.
    bool under_way = false;
    bool lost_member = false;
  };

  using Position = std::map<Key, Gathering>::iterator;

  std::optional<Key> KeyOf(const ClientRequest& request) const;
  bool IsWholeFence(const Key& key) const;
  Gathering Plan(const Key& key) const;
  void StartIfComplete(Position position);
  void Perform(Position position, std::vector<Call> calls, bool needs_libpmix);
  void Finish(Position position, const std::vector<Call>& calls, pmix_status_t status);
  // True if there were any.
  bool FailEntries(pmix_status_t status,
                   const std::function<bool(const Gathering&, const Entry&)>& is_chosen);
  void FailHopelessEntries();
  void ReportWaitsSoon();
  void ReportWaits();

  EventLoop& loop_;
  const OwnJob& own_;
  AgentLink& agent_;
  Collectives& collectives_;
  Port& port_;
  std::map<Key, Gathering> open_;
  std::map<std::string, std::vector<Member>> groups_;
  std::vector<int> gone_;
  bool report_is_due_ = false;
  bool reported_waits_ = false;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_GATHERINGS_H_
