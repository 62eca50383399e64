#include "slurm_plugins/switch/layout.h"

#include "common/hostlist.h"
#include "common/status.h"

namespace wireup::slurm {

absl::StatusOr<TaskLayout> DescribeLayout(const char* node_list, uint32_t node_count,
                                          const uint16_t* task_counts,
                                          const uint32_t* const* task_ids) {
  TaskLayout layout;
  ASSIGN_OR_RETURN(layout.nodes, ExpandHostlist(node_list == nullptr ? "" : node_list));
  if (layout.nodes.empty() || layout.nodes.size() != node_count) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the step has ", node_count, " nodes, but its list names ", layout.nodes.size()));
  }
  for (uint32_t node = 0; node < node_count; ++node) {
    if (task_counts == nullptr || task_ids == nullptr ||
        (task_ids[node] == nullptr && task_counts[node] != 0)) {
      return absl::InvalidArgumentError("the step lacks its table of task ids");
    }
    layout.task_ids.emplace_back(task_ids[node], task_ids[node] + task_counts[node]);
  }
  return layout;
}

}  // namespace wireup::slurm
