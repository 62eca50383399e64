#ifndef WIREUP_PMI2_PMIX_HOST_COLLECTIVES_H_
#define WIREUP_PMI2_PMIX_HOST_COLLECTIVES_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pmi2/io/event_loop.h"
#include "pmi2/pmix/host/agent_link.h"
#include "pmi2/pmix/host/jobs.h"
#include "pmi2/pmix/host/values.h"

namespace wireup::pmi {

// The part of a collective that lies between nodes, once this node's members are all in it. Use it
// on the loop's thread only.
class Collectives {
 public:
  using Response = proto::pmix::Response;

  // An operation of some ranks, of one job or of several.
  struct Collective {
    std::string kind;  // Operations of the same ranks meet only if this is the same too.
    std::vector<pmix_proc_t> members;
    std::string data;
    uint32_t timeout_seconds = 0;
    // It also succeeds if other nodes have gone straight to the next round.
    bool precedes_round = false;
    bool is_tolerant = false;  // As in Request.Collective.
  };

  // All four must outlive it.
  Collectives(EventLoop& loop, const OwnJob& own, AgentLink& agent, Jobs& jobs)
      : loop_(loop), own_(own), agent_(agent), jobs_(jobs) {}

  // A fence of the whole job is a round, and any other a meeting.
  void Fence(Collective fence, const OnData& done);

  // A round runs along the agents' tree. If a rank has left, they end the job.
  void JoinRound(std::string data, const OnData& done);
  // For the next round: the task that came last, and how long after the first.
  void NoteArrivals(int last_task, std::chrono::nanoseconds waited);
  void OnRoundData(const std::string& piece) { round_data_ += piece; }

  // A meeting goes through the leader. If a member has left, it fails.
  void Meet(Collective collective, OnResponse done);

 private:
  struct Round {
    std::string data;
    OnData done;
  };

  struct Meeting {
    Collective collective;
    OnResponse done;
    proto::pmix::Request::Collective part;
    size_t nodes = 0;
    proto::Routed next_node;  // The errand that asks after the members there.
    size_t sent_bytes = 0;
    std::map<std::string, std::string> data_by_sender;
  };

  void StartRound();
  void Describe(Meeting& meeting) const;
  void SendSlice(const std::shared_ptr<Meeting>& meeting);
  void ProbeAfter(EventLoop::Duration delay, const std::weak_ptr<Meeting>& meeting);

  EventLoop& loop_;
  const OwnJob& own_;
  AgentLink& agent_;
  Jobs& jobs_;
  std::deque<Round> rounds_;  // The first is under way.
  proto::pmix::Event::Fence arrivals_;
  std::string round_data_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_COLLECTIVES_H_
