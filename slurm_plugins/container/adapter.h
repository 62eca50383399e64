// Turns Slurm's job_container hooks into calls on the ContainerDriver that has the plugin's name.
// adapter.cc has the hooks that every release shares, and slurm_RELEASE.cc the rest.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_ADAPTER_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_ADAPTER_H_

#include "drivers/container/container_driver.h"

namespace wireup::slurm {

// This process's driver, from a successful init() on.
ContainerDriver& TheContainerDriver();

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_ADAPTER_H_
