#ifndef WIREUP_SLURM_PLUGINS_MPI_SPAWN_COMMAND_H_
#define WIREUP_SLURM_PLUGINS_MPI_SPAWN_COMMAND_H_

#include <cstdint>
#include <string>

#include "slurm_plugins/mpi/srun_options.h"
#include "wireup/job_leader.h"

namespace wireup::slurm {

struct SpawnOptions {
  std::string mpi;  // For --mpi.
  uint32_t job_id = 0;
  int cpus_per_task = 1;
  bool oversubscribe = false;
  bool site_binds_cpus = false;
  // The value of SLURM_WORKING_CLUSTER, if the job runs on another cluster than srun.
  std::string cluster;
  SrunOptions srun;
};

// A LeaderOptions::spawn that runs each spawned job as a further step of the allocation. It copies
// this process's environment now.
decltype(pmi::LeaderOptions::spawn) SpawnWithSrun(const SpawnOptions& options);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_SPAWN_COMMAND_H_
