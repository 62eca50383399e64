#include "slurm_plugins/mpi/slurm_text.h"

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/hostlist.h"

namespace wireup::pmi {

std::vector<NodeSlots> AllocationSlots(absl::string_view nodes, absl::string_view cpus_per_node,
                                       int cpus_per_task) {
  absl::StatusOr<std::vector<std::string>> names = ExpandHostlist(nodes);
  if (!names.ok()) return {};
  std::vector<NodeSlots> slots;
  for (const absl::string_view run : absl::StrSplit(cpus_per_node, ',')) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(absl::StripSuffix(run, ")"), "(x");
    int cpus = 0;
    size_t repeats = 1;
    if (!absl::SimpleAtoi(parts.first, &cpus) || cpus < 0 ||
        (!parts.second.empty() && !absl::SimpleAtoi(parts.second, &repeats)) ||
        repeats > names->size() - slots.size()) {
      return {};
    }
    for (; repeats > 0; --repeats) {
      slots.push_back({std::move((*names)[slots.size()]), cpus / std::max(cpus_per_task, 1)});
    }
  }
  if (slots.size() != names->size()) return {};
  return slots;
}

void NumberPrograms(absl::string_view configuration, std::vector<TaskPlace>& tasks) {
  std::map<int, TaskPlace*> unnumbered;
  for (TaskPlace& task : tasks) unnumbered[task.rank] = &task;
  int program = 0;
  bool continued = false;
  for (absl::string_view line : absl::StrSplit(configuration, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    const bool is_continuation = std::exchange(continued, absl::ConsumeSuffix(&line, "\\"));
    if (is_continuation || line.empty() || line.front() == '#') continue;
    const absl::string_view ranks = line.substr(0, line.find_first_of(" \t"));
    for (const absl::string_view range : absl::StrSplit(ranks, ',')) {
      const size_t dash = range.find('-');
      int first = 0;
      int last = INT32_MAX;
      if (range != "*" && (!absl::SimpleAtoi(range.substr(0, dash), &first) ||
                           !absl::SimpleAtoi(range.substr(dash + 1), &last))) {
        continue;
      }
      auto task = unnumbered.lower_bound(first);
      for (; task != unnumbered.end() && task->first <= last; task = unnumbered.erase(task)) {
        task->second->appnum = program;
      }
    }
    ++program;
  }
}

}  // namespace wireup::pmi
