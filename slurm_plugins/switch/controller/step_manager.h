// From Slurm 24.05 a job may have a step manager, which makes its steps in place of slurmctld.
// Only slurmctld knows what a switch driver has given to other jobs, so it must make them all.

#ifndef WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_STEP_MANAGER_H_
#define WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_STEP_MANAGER_H_

#include <utility>

#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

// Call it as the job starts, under slurmctld's lock for jobs.
inline void DisableStepManager(job_record_t& job) {
  if ((job.bit_flags & STEPMGR_ENABLED) == 0) return;
  job.bit_flags &= ~STEPMGR_ENABLED;
  // These MPI ports were for the manager to give to steps. Now slurmctld does that.
  resv_port_job_free(&job);
  xfree(job.resv_ports);
  job.resv_port_cnt = NO_VAL16;
  static bool told = false;
  if (!std::exchange(told, true)) {
    log_var(LOG_LEVEL_INFO,
            "%s: warning: enable_stepmgr and --stepmgr have no effect with this "
            "plugin: slurmctld manages all steps",
            slurm_conf.switch_type);
  }
}

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_STEP_MANAGER_H_
