#ifndef WIREUP_PMI2_CORE_LEADER_STALL_REPORTS_H_
#define WIREUP_PMI2_CORE_LEADER_STALL_REPORTS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "pmi2/core/leader/group_barriers.h"
#include "pmi2/core/leader/roster.h"

namespace wireup::pmi {

// Gathers the answers to a roll call (agent/roll_call.h) into one line that names who is late.
// Thread-compatible.
class StallReports {
 public:
  // `fatal` means that the wait has reached the job's timeout.
  using Handler = std::function<void(const std::string& line, bool fatal)>;

  // The first two must outlive it.
  StallReports(const Roster& roster, const GroupBarriers& barriers, Handler handler)
      : roster_(roster), barriers_(barriers), handler_(std::move(handler)) {}

  void OnStall(const proto::Stall& stall);

  void OnTick();
  bool wants_ticks() const { return open_.has_value(); }

 private:
  struct Answers {
    proto::Stall header;
    std::set<uint32_t> missing_ranks;
    std::set<std::string> silent_nodes;
    int ticks = 0;
  };

  void Report(const Answers& report);

  const Roster& roster_;
  const GroupBarriers& barriers_;
  const Handler handler_;
  std::optional<Answers> open_;
  std::pair<uint64_t, bool> last_stall_;  // Its round, and whether it was fatal.
  std::vector<uint32_t> last_group_stall_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_STALL_REPORTS_H_
