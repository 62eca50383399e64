// The switch hooks of Slurm 22.05 to 23.11.

#include <cerrno>

#include "slurm_plugins/switch/adapter.h"

namespace wireup::slurm {

int switch_p_libstate_restore(char* /*directory*/, bool recover) {
  return StartController(recover);
}
int switch_p_libstate_save(char* /*directory*/) { return SaveController(); }
int switch_p_reconfig() { return ReconfigureController(); }
void switch_p_job_complete(uint32_t job_id) { OnJobComplete(job_id); }

int switch_p_alloc_jobinfo(PackedJobInfo** info, uint32_t /*job*/, uint32_t /*step*/) {
  return CopyJobInfo(nullptr, info);
}
int switch_p_build_jobinfo(PackedJobInfo* info, slurm_step_layout_t* layout, step_record_t* step) {
  return AllocateStep(info, layout, step);
}
int switch_p_duplicate_jobinfo(PackedJobInfo* source, PackedJobInfo** copy) {
  return CopyJobInfo(source, copy);
}
void switch_p_free_jobinfo(PackedJobInfo* info) { FreeJobInfo(info); }
int switch_p_pack_jobinfo(PackedJobInfo* info, buf_t* buffer, uint16_t version) {
  return PackJobInfo(info, buffer, version);
}
int switch_p_unpack_jobinfo(PackedJobInfo** info, buf_t* buffer, uint16_t version) {
  return UnpackJobInfo(info, buffer, version);
}
int switch_p_get_jobinfo(PackedJobInfo* /*info*/, int /*key*/, void* /*value*/) {
  errno = EINVAL;
  return SLURM_ERROR;
}
int switch_p_job_step_allocated(PackedJobInfo* info, char* /*nodes*/) { return RecoverStep(info); }

int switch_p_job_init(stepd_step_rec_t* step) { return StartStep(step); }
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
int switch_p_job_fini(PackedJobInfo* /*info*/) { return SLURM_SUCCESS; }
int switch_p_libstate_clear() { return SLURM_SUCCESS; }
int switch_p_job_suspend_test(PackedJobInfo* /*info*/) { return SLURM_SUCCESS; }
void switch_p_job_suspend_info_get(PackedJobInfo* /*info*/, void* /*suspension*/) {}
void switch_p_job_suspend_info_pack(void* /*suspension*/, buf_t* /*buffer*/, uint16_t /*version*/) {
}
int switch_p_job_suspend_info_unpack(void** /*suspension*/, buf_t* /*buffer*/,
                                     uint16_t /*version*/) {
  return SLURM_SUCCESS;
}
void switch_p_job_suspend_info_free(void* /*suspension*/) {}
int switch_p_job_suspend(void* /*suspension*/, int /*seconds*/) { return SLURM_SUCCESS; }
int switch_p_job_resume(void* /*suspension*/, int /*seconds*/) { return SLURM_SUCCESS; }

#include "switch_hook_table.inc"

}  // namespace wireup::slurm
