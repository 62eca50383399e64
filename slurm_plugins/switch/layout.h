#ifndef WIREUP_SLURM_PLUGINS_SWITCH_LAYOUT_H_
#define WIREUP_SLURM_PLUGINS_SWITCH_LAYOUT_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "drivers/switch_types.h"

namespace wireup::slurm {

// Copies Slurm's tables of a step's tasks, which have `node_count` entries. Refuses a hostlist that
// is empty or of another length, and a table that is null. Thread-safe.
absl::StatusOr<TaskLayout> DescribeLayout(const char* node_list, uint32_t node_count,
                                          const uint16_t* task_counts,
                                          const uint32_t* const* task_ids);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SWITCH_LAYOUT_H_
