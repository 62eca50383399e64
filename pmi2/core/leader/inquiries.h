#ifndef WIREUP_PMI2_CORE_LEADER_INQUIRIES_H_
#define WIREUP_PMI2_CORE_LEADER_INQUIRIES_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "pmi2/core/leader/group_barriers.h"
#include "pmi2/core/leader/leader_host.h"
#include "pmi2/core/leader/roster.h"

namespace wireup::pmi {

// Gathers what the nodes say to each inquiry, and sends the whole job's status to whoever asked.
// A node that has said nothing after a second is reported as silent. Thread-compatible.
class Inquiries {
 public:
  // All three must outlive it.
  Inquiries(const Roster& roster, const GroupBarriers& barriers, LeaderHost& host)
      : roster_(roster), barriers_(barriers), host_(host) {}

  void OnNodeStatus(const proto::NodeStatus& status, uint32_t meeting_port);
  // From an agent that is leaving, and so will answer no inquiry.
  void OnFailedRanks(const proto::NodeStatus& status);

  void OnTick();
  bool wants_ticks() const { return !open_.empty(); }

 private:
  struct Open {
    proto::Inquiry inquiry;
    uint32_t meeting_port;
    std::map<int, proto::NodeStatus> nodes;  // By their index in the roster.
    int ticks = 0;
    bool answered = false;
  };

  // For a node that has not answered.
  proto::NodeStatus StatusWithoutAnswer(int node) const;
  void Answer(Open& open);

  const Roster& roster_;
  const GroupBarriers& barriers_;
  LeaderHost& host_;
  std::map<std::string, Open> open_;     // By key.
  std::map<uint32_t, uint32_t> failed_;  // Exit statuses, by rank.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_INQUIRIES_H_
