#ifndef WIREUP_SLURM_PLUGINS_WIREUPCTL_REFUSALS_H_
#define WIREUP_SLURM_PLUGINS_WIREUPCTL_REFUSALS_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/report.h"

namespace wireup::wireupctl {

// The calls that the nodes of `job`, named as by squeue, have refused. Loads Slurm's library.
absl::StatusOr<Report> DescribeRefusals(const std::string& job);

}  // namespace wireup::wireupctl

#endif  // WIREUP_SLURM_PLUGINS_WIREUPCTL_REFUSALS_H_
