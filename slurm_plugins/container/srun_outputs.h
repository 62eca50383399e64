// srun itself opens an --output that is the same for all tasks. In a job it does so inside the
// container, where no plugin of ours is loaded, just before it launches the step. So no node starts
// a task until srun's node has made those files its own.
//
// The question climbs a tree of the step's slurmds, each of which passes on one for many. The first
// node finds srun's node, and asks there.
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

// In slurmstepd: asks, and waits for the answer. After an error, which the user has been told, the
// step must not run.
absl::Status KeepSrunsOutputs(ContainerDriver& driver, const stepd_step_rec_t& step);

// In slurmd: answers, or passes the question on. `driver` must never be destroyed.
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
