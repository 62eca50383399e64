// The switch plugin, for the driver that is named by the plugin's type. Each release's file maps
// its own hooks to these functions; the hooks that all releases share are in adapter.cc.
//
// An `int` result is SLURM_SUCCESS or SLURM_ERROR. Failures are logged, and nothing throws.

#ifndef WIREUP_SLURM_PLUGINS_SWITCH_ADAPTER_H_
#define WIREUP_SLURM_PLUGINS_SWITCH_ADAPTER_H_

#include "drivers/switch_types.h"
#include "slurm_plugins/switch/job_info.h"
#include "slurm_plugins/switch/records.h"

namespace wireup::slurm {

// In any program. Null stands for the driver's empty job info.
int CopyJobInfo(const JobInfo* source, JobInfo** copy);
void FreeJobInfo(JobInfo* info);
int PackJobInfo(const JobInfo* info, buf_t* buffer, uint16_t protocol_version);
int UnpackJobInfo(JobInfo** info, buf_t* buffer, uint16_t protocol_version);

// In slurmctld.
int StartController(bool recover);
int ReconfigureController();
int SaveController();
int AllocateStep(JobInfo* info, const slurm_step_layout_t* layout, const step_record_t* step);
int RecoverStep(const JobInfo* info);

// In slurmstepd.
int StartStep(stepd_step_rec_t* step, const dynamic_plugin_data_t* job_info,
              const StepExtras& extras);
int OnSuspendEvent(SuspendEvent event);

// Defined by each release: has slurmctld end the step on all of its nodes.
void KillStep(const stepd_step_rec_t& step);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SWITCH_ADAPTER_H_
