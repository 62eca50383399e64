// The variables by which wrappers and frameworks learn a rank's place in its job. Thread-safe.

#ifndef WIREUP_PMI2_RUN_RANK_VARIABLES_H_
#define WIREUP_PMI2_RUN_RANK_VARIABLES_H_

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "pmi2/core/layout.h"
#include "wireup/job.h"

namespace wireup::pmi2run {

using NamedValues = std::vector<std::pair<std::string, std::string>>;

// Those of mpirun, and `with_slurms` those that srun would have set for the same layout. Hydra's
// come from the agent. These are what all `tasks` of the node with this index share.
NamedValues NodeVariables(const pmi::Layout& layout, int node,
                          std::span<const pmi::TaskPlace> tasks, bool with_slurms);

// The rest, for the task that is the calling process.
NamedValues RankVariables(int rank, int local_rank, bool with_slurms);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_RANK_VARIABLES_H_
