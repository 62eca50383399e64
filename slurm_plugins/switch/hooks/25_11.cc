// The switch hooks of Slurm 25.11 and later, which call a driver's job info "step info".

#include "slurm_plugins/switch/adapter.h"
#include "slurm_plugins/switch/controller/step_manager.h"

namespace wireup::slurm {

int switch_p_restore(bool recover) { return StartController(recover); }
int switch_p_save() { return SaveController(); }
int switch_p_job_start(job_record_t* job, bool test_only) {
  if (!test_only && TheSwitchDriver().AllocatesInController()) DisableStepManager(*job);
  return SLURM_SUCCESS;
}
void switch_p_job_complete(job_record_t* job) { OnJobComplete(job->job_id); }

int switch_p_stepinfo_build(PackedJobInfo** info, void* /*job_data*/, step_record_t* step) {
  if (CopyJobInfo(nullptr, info) != SLURM_SUCCESS) return SLURM_ERROR;
  return AllocateStep(*info, step == nullptr ? nullptr : step->step_layout, step);
}
void switch_p_stepinfo_duplicate(PackedJobInfo* source, PackedJobInfo** copy) {
  CopyJobInfo(source, copy);
}
void switch_p_stepinfo_free(PackedJobInfo* info) { FreeJobInfo(info); }
void switch_p_stepinfo_pack(PackedJobInfo* info, buf_t* buffer, uint16_t version) {
  PackJobInfo(info, buffer, version);
}
int switch_p_stepinfo_unpack(PackedJobInfo** info, buf_t* buffer, uint16_t version) {
  return UnpackJobInfo(info, buffer, version);
}

int switch_p_job_init(stepd_step_rec_t* step) { return StartStep(step); }

// Slurm requires these, and no driver needs them.
void switch_p_jobinfo_pack(void* /*info*/, buf_t* /*buffer*/, uint16_t /*version*/) {}
int switch_p_jobinfo_unpack(void** /*info*/, buf_t* /*buffer*/, uint16_t /*version*/) {
  return SLURM_SUCCESS;
}
void switch_p_jobinfo_free(void* /*info*/) {}
bool switch_p_setup_special_steps() { return false; }
uint32_t switch_p_job_channel(job_record_t* /*job*/, char* /*node*/) { return NO_VAL; }
int switch_p_fs_init(stepd_step_rec_t* /*step*/) { return SLURM_SUCCESS; }
void switch_p_extern_step_fini(uint32_t /*job*/) {}
void switch_p_stepmgr_init() {}
void switch_p_stepmgr_fini(uint32_t /*job*/) {}

#include "switch_hook_table.inc"

}  // namespace wireup::slurm
