// Decides which nodes each program of a job may use. Thread-safe.

#ifndef WIREUP_PMI2_RUN_HOST_LISTS_H_
#define WIREUP_PMI2_RUN_HOST_LISTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmi2/run/command_line.h"
#include "wireup/job.h"

namespace wireup::pmi2run {

// Where pmi2run finds itself.
struct Surroundings {
  std::string host;                        // This machine's name.
  int cpus = 1;                            // Those that this process may use.
  std::vector<pmi::NodeSlots> allocation;  // Empty outside one.
  std::string node;                        // This machine's name in Slurm, if Slurm started us.
  bool in_task = false;                    // We are one of the tasks of an srun.

  static Surroundings Find();
};

// Each host has the name by which Slurm, or else this machine, knows it.
struct HostLists {
  Hosts job;                             // Never empty.
  bool job_is_named = false;             // By the user. Otherwise it is all that we have.
  std::vector<Hosts> programs;           // An empty one stands for the job's.
  std::vector<pmi::NodeSlots> allotted;  // By Slurm, unless -ppn overrides that.
  bool uses_allocation = false;          // Otherwise every host is this machine.
};

absl::StatusOr<HostLists> FindHosts(const CommandLine& line, const Surroundings& here);

// Each host once, with the sum of its slots. One that is named only once may still have none.
Hosts Merge(const Hosts& hosts);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_HOST_LISTS_H_
