#include "drivers/aries/environment.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace wireup::aries {
namespace {

bool HasGap(const std::vector<uint32_t>& task_ids) {
  const auto apart = [](uint32_t left, uint32_t right) { return right != left + 1; };
  return std::ranges::adjacent_find(task_ids, apart) != task_ids.end();
}

}  // namespace

Environment CrayEnvironment(const NodeStep& step, const Cookies& cookies) {
  const TaskLayout& layout =
      step.heterogeneous.layout.nodes.empty() ? step.layout : step.heterogeneous.layout;
  Environment environment = {
      {"CRAY_NUM_COOKIES", absl::StrCat(cookies.values.size())},
      {"CRAY_COOKIES", absl::StrJoin(cookies.values, ",")},
      {"PMI_CRAY_NO_SMP_ORDER", std::ranges::any_of(layout.task_ids, HasGap) ? "1" : "0"}};
  if (const absl::string_view ports = Variable(step, "SLURM_STEP_RESV_PORTS"); !ports.empty()) {
    environment["PMI_CONTROL_PORT"] = std::string(ports.substr(0, ports.find_first_of(",-")));
  }
  return environment;
}

absl::string_view Variable(const NodeStep& step, const std::string& name) {
  const auto found = step.environment.find(name);
  return found == step.environment.end() ? absl::string_view() : found->second;
}

}  // namespace wireup::aries
