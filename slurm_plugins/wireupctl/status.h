// `wireupctl status`: where the ranks of running steps stand.

#ifndef WIREUP_SLURM_PLUGINS_WIREUPCTL_STATUS_H_
#define WIREUP_SLURM_PLUGINS_WIREUPCTL_STATUS_H_

#include <string>

#include "absl/status/statusor.h"

namespace wireup::wireupctl {

// `target` is a job or step as squeue prints it. With `ranks`, each rank is listed too. It may
// leave threads that wait for silent nodes, so the program must end with _exit.
absl::StatusOr<std::string> DescribeSteps(const std::string& target, bool json, bool ranks = false);

}  // namespace wireup::wireupctl

#endif  // WIREUP_SLURM_PLUGINS_WIREUPCTL_STATUS_H_
