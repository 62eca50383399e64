// How each of the two launchers gives ranks their nodes and CPUs. Thread-safe.

#ifndef WIREUP_PMI2_RUN_MAPPERS_H_
#define WIREUP_PMI2_RUN_MAPPERS_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "pmi2/run/command_line.h"
#include "pmi2/run/host_lists.h"
#include "pmi2/run/topology.h"

namespace wireup::pmi2run {

// By node. Nodes that are alike share one.
using Topologies = std::map<std::string, std::shared_ptr<const Topology>, std::less<>>;

// Where one rank runs.
struct Seat {
  absl::string_view node;  // Points into the HostLists.
  int program = 0;
  std::string cpus;  // As in "0-3,8". Empty if the rank is not bound.
};

inline absl::Status TooManyRanks() {
  return absl::InvalidArgumentError(absl::StrCat("a job has at most ", kMaxRanks, " ranks"));
}

// Hydra fills each host's slots in turn, and starts again when all are taken. It then binds each
// rank by its place among its node's.
absl::StatusOr<std::vector<Seat>> MapAsHydra(const CommandLine& line, const HostLists& lists);
absl::Status BindAsHydra(const Binding& binding, const Topologies& topologies,
                         std::vector<Seat>& seats);

// Open MPI 5 chooses nodes and CPUs together, and numbers the ranks afterwards. `topologies` has
// every host if OpenMpiNeedsTopologies, and else none.
bool OpenMpiNeedsTopologies(const CommandLine& line, const HostLists& lists);
absl::StatusOr<std::vector<Seat>> MapAsOpenMpi(const CommandLine& line, const HostLists& lists,
                                               const Topologies& topologies);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_MAPPERS_H_
