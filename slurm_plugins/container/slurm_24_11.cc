// The job_container hooks of Slurm 24.11, in which only the extern step marks a job's start and
// end.

#include "slurm_plugins/container/adapter.h"
#include "slurm_plugins/support/plugin.h"
#include "slurm_plugins/support/slurm_api.h"

extern "C" {
#include "src/slurmd/slurmstepd/slurmstepd_job.h"
}

namespace wireup::slurm {

extern "C" {

int container_p_stepd_create(uint32_t job_id, stepd_step_rec_t* step) {
  return EntryPoint([&] { return TheContainerDriver().Hold(job_id, step->uid); });
}

int container_p_join(slurm_step_id_t* step_id, uid_t uid, bool becomes_slurmstepd) {
  // slurmstepd stays on the node, where the job's end cannot kill it. Its children join.
  if (becomes_slurmstepd) return SLURM_SUCCESS;
  return EntryPoint(
      [&] { return TheContainerDriver().Join({.job_id = step_id->job_id, .uid = uid}); });
}

// The extern step reads the settings itself, and the other steps need only the job's record.
int container_p_send_stepd(int /*fd*/) { return SLURM_SUCCESS; }
int container_p_recv_stepd(int /*fd*/) { return SLURM_SUCCESS; }

}  // extern "C"

}  // namespace wireup::slurm
