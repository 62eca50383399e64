// The job_container hooks of Slurm 24.05 to 25.05, in which only the extern step marks a job's
// start and end.

#include "slurm_plugins/container/adapter.h"
// Slurm's headers come last.
#include "slurm_plugins/container/switch_mounts.h"

namespace wireup::slurm {

int container_p_restore(char* /*spool*/, bool recover) { return RestoreContainers(recover); }

int container_p_stepd_create(uint32_t job_id, stepd_step_rec_t* step) {
  if (HoldContainer({job_id, step->uid, step->x11 != 0}) != SLURM_SUCCESS) {
    return SLURM_ERROR;
  }
  return MountForSwitchPlugin(*step, switch_g_fs_init);
}
int container_p_stepd_delete(uint32_t job_id) { return ReleaseContainer(job_id); }

#if WIREUP_SLURM_SINCE(24, 11)
int container_p_join(slurm_step_id_t* step_id, uid_t uid, bool becomes_slurmstepd) {
  return JoinContainer({step_id->job_id, uid}, becomes_slurmstepd);
}
#else
int container_p_join(uint32_t job_id, uid_t uid) { return JoinContainer({job_id, uid}); }
#endif

int container_p_join_external(uint32_t job_id) { return LoginNamespace(job_id); }

// The extern step reads the settings itself, and the other steps need only the job's record.
int container_p_send_stepd(int /*fd*/) { return SLURM_SUCCESS; }
int container_p_recv_stepd(int /*fd*/) { return SLURM_SUCCESS; }

#include "container_hook_table.inc"

}  // namespace wireup::slurm
