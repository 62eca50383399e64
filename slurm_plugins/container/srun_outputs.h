// srun itself opens an --output that is the same for all tasks. In a job's script it does so inside
// the container, where no plugin of ours is loaded, just before it launches the step. So before the
// step's first task starts, srun's node looks for those files among srun's descriptors.
//
// Include this last.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_OUTPUTS_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_OUTPUTS_H_

#include <thread>

#include "absl/status/statusor.h"
#include "drivers/container_driver.h"
#include "slurm_plugins/container/mailbox.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

// In slurmstepd: has srun's node make those files its own, and waits for that. After an error,
// which the user has been told, the step must not run.
absl::Status KeepSrunsOutputs(ContainerDriver& driver, const stepd_step_rec_t& step);

// In slurmd: does it for steps that start on other nodes. `driver` must never be destroyed.
class SrunOutputServer {
 public:
  explicit SrunOutputServer(ContainerDriver& driver);
  ~SrunOutputServer();

 private:
  const absl::StatusOr<Mailbox> mailbox_;
  std::thread thread_;
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_OUTPUTS_H_
