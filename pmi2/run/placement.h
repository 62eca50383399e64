// Decides which rank runs on which node and CPUs. Thread-safe.

#ifndef WIREUP_PMI2_RUN_PLACEMENT_H_
#define WIREUP_PMI2_RUN_PLACEMENT_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmi2/core/layout.h"
#include "pmi2/run/command_line.h"
#include "pmi2/run/host_lists.h"
#include "pmi2/run/mappers.h"
#include "wireup/job.h"

namespace wireup::pmi2run {

struct Placement {
  pmi::Layout layout;                 // Its nodes are in the order of their first ranks.
  std::vector<int> appnums;           // Of each rank, in ascending order.
  std::vector<std::string> cpus;      // Of each rank, as in Seat. Empty if none is bound.
  std::vector<pmi::NodeSlots> slots;  // For spawns.
};

using DescribeNodes = std::function<absl::StatusOr<Topologies>(const std::vector<std::string>&)>;

// `describe` is called once if the placement depends on the nodes' hardware, and then with at least
// those nodes that get ranks.
absl::StatusOr<Placement> Place(const CommandLine& line, const Surroundings& here,
                                const HostLists& lists, const DescribeNodes& describe);

// The reports for --display.
std::string AllocationReport(const Placement& placement);
std::string MapReport(const CommandLine& line, const Placement& placement);
std::string BindingReport(const Placement& placement);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_PLACEMENT_H_
