#ifndef WIREUP_PMI2_RUN_SUPERVISOR_H_
#define WIREUP_PMI2_RUN_SUPERVISOR_H_

#include <atomic>
#include <csignal>

#include "pmi2/run/command_line.h"
#include "pmi2/run/host_lists.h"

namespace wireup::pmi2run {

struct Job {
  CommandLine line;
  Surroundings here;
  HostLists hosts;
  std::atomic<int>* has_srun;  // The supervisor sets it when it starts one.
};

// Says what is wrong with the command line, and gives the exit status for that.
int Misuse(const absl::Status& problem);

// Places and runs the job, and exits with its status. If it fails, whatever it left behind is
// killed. AwaitedSignals() must be blocked; the ranks start with `rank_signal_mask`.
[[noreturn]] void Supervise(const Job& job, const sigset_t& rank_signal_mask);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_SUPERVISOR_H_
