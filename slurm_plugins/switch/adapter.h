// The switch plugin, for the driver that the plugin's type names. A file hooks/GENERATION.cc maps
// Slurm's hooks to these functions, which adapter.cc, controller/steps.cc and node/step.cc define.
//
// An `int` result is SLURM_SUCCESS or SLURM_ERROR. Failures are logged, and nothing throws.

#ifndef WIREUP_SLURM_PLUGINS_SWITCH_ADAPTER_H_
#define WIREUP_SLURM_PLUGINS_SWITCH_ADAPTER_H_

#include <string>

#include "drivers/switch_driver.h"
#include "slurm_plugins/support/plugin.h"
#include "slurm_plugins/switch/controller/ledger.h"
#include "slurm_plugins/switch/job_info.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

// In any program. Null stands for the driver's empty job info.
const SwitchDriver& TheSwitchDriver();
Ledger& TheLedger();
std::string BytesOf(const PackedJobInfo* info);
int CopyJobInfo(const PackedJobInfo* source, PackedJobInfo** copy);
void FreeJobInfo(PackedJobInfo* info);
int PackJobInfo(const PackedJobInfo* info, buf_t* buffer, uint16_t protocol_version);
int UnpackJobInfo(PackedJobInfo** info, buf_t* buffer, uint16_t protocol_version);

// In slurmctld.
int StartController(bool recover);
int ReconfigureController();
int SaveController();
int AllocateStep(PackedJobInfo* info, const slurm_step_layout_t* layout, const step_record_t* step);
int RecoverStep(const PackedJobInfo* info);
void OnJobComplete(uint32_t job_id);

// In slurmd.
void StartNode();

// In slurmstepd.
int StartStep(stepd_step_rec_t* step);
int OnSuspendEvent(SuspendEvent event);

// The hooks that are the same in every release.
int switch_p_init();
int switch_p_fini();
int switch_p_job_step_complete(PackedJobInfo* info, char* nodes);
int switch_p_job_preinit(stepd_step_rec_t* step);
int switch_p_job_attach(PackedJobInfo* info, char*** env, uint32_t node, uint32_t task,
                        uint32_t nodes, uint32_t tasks, uint32_t rank);
int switch_p_job_postfini(stepd_step_rec_t* step);

// Slurm's names for a type that each plugin defines for itself.
using switch_jobinfo_t = PackedJobInfo;
using switch_stepinfo_t = PackedJobInfo;

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SWITCH_ADAPTER_H_
