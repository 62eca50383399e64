#include "drivers/aries/linux/cookie.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/hostlist.h"
#include "common/status.h"
#include "drivers/aries/options.h"

namespace wireup::aries {
namespace {

constexpr absl::string_view kPrefix = "wireup1.";
constexpr absl::string_view kOpen = "open";
constexpr size_t kMaxNodes = 65536;

}  // namespace

Cookies CookiesFor(const Admission& admission) {
  if (admission.network_id == 0) return {.values = {absl::StrCat(kPrefix, kOpen)}, .ids = {0}};
  std::string value = absl::StrCat(kPrefix, admission.network_id);
  if (!admission.heterogeneous_nodes.empty()) {
    absl::StrAppend(
        &value, ".",
        absl::StrReplaceAll(RangedHostlist(admission.heterogeneous_nodes), {{",", "+"}}));
  }
  return {.values = {value}, .ids = {admission.network_id}};
}

absl::StatusOr<Admission> ReadAdmission(const Cookies& cookies) {
  absl::string_view value = cookies.values.size() == 1 ? cookies.values[0] : absl::string_view();
  if (!absl::ConsumePrefix(&value, kPrefix)) {
    return absl::FailedPreconditionError(
        "slurmctld gave the step no network that this node can use: it must run the same plugin "
        "and backend (see `wireupctl doctor` there)");
  }
  Admission admission;
  if (value == kOpen) return admission;
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(value, absl::MaxSplits('.', 1));
  if (!absl::SimpleAtoi(parts.first, &admission.network_id) || admission.network_id == 0 ||
      admission.network_id > kMaxNetworkId) {
    return absl::InvalidArgumentError("the step's cookie holds a bad network id");
  }
  ASSIGN_OR_RETURN(admission.heterogeneous_nodes,
                   ExpandHostlist(absl::StrReplaceAll(parts.second, {{"+", ","}}), kMaxNodes));
  return admission;
}

}  // namespace wireup::aries
