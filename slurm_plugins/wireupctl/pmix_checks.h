// What mpi/pmi2 needs on a node to serve PMIx.

#ifndef WIREUP_SLURM_PLUGINS_WIREUPCTL_PMIX_CHECKS_H_
#define WIREUP_SLURM_PLUGINS_WIREUPCTL_PMIX_CHECKS_H_

#include <string>

#include "slurm_plugins/wireupctl/findings.h"

namespace wireup::wireupctl {

// Has the PMIx host program beside `plugin` serve a job, and tries the kernel's table of sockets.
void CheckPmix(const std::string& plugin, Findings& findings);

// Whether enroot, if it is installed, would pass the PMIx variables of --mpi=pmi2 into a container.
void CheckEnroot(Findings& findings);

}  // namespace wireup::wireupctl

#endif  // WIREUP_SLURM_PLUGINS_WIREUPCTL_PMIX_CHECKS_H_
