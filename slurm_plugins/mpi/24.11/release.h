// What the MPI adapter needs that differs between Slurm's releases, for 24.11. Include it last.

#ifndef WIREUP_SLURM_PLUGINS_MPI_RELEASE_H_
#define WIREUP_SLURM_PLUGINS_MPI_RELEASE_H_

#include "slurm_plugins/support/slurm_api.h"

extern "C" {
#include "src/api/step_launch.h"
#include "src/common/slurm_protocol_api.h"
#include "src/common/xstring.h"
#include "src/interfaces/acct_gather.h"
#include "src/interfaces/mpi.h"
}

namespace wireup::slurm {

using MpiStepInfo = mpi_step_info_t;
using MpiTaskInfo = mpi_task_info_t;

inline constexpr size_t kMpiStepInfoOffset = offsetof(step_launch_state, mpi_step);

inline void KillStep(const slurm_step_id_t& step) {
  slurm_kill_job_step(step.job_id, step.step_id, SIGKILL, /*flags=*/0);
}

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_RELEASE_H_
