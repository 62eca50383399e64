// The switch hooks of Slurm 22.05.

#include <csignal>

#include "slurm_plugins/switch/adapter.h"

extern "C" {
#include "src/common/gres.h"
}

namespace wireup::slurm {

void KillStep(const stepd_step_rec_t& step) {
  slurm_kill_job_step(step.step_id.job_id, step.step_id.step_id, SIGKILL);
}

extern "C" {

int switch_p_libstate_restore(char* /*directory*/, bool recover) {
  return StartController(recover);
}
int switch_p_libstate_save(char* /*directory*/) { return SaveController(); }
int switch_p_reconfig() { return ReconfigureController(); }

int switch_p_alloc_jobinfo(JobInfo** info, uint32_t /*job*/, uint32_t /*step*/) {
  return CopyJobInfo(nullptr, info);
}
int switch_p_build_jobinfo(JobInfo* info, slurm_step_layout_t* layout, step_record_t* step) {
  return AllocateStep(info, layout, step);
}
int switch_p_duplicate_jobinfo(JobInfo* source, JobInfo** copy) {
  return CopyJobInfo(source, copy);
}
void switch_p_free_jobinfo(JobInfo* info) { FreeJobInfo(info); }
int switch_p_pack_jobinfo(JobInfo* info, buf_t* buffer, uint16_t version) {
  return PackJobInfo(info, buffer, version);
}
int switch_p_unpack_jobinfo(JobInfo** info, buf_t* buffer, uint16_t version) {
  return UnpackJobInfo(info, buffer, version);
}
int switch_p_get_jobinfo(JobInfo* /*info*/, int /*key*/, void* /*value*/) {
  errno = EINVAL;
  return SLURM_ERROR;
}
int switch_p_job_step_allocated(JobInfo* info, char* /*nodes*/) { return RecoverStep(info); }

int switch_p_job_init(stepd_step_rec_t* step) {
  std::string gpu = "gpu";
  StepExtras extras = {.gpus = gres_step_count(step->step_gres_list, gpu.data())};
  if (step->msg != nullptr && step->msg->cred != nullptr) {
    const slurm_cred_arg_t* credential = slurm_cred_get_args(step->msg->cred);
    if (credential != nullptr && credential->job_hostlist != nullptr) {
      extras.job_nodes = credential->job_hostlist;
    }
    slurm_cred_unlock_args(step->msg->cred);
  }
  return StartStep(step, step->switch_job, extras);
}

int switch_p_job_step_pre_suspend(stepd_step_rec_t* /*step*/) {
  return OnSuspendEvent(SuspendEvent::kBeforeSuspend);
}
int switch_p_job_step_post_suspend(stepd_step_rec_t* /*step*/) {
  return OnSuspendEvent(SuspendEvent::kAfterSuspend);
}
int switch_p_job_step_pre_resume(stepd_step_rec_t* /*step*/) {
  return OnSuspendEvent(SuspendEvent::kBeforeResume);
}
int switch_p_job_step_post_resume(stepd_step_rec_t* /*step*/) {
  return OnSuspendEvent(SuspendEvent::kAfterResume);
}

// Slurm requires these, and no driver needs them. Steps end in job_postfini, which unlike job_fini
// follows a failed start too.
int switch_p_job_fini(JobInfo* /*info*/) { return SLURM_SUCCESS; }
int switch_p_libstate_clear() { return SLURM_SUCCESS; }
void switch_p_job_complete(uint32_t /*job*/) {}
int switch_p_job_suspend_test(JobInfo* /*info*/) { return SLURM_SUCCESS; }
void switch_p_job_suspend_info_get(JobInfo* /*info*/, void** /*suspension*/) {}
void switch_p_job_suspend_info_pack(void* /*suspension*/, buf_t* /*buffer*/, uint16_t /*version*/) {
}
int switch_p_job_suspend_info_unpack(void** /*suspension*/, buf_t* /*buffer*/,
                                     uint16_t /*version*/) {
  return SLURM_SUCCESS;
}
void switch_p_job_suspend_info_free(void* /*suspension*/) {}
int switch_p_job_suspend(void* /*suspension*/, int /*seconds*/) { return SLURM_SUCCESS; }
int switch_p_job_resume(void* /*suspension*/, int /*seconds*/) { return SLURM_SUCCESS; }

}  // extern "C"
}  // namespace wireup::slurm
