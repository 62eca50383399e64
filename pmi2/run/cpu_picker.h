#ifndef WIREUP_PMI2_RUN_CPU_PICKER_H_
#define WIREUP_PMI2_RUN_CPU_PICKER_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmi2/run/command_line.h"
#include "pmi2/run/topology.h"

namespace wireup::pmi2run {

// What a command line means to Open MPI within a node, with its defaults filled in.
struct CpuPolicy {
  explicit CpuPolicy(const CommandLine& line);

  Part cpu;                     // What counts as one CPU.
  Part home;                    // Ranks are dealt to these in turn.
  std::optional<Part> bind_to;  // If a rank has one CPU, it is bound to the part around that.
  int cpus_per_rank;
  int ranks_per_home;  // If not 0, a home gets this many before the next gets any.
};

// Hands out one node's CPUs as Open MPI does. Thread-compatible.
class CpuPicker {
 public:
  struct Pick {
    int home = 0;    // Its index on the node.
    int thread = 0;  // The rank's first.
    std::string cpus;
  };

  // Both must outlive the picker, and the node must have the policy's parts. With `shares`, ranks
  // get the CPUs again once all are taken.
  CpuPicker(const CpuPolicy& policy, const Topology& topology, bool shares);

  // For the next rank of a program that has `placed` ranks on the node. Nullopt if too few are
  // free.
  std::optional<Pick> Next(int placed);

 private:
  // At most as many as a rank needs.
  std::vector<Threads> FreeCpus(Threads within) const;
  Pick Take(int home, const std::vector<Threads>& cpus);

  const CpuPolicy& policy_;
  const Topology& topology_;
  const bool shares_;
  std::vector<bool> taken_;  // By the first thread of each CPU.
  size_t next_home_ = 0;
};

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_CPU_PICKER_H_
