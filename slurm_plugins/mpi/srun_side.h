// The job's leader in srun. The components of a heterogeneous step, which srun launches from a
// thread each, share one; any other step is its only component. Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_MPI_SRUN_SIDE_H_
#define WIREUP_SLURM_PLUGINS_MPI_SRUN_SIDE_H_

#include "absl/status/statusor.h"
#include "slurm_plugins/mpi/step_type.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

// These carry the leader's invitation, and SrunPortRange as "FIRST-LAST", from srun to the nodes.
// Tasks do not see them.
inline constexpr char kInvitationVariable[] = "WIREUP_INVITATION";
inline constexpr char kSrunPortsVariable[] = "WIREUP_SRUN_PORTS";
// Set if the job is the step's first task alone: an interactive shell.
inline constexpr char kShellVariable[] = "WIREUP_SHELL";

struct SrunComponent;

// Adds the invitation to `env`. The result lives until it is given to FinishComponent.
absl::StatusOr<SrunComponent*> StartComponent(const StepType& type, const MpiStepInfo& info,
                                              char*** env);

// The component's tasks have ended. Gives srun's exit status, or 0 to leave that to srun.
int FinishComponent(SrunComponent& component);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_SRUN_SIDE_H_
