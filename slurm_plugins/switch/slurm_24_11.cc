// The switch hooks of Slurm 24.11, where a driver's job info is called step info.

#include <csignal>
#include <utility>

#include "slurm_plugins/switch/adapter.h"

extern "C" {
#include "src/interfaces/gres.h"
}

namespace wireup::slurm {

void KillStep(const stepd_step_rec_t& step) {
  slurm_kill_job_step(step.step_id.job_id, step.step_id.step_id, SIGKILL, 0);
}

extern "C" {

int switch_p_restore(bool recover) { return StartController(recover); }
int switch_p_save() { return SaveController(); }

// A driver's books are in slurmctld, so that is where steps must be made. A job that has reserved
// ports for its own step manager cannot be changed any more, and its steps are refused.
void switch_p_job_start(job_record_t* job) {
  if ((job->bit_flags & STEPMGR_ENABLED) == 0 || job->resv_ports != nullptr) return;
  job->bit_flags &= ~STEPMGR_ENABLED;
  static bool told = false;  // Under slurmctld's lock for jobs.
  if (!std::exchange(told, true)) {
    log_var(LOG_LEVEL_INFO,
            "%s: warning: enable_stepmgr and --stepmgr have no effect with this "
            "plugin: slurmctld manages all steps",
            slurm_conf.switch_type);
  }
}

int switch_p_build_stepinfo(JobInfo** info, slurm_step_layout_t* layout, step_record_t* step) {
  if (CopyJobInfo(nullptr, info) != SLURM_SUCCESS) return SLURM_ERROR;
  return AllocateStep(*info, layout, step);
}
void switch_p_duplicate_stepinfo(JobInfo* source, JobInfo** copy) { CopyJobInfo(source, copy); }
void switch_p_free_stepinfo(JobInfo* info) { FreeJobInfo(info); }
void switch_p_pack_stepinfo(JobInfo* info, buf_t* buffer, uint16_t version) {
  PackJobInfo(info, buffer, version);
}
int switch_p_unpack_stepinfo(JobInfo** info, buf_t* buffer, uint16_t version) {
  return UnpackJobInfo(info, buffer, version);
}

int switch_p_job_init(stepd_step_rec_t* step) {
  std::string gpu = "gpu";
  return StartStep(step, step->switch_step,
                   {.job_nodes = step->node_list == nullptr ? "" : step->node_list,
                    .gpus = gres_step_count(step->step_gres_list, gpu.data())});
}

// Slurm requires these, and no driver needs them.
void switch_p_pack_jobinfo(void* /*info*/, buf_t* /*buffer*/, uint16_t /*version*/) {}
int switch_p_unpack_jobinfo(void** /*info*/, buf_t* /*buffer*/, uint16_t /*version*/) {
  return SLURM_SUCCESS;
}
void switch_p_job_complete(job_record_t* /*job*/) {}
int switch_p_fs_init(stepd_step_rec_t* /*step*/) { return SLURM_SUCCESS; }
void switch_p_extern_stepinfo(JobInfo** /*info*/, job_record_t* /*job*/) {}
void switch_p_extern_step_fini(uint32_t /*job*/) {}

}  // extern "C"
}  // namespace wireup::slurm
