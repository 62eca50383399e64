// An ending slurmd frees its settings and unloads its authentication before it tells a container
// plugin. A thread of ours that calls Slurm in between crashes it, so we need an earlier notice.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_SLURMD_EXIT_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_SLURMD_EXIT_H_

namespace wireup::slurm {

// As slurmd starts: has its main thread call `stop` before it frees anything that we use. `stop`
// must not throw. Later calls do nothing.
void BeforeSlurmdExits(void (*stop)());

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_SLURMD_EXIT_H_
