#include "drivers/aries/identifiers.h"

#include <charconv>
#include <unordered_map>

#include "absl/strings/str_cat.h"

namespace wireup::aries {

std::optional<uint64_t> LegacyApid(uint64_t apid) {
  constexpr uint64_t kStepFactor = 10'000'000'000;
  if (StepOf(apid) == 0 || StepOf(apid) > (UINT64_MAX - JobOf(apid)) / kStepFactor) {
    return std::nullopt;
  }
  return StepOf(apid) * kStepFactor + JobOf(apid);
}

absl::StatusOr<std::vector<int32_t>> Nids(const std::vector<std::string>& nodes) {
  if (nodes.empty()) return absl::InvalidArgumentError("the step has no nodes");
  std::vector<int32_t> nids;
  std::unordered_map<int32_t, const std::string*> owners;
  for (const std::string& node : nodes) {
    const size_t start = node.find_first_of("0123456789");
    int32_t nid = 0;
    if (start == std::string::npos ||
        std::from_chars(node.data() + start, node.data() + node.size(), nid).ec != std::errc()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the name of node ", node, " holds no nid from 0 to ", INT32_MAX));
    }
    if (const std::string& owner = *owners.emplace(nid, &node).first->second; owner != node) {
      return absl::InvalidArgumentError(
          absl::StrCat("nodes ", owner, " and ", node, " would both have nid ", nid));
    }
    nids.push_back(nid);
  }
  return nids;
}

}  // namespace wireup::aries
