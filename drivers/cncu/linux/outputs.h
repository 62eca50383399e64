// Makes a job's output in a private directory the node's file of the same path. Thread-safe.
//
// The two names are hard links of one file, so the job can rename and remove its own as it likes.
// Across file systems, the node's file is mounted in the job. Where only the job has the folder,
// the node's name is below DIR/slurm-JOB, for the private directory DIR. All this is done as the
// job's user.

#ifndef WIREUP_DRIVERS_CNCU_LINUX_OUTPUTS_H_
#define WIREUP_DRIVERS_CNCU_LINUX_OUTPUTS_H_

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "drivers/cncu/linux/job_view.h"
#include "drivers/cncu/state.pb.h"
#include "drivers/container_driver.h"

namespace wireup::cncu {

// Before `outputs` are opened. After an error they must be opened in the node's view.
absl::StatusOr<MovedOutputs> ShareOutputs(const JobView& view, const std::set<std::string>& outputs,
                                          bool makes_folders);

// For files that are open already, and so must stay the job's. One that cannot also become the
// node's is left to CopyLateOutputs: it is on another file system, or the node's is in use.
absl::StatusOr<MovedOutputs> ShareOpenOutputs(const JobView& view,
                                              const std::set<std::string>& outputs, bool append);

// At the job's end: appends those files to the node's, and logs that.
void CopyLateOutputs(const JobRecord& job, int mount_fd);

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_LINUX_OUTPUTS_H_
