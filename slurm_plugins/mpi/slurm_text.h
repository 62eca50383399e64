// Reads what Slurm tells an MPI plugin only as text. All of it can be written by a user.

#ifndef WIREUP_SLURM_PLUGINS_MPI_SLURM_TEXT_H_
#define WIREUP_SLURM_PLUGINS_MPI_SLURM_TEXT_H_

#include <vector>

#include "absl/strings/string_view.h"
#include "wireup/job.h"

namespace wireup::pmi {

// An allocation's task slots, from its hostlist and CPU counts such as "8(x3),4". Empty if the two
// do not agree.
std::vector<NodeSlots> AllocationSlots(absl::string_view nodes, absl::string_view cpus_per_node,
                                       int cpus_per_task);

// Sets each task's appnum to the index of the first program in a --multi-prog configuration that
// lists its rank.
void NumberPrograms(absl::string_view configuration, std::vector<TaskPlace>& tasks);

}  // namespace wireup::pmi

#endif  // WIREUP_SLURM_PLUGINS_MPI_SLURM_TEXT_H_
