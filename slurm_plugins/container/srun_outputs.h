// srun itself opens an --output that is the same for all tasks. In a job it does so inside the
// container, where no plugin of ours is loaded, just before it launches the step. So no node starts
// a task until srun's node has made those files its own.
//
// Include this last.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_OUTPUTS_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_OUTPUTS_H_

#include "absl/status/status.h"
#include "drivers/container_driver.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

// In slurmstepd: asks, and waits for the answer. After an error, which the user has been told, the
// step must not run.
absl::Status KeepSrunsOutputs(ContainerDriver& driver, const stepd_step_rec_t& step);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_OUTPUTS_H_
