// The job_container hooks of Slurm 22.05 to 23.11, in which slurmd too creates and deletes
// containers.

#include <unistd.h>

#include "slurm_plugins/container/adapter.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {
namespace {

// Slurm's proctrack plugin, for a forked child.
class Proctrack final : public ProcessTracker {
 public:
  absl::StatusOr<uint64_t> Create(uid_t uid) override {
    proctrack_forked = true;
    step_.jmgr_pid = getpid();
    step_.uid = uid;
    if (proctrack_g_create(&step_) == SLURM_SUCCESS) return step_.cont_id;
    return absl::InternalError("the proctrack plugin cannot make a process container");
  }

  absl::Status AddSelf(uint64_t process_container) override {
    step_.cont_id = process_container;
    if (proctrack_g_add(&step_, getpid()) == SLURM_SUCCESS) return absl::OkStatus();
    return absl::InternalError("the proctrack plugin cannot add this process");
  }

  void Destroy(uint64_t process_container) override { proctrack_g_destroy(process_container); }

 private:
  stepd_step_rec_t step_ = {};
};

// slurmd serves each request on a new thread. One that creates the container goes on to run the
// Prolog, as root, or to open a file for sbcast, as the job's user. One that does not runs the
// Epilog.
thread_local bool created_for_root = false;

Joiner WhoJoins(uid_t uid) {
  if (!running_in_slurmd() || uid != getuid()) return Joiner::kJob;
  return created_for_root ? Joiner::kPrologUnlessHeld : Joiner::kNodeScript;
}

}  // namespace

int container_p_create(uint32_t job_id, uid_t uid) {
  created_for_root = uid == getuid();
  return CreateContainer(job_id, uid);
}

#if WIREUP_SLURM_SINCE(23, 2)
int container_p_stepd_create(uint32_t job_id, stepd_step_rec_t* step) {
  return HoldContainer({job_id, step->uid, step->x11 != 0});
}
#else
int container_p_stepd_create(uint32_t job_id, uid_t uid) {
  return HoldContainer({.job_id = job_id,
                        .uid = uid,
                        .writes_x11_cookie = (slurm_conf.prolog_flags & PROLOG_FLAG_X11) != 0});
}
#endif

int container_p_stepd_delete(uint32_t job_id) { return ReleaseContainer(job_id); }
int container_p_restore(char* /*spool*/, bool recover) { return RestoreContainers(recover); }
int container_p_join_external(uint32_t job_id) { return LoginNamespace(job_id); }

int container_p_join(uint32_t job_id, uid_t uid) {
  Proctrack proctrack;
  return JoinContainer(
      {.job_id = job_id, .uid = uid, .joiner = WhoJoins(uid), .tracker = &proctrack});
}

int container_p_add_cont(uint32_t job_id, uint64_t process_container) {
  return AttachToContainer(job_id, process_container);
}

int container_p_delete(uint32_t job_id) { return DeleteContainer(job_id); }

// The driver reads its settings for each job.
void container_p_reconfig() {}
int container_p_send_stepd(int /*fd*/) { return SLURM_SUCCESS; }
int container_p_recv_stepd(int /*fd*/) { return SLURM_SUCCESS; }

#include "container_hook_table.inc"

}  // namespace wireup::slurm
