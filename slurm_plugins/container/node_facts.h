// What slurmd and slurmstepd know about their node and its jobs. Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_NODE_FACTS_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_NODE_FACTS_H_

#include <cstdint>
#include <ctime>
#include <set>

#include "absl/status/statusor.h"
#include "drivers/container_driver.h"

namespace wireup::slurm {

// Fails in any other program, where the functions below must not be called.
absl::StatusOr<ContainerDriver::Context> DescribeNode();

// Whether slurmctld says that the job started before `time`.
bool StartedBefore(uint32_t job_id, time_t time);

bool EveryJobHasAnExternStep();

// The jobs that have a slurmstepd on this node that answers.
std::set<uint32_t> JobsWithSteps();

// Those that have one's socket, which is quicker to find out.
std::set<uint32_t> JobsWithSockets();

// Whether the job has a slurmstepd that answers, other than its extern step's.
bool HasOrdinarySteps(uint32_t job_id);

// Whether the job has no step here, and slurmctld says that it does not run here. False while
// slurmctld does not answer.
bool IsOverOnThisNode(uint32_t job_id);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_NODE_FACTS_H_
