#ifndef WIREUP_SLURM_PLUGINS_MPI_OTHER_STEPS_H_
#define WIREUP_SLURM_PLUGINS_MPI_OTHER_STEPS_H_

#include <cstdint>
#include <vector>

#include "wireup/job_leader.h"

namespace wireup::slurm {

// The steps that srun has launched in a job, oldest first; none if slurmctld does not answer. Each
// is reached through its StatusSocket, so only the job's user can. Thread-safe.
std::vector<pmi::OtherStep> ListSteps(uint32_t job);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_OTHER_STEPS_H_
