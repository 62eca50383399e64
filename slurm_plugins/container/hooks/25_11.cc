// The hooks of Slurm 25.11 and later, which call a container plugin a namespace plugin.

#include <fcntl.h>
#include <sched.h>

#include "slurm_plugins/container/adapter.h"
// Slurm's headers come last.
#include "slurm_plugins/container/switch_mounts.h"

namespace wireup::slurm {

int namespace_p_restore(char* /*spool*/, bool recover) { return RestoreContainers(recover); }

int namespace_p_stepd_create(stepd_step_rec_t* step) {
  if (HoldContainer({step->step_id.job_id, step->uid}) != SLURM_SUCCESS) return SLURM_ERROR;
  return MountForSwitchPlugin(*step, switch_g_fs_init);
}

#if WIREUP_SLURM_SINCE(26, 5)
int namespace_p_stepd_delete(stepd_step_rec_t* step) {
  return ReleaseContainer(step->step_id.job_id);
}
#else
int namespace_p_stepd_delete(slurm_step_id_t* step_id) { return ReleaseContainer(step_id->job_id); }
#endif

int namespace_p_join(slurm_step_id_t* step_id, uid_t uid, bool becomes_slurmstepd) {
  return JoinContainer({step_id->job_id, uid}, becomes_slurmstepd);
}

int namespace_p_join_external(slurm_step_id_t* step_id, list_t* namespaces) {
  const int fd = LoginNamespace(step_id->job_id);
  if (fd <= 0) return fd;
#if WIREUP_SLURM_SINCE(26, 11)
  // The list frees its entries, and closes their descriptors.
  auto* const mounts = static_cast<ns_fd_map_t*>(xmalloc(sizeof(ns_fd_map_t)));
  *mounts = {.type = CLONE_NEWNS, .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
  list_append(namespaces, mounts);
#else
  // The list does not own its entries. The descriptor is the same for every login.
  static ns_fd_map_t mounts = {.type = CLONE_NEWNS, .fd = fd};
  list_append(namespaces, &mounts);
#endif
  return list_count(namespaces);
}

// A container has no user namespace, so Slurm can load its device filters in the usual way.
bool namespace_p_can_bpf(stepd_step_rec_t* /*step*/) { return true; }
int namespace_p_setup_bpf_token(stepd_step_rec_t* /*step*/) { return SLURM_SUCCESS; }

// The extern step reads the settings itself, and the other steps need only the job's record.
int namespace_p_send_stepd(int /*fd*/) { return SLURM_SUCCESS; }
int namespace_p_recv_stepd(int /*fd*/) { return SLURM_SUCCESS; }

#include "container_hook_table.inc"

}  // namespace wireup::slurm
