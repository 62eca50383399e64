// What slurmstepd does to a step's processes on a driver's behalf. For its main thread only.

#ifndef WIREUP_SLURM_PLUGINS_SWITCH_NODE_TASK_PROCESSES_H_
#define WIREUP_SLURM_PLUGINS_SWITCH_NODE_TASK_PROCESSES_H_

#include <sys/types.h>

#include "absl/status/status.h"
#include "drivers/switch_driver.h"

namespace wireup::slurm {

// Until it is called with null, each process that this thread forks starts in the step's network
// namespace. No switch hook runs as root in a task, so this uses fork handlers.
absl::Status ConfineChildren(SwitchStep* step);

// In a task: fails unless it is where ConfineChildren should have put it.
absl::Status CheckConfined();

// Whether `group` can be the process group of a step: kill() gives 0 and 1 a wider meaning, and
// the caller's own group is spared.
bool IsKillableGroup(pid_t group);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SWITCH_NODE_TASK_PROCESSES_H_
