// mpi.conf, which holds the settings of Slurm's own mpi/pmix.

#ifndef WIREUP_SLURM_PLUGINS_MPI_MPI_CONF_H_
#define WIREUP_SLURM_PLUGINS_MPI_MPI_CONF_H_

#include <string>
#include <utility>
#include <vector>

#include "common/key_value.h"

namespace wireup::slurm {

// The pairs of the file at `path`, in order. None if it is missing.
KeyValueLine ReadMpiConf(const std::string& path);

// The variables of PMIxEnv, which each task gets. No other setting applies to Wireup.
std::vector<std::pair<std::string, std::string>> TaskVariables(const KeyValueLine& mpi_conf);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_MPI_CONF_H_
