// Slurm's records, in a driver's types. The caller holds whatever lock guards the record.

#ifndef WIREUP_SLURM_PLUGINS_SWITCH_RECORDS_H_
#define WIREUP_SLURM_PLUGINS_SWITCH_RECORDS_H_

#include <string>

#include "absl/status/statusor.h"
#include "drivers/switch_types.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

// Reads wireup.conf afresh. A bad line is logged and ignored.
SwitchHost DescribeHost();

// In slurmd or slurmstepd. A failure is logged.
void DrainNode(absl::string_view cause);

absl::StatusOr<StepRequest> DescribeRequest(const slurm_step_layout_t& layout,
                                            const step_record_t& step);

absl::StatusOr<NodeStep> DescribeStep(const stepd_step_rec_t& step);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SWITCH_RECORDS_H_
