// The container plugin, for the driver that the plugin's type names. A file hooks/GENERATION.cc
// maps Slurm's hooks to these functions. In slurmstepd the plugin has SPANK's hooks too (spank.h).
//
// An `int` result is SLURM_SUCCESS or SLURM_ERROR. Failures are logged, and nothing throws.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_ADAPTER_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_ADAPTER_H_

#include "drivers/container_driver.h"
#include "slurm_plugins/support/plugin.h"

struct spank_handle;

namespace wireup::slurm {

// The hooks that are the same in every release.
int container_p_init();
int container_p_fini();
int slurm_spank_init(spank_handle* spank, int argc, char** argv);
int slurm_spank_init_post_opt(spank_handle* spank, int argc, char** argv);

// As slurmd starts.
int RestoreContainers(bool recover);

// In slurmd, before the Prolog and before sbcast.
int CreateContainer(uint32_t job_id, uid_t uid);

struct ExternStep {
  uint32_t job_id = 0;
  uid_t uid = 0;
  bool writes_x11_cookie = false;  // Without joining the container first.
};

// In the extern step, at its start and its end.
int HoldContainer(const ExternStep& step);
int ReleaseContainer(uint32_t job_id);

// In slurmd, at the job's end.
int DeleteContainer(uint32_t job_id);

// In a forked child of the job. `becomes_slurmstepd` if it is about to execute that program.
int JoinContainer(const JoinRequest& request, bool becomes_slurmstepd = false);

// In slurmstepd, once it has forked the tasks.
int AttachToContainer(uint32_t job_id, uint64_t process_container);

// In the extern step: a descriptor of the mount namespace that an adopted login enters. It stays
// open. 0 if there is no such namespace, and -1 on failure.
int LoginNamespace(uint32_t job_id);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_ADAPTER_H_
