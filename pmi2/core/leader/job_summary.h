#ifndef WIREUP_PMI2_CORE_LEADER_JOB_SUMMARY_H_
#define WIREUP_PMI2_CORE_LEADER_JOB_SUMMARY_H_

#include <cstdint>
#include <vector>

#include "pmi2/core/leader/roster.h"

namespace wireup::pmi {

// Groups a job's ranks by state, and finds those that stand out. Each of `nodes` has every field
// for each of its ranks. `missing_from_groups` are the ranks for which a group barrier waits.
proto::JobStatus SummarizeJob(const Roster& roster, const std::vector<proto::NodeStatus>& nodes,
                              std::vector<uint32_t> missing_from_groups);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_JOB_SUMMARY_H_
