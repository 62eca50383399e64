// Gives slurmstepd its job's view of the files. Slurm opens a step's input and output, enters its
// working directory and writes the X11 cookie in slurmstepd, before any task joins the container.
//
// Call these on slurmstepd's main thread. Include this last.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_STEP_FILES_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_STEP_FILES_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/unique_fd.h"
#include "drivers/container_driver.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

// The job's own id, unless it is a later component of a heterogeneous job.
uint32_t LeaderOf(const stepd_step_rec_t& step);

StepFiles FilesOf(const stepd_step_rec_t& step);

// In a step that has tasks: makes its outputs the node's files, and takes the job's view for good.
// If that fails it keeps the node's view, so Slurm opens the files as it would with no container.
void EnterWithFiles(ContainerDriver& driver, const stepd_step_rec_t& step);

// What the user must be told about where this node keeps outputs. Empty if nothing. Thread-safe.
std::string NoticeOf(const absl::StatusOr<MovedOutputs>& moved);

// Logs that, and has the step's srun print it.
void TellUser(const stepd_step_rec_t& step, const std::string& notice);

// For the extern step, which must Leave before it ends the container.
class TemporaryView {
 public:
  absl::Status Enter(ContainerDriver& driver, uint32_t job_id);
  absl::Status Leave();

 private:
  UniqueFd node_mounts_;
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_STEP_FILES_H_
