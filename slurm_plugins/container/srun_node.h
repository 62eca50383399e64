// Finds the node on which a step's srun runs. Include this last.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_NODE_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_NODE_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

struct NodeLocation {
  std::string name;
  slurm_addr_t address = {};  // Of its slurmd. Not set for the caller's own node.
};

// In slurmstepd. NotFound if srun's host is no node, and Unavailable if only slurmctld can tell and
// does not answer.
absl::StatusOr<NodeLocation> FindSrunsNode(const stepd_step_rec_t& step);

// The same for a node of that name, which always has its address set.
absl::StatusOr<NodeLocation> FindNode(const std::string& name);

// As slurmd starts. slurmstepd is not told whether slurm.conf lists all nodes.
absl::Status NoteWhetherNodesAreDynamic();

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_NODE_H_
