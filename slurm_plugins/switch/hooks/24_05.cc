// The switch hooks of Slurm 24.05 to 25.05, which call a driver's job info "step info".

#include "slurm_plugins/switch/adapter.h"
#include "slurm_plugins/switch/controller/step_manager.h"

namespace wireup::slurm {

int switch_p_restore(bool recover) { return StartController(recover); }
int switch_p_save() { return SaveController(); }
void switch_p_job_start(job_record_t* job) {
  if (TheSwitchDriver().AllocatesInController()) DisableStepManager(*job);
}
void switch_p_job_complete(job_record_t* job) { OnJobComplete(job->job_id); }

int switch_p_build_stepinfo(PackedJobInfo** info, slurm_step_layout_t* layout,
                            step_record_t* step) {
  if (CopyJobInfo(nullptr, info) != SLURM_SUCCESS) return SLURM_ERROR;
  return AllocateStep(*info, layout, step);
}
void switch_p_duplicate_stepinfo(PackedJobInfo* source, PackedJobInfo** copy) {
  CopyJobInfo(source, copy);
}
void switch_p_free_stepinfo(PackedJobInfo* info) { FreeJobInfo(info); }
void switch_p_pack_stepinfo(PackedJobInfo* info, buf_t* buffer, uint16_t version) {
  PackJobInfo(info, buffer, version);
}
int switch_p_unpack_stepinfo(PackedJobInfo** info, buf_t* buffer, uint16_t version) {
  return UnpackJobInfo(info, buffer, version);
}

int switch_p_job_init(stepd_step_rec_t* step) { return StartStep(step); }

// Slurm requires these, and no driver needs them.
void switch_p_pack_jobinfo(void* /*info*/, buf_t* /*buffer*/, uint16_t /*version*/) {}
int switch_p_unpack_jobinfo(void** /*info*/, buf_t* /*buffer*/, uint16_t /*version*/) {
  return SLURM_SUCCESS;
}
void switch_p_free_jobinfo(void* /*info*/) {}
int switch_p_fs_init(stepd_step_rec_t* /*step*/) { return SLURM_SUCCESS; }
void switch_p_extern_stepinfo(PackedJobInfo** /*info*/, job_record_t* /*job*/) {}
void switch_p_extern_step_fini(uint32_t /*job*/) {}

#include "switch_hook_table.inc"

}  // namespace wireup::slurm
