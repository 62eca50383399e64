#ifndef WIREUP_SLURM_PLUGINS_MPI_STOCK_PLUGIN_H_
#define WIREUP_SLURM_PLUGINS_MPI_STOCK_PLUGIN_H_

#include <memory>

#include "absl/status/statusor.h"
#include "slurm_plugins/mpi/node_side.h"

namespace wireup::slurm {

// These call Slurm's own plugin of that type, which comes later in PluginDir.

// Hands it a step whose srun uses it too. So nodes can get Wireup before the login hosts do, with
// no job failing.
absl::StatusOr<std::unique_ptr<NodeSide>> StartStockPlugin(const StepType& type,
                                                           const stepd_step_rec_t& step,
                                                           char*** env);

// Hands it the launch of a step, and so its nodes' part too. Returns its state for the step.
absl::StatusOr<void*> LaunchWithStockPlugin(const StepType& type, const MpiStepInfo& step,
                                            char*** env);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_STOCK_PLUGIN_H_
