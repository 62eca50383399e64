// The part of a step's plan that does not depend on other steps. No I/O.

#ifndef WIREUP_DRIVERS_FEDERATION_STEP_OUTLINE_H_
#define WIREUP_DRIVERS_FEDERATION_STEP_OUTLINE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "drivers/federation/adapter_config.h"
#include "drivers/federation/job_info.h"
#include "drivers/federation/network_option.h"

namespace wireup::federation {

// A step's distinct nodes, and where its tasks run.
struct Layout {
  std::vector<const Node*> nodes;
  std::vector<uint32_t> task_counts;
  std::vector<uint32_t> task_nodes;
};

// Gives `step` its nodes, their endpoints and tables with no entries. Fails if the step could not
// fit even on idle nodes. The result points into `declared`.
absl::StatusOr<Layout> OutlineStep(const absl::flat_hash_map<std::string, Node>& declared,
                                   const NetworkOption& option, absl::Span<const std::string> nodes,
                                   absl::Span<const std::vector<uint32_t>> tasks, Step& step);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_STEP_OUTLINE_H_
