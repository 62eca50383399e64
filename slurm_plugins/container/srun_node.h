// Finds the node on which a step's srun runs, when srun's environment does not name it.
// Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_NODE_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_NODE_H_

#include <string>

#include "absl/status/statusor.h"
#include "slurm_plugins/container/srun_question.pb.h"

namespace wireup::slurm {

// Empty if srun's host is no node. Unavailable if slurmctld does not answer. What is found out
// about an address holds for a minute, and for one user, since srun names its host itself.
absl::StatusOr<std::string> FindSrunsNode(const SrunQuestion& question);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_NODE_H_
