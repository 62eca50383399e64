#ifndef WIREUP_SLURM_PLUGINS_MPI_STOCK_PLUGIN_H_
#define WIREUP_SLURM_PLUGINS_MPI_STOCK_PLUGIN_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "slurm_plugins/mpi/node_side.h"

namespace wireup::slurm {

// Hands a step whose srun has Slurm's own mpi/pmi2 to the same plugin here: the one that follows
// `own_path` in PluginDir. So nodes can get Wireup before the login hosts do, with no job failing.
absl::StatusOr<std::unique_ptr<NodeSide>> StartStockPlugin(const std::string& own_path,
                                                           const stepd_step_rec_t& step,
                                                           char*** env);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_STOCK_PLUGIN_H_
