// Slurm's records, in a driver's types. The caller holds whatever lock guards the record.

#ifndef WIREUP_SLURM_PLUGINS_SWITCH_RECORDS_H_
#define WIREUP_SLURM_PLUGINS_SWITCH_RECORDS_H_

#include <string>

#include "absl/status/statusor.h"
#include "drivers/switch_types.h"
#include "slurm_plugins/switch/slurm_daemons.h"

namespace wireup::slurm {

// slurmd's configuration, in slurmd and slurmstepd only.
const slurmd_conf_t* NodeConfiguration();

// Reads wireup.conf afresh.
absl::StatusOr<SwitchHost> DescribeHost();

absl::StatusOr<StepRequest> DescribeRequest(const slurm_step_layout_t& layout,
                                            const step_record_t& step);

// What each release keeps in a place of its own.
struct StepExtras {
  std::string job_nodes;  // A hostlist, from the credential.
  uint64_t gpus = 0;      // Or NO_VAL64.
};

absl::StatusOr<NodeStep> DescribeStep(const stepd_step_rec_t& step, const StepExtras& extras);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SWITCH_RECORDS_H_
