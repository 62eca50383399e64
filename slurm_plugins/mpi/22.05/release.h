// What the MPI adapter needs that differs between Slurm's releases, for 22.05. Include it last.

#ifndef WIREUP_SLURM_PLUGINS_MPI_RELEASE_H_
#define WIREUP_SLURM_PLUGINS_MPI_RELEASE_H_

#include "slurm_plugins/support/slurm_api.h"

extern "C" {
#include "src/api/step_launch.h"
#include "src/common/slurm_acct_gather.h"
#include "src/common/slurm_mpi.h"
#include "src/common/slurm_protocol_api.h"
#include "src/common/xstring.h"
}

namespace wireup::slurm {

using MpiStepInfo = mpi_plugin_client_info_t;
using MpiTaskInfo = mpi_plugin_task_info_t;

inline constexpr size_t kMpiStepInfoOffset = offsetof(step_launch_state, mpi_info);

inline void KillStep(const slurm_step_id_t& step) {
  slurm_kill_job_step(step.job_id, step.step_id, SIGKILL);
}

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_RELEASE_H_
