#ifndef WIREUP_SLURM_PLUGINS_MPI_NODE_SIDE_H_
#define WIREUP_SLURM_PLUGINS_MPI_NODE_SIDE_H_

#include <memory>

#include "absl/status/status.h"
#include "slurm_plugins/mpi/step_type.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

// What serves a step's tasks in slurmstepd. Destroy it once they have ended.
class NodeSide {
 public:
  // Null if the node has nothing to serve. A failure shows in EnterTask, where the user can read
  // it. `step` must outlive the result.
  static std::unique_ptr<NodeSide> Start(const StepType& type, const stepd_step_rec_t& step,
                                         char*** env);

  virtual ~NodeSide() = default;

  // In the task's process, as its user.
  virtual absl::Status EnterTask(const MpiTaskInfo& task, char*** env) = 0;
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_NODE_SIDE_H_
