#ifndef WIREUP_SLURM_PLUGINS_MPI_SPAWN_COMMAND_H_
#define WIREUP_SLURM_PLUGINS_MPI_SPAWN_COMMAND_H_

#include <cstdint>

#include "wireup/job_leader.h"

namespace wireup::slurm {

// A LeaderOptions::spawn that runs each spawned job as a further step of the allocation `job_id`.
// It copies this process's environment now.
decltype(pmi::LeaderOptions::spawn) SpawnWithSrun(uint32_t job_id, int cpus_per_task,
                                                  bool oversubscribe);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_SPAWN_COMMAND_H_
