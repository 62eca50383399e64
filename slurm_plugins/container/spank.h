// Slurm tells a container plugin nothing about a step before it opens the step's files, but it
// does tell a SPANK plugin. So in slurmstepd this plugin is one too, with no line in
// plugstack.conf. Call these on the main thread. Include this last.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_SPANK_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_SPANK_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
// Slurm's headers come last.
#include "slurm/spank.h"
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

// Before Slurm loads its SPANK plugins: has it load this plugin, and then the site's.
absl::Status JoinSpankStack();

// After that: puts back the site's PlugStackConfig, which Slurm may pass to another process.
void RestoreSpankPath();

// The step that a SPANK hook was called for.
absl::StatusOr<const stepd_step_rec_t*> StepOf(spank_t spank);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_SPANK_H_
