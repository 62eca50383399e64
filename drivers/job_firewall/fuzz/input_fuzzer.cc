// Each input is tried as a guard's record, as a greeting, and as a value of --network. Whatever is
// accepted must give rules that hold none of its text. It is also tried as a held SYN.

#include <cstdlib>
#include <optional>
#include <set>
#include <string>

#include "absl/strings/str_replace.h"
#include "common/report.h"
#include "common/state_file.h"
#include "drivers/job_firewall/describe.h"
#include "drivers/job_firewall/greetings.h"
#include "drivers/job_firewall/guard.h"
#include "drivers/job_firewall/options.h"
#include "drivers/job_firewall/rules.h"
#include "drivers/job_firewall/syn.h"

namespace wireup::job_firewall {
namespace {

void CheckGuard(Guard guard) {
  guard.groups.clear();
  const std::string script = absl::StrReplaceAll(GuardScript({.greeting_port = 299}, guard),
                                                 {{" != ", " "}, {"ff00::/8", ""}});
  if (script.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789 \n_.,:;@{}&|>=-") !=
          script.npos ||
      !FromRecord(ToRecord(guard)).ok()) {
    std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  const absl::StatusOr<Report> report = DescribeRecord(EncodeState(kGuardFormat, bytes));
  if (proto::Guard record; report.ok() && record.ParseFromString(bytes)) {
    ReportAsText(*report);
    CheckGuard(FromRecord(record).value());
  }

  if (proto::Greeting greeting; greeting.ParseFromString(bytes)) {
    Guards guards = {{1, {.job_id = 1, .tag = 1, .peers = {{"b", {}}}, .nonce = 1}},
                     {2, {.job_id = 2, .tag = 2, .peers = {{"b", {.tag = 2}}}, .nonce = 2}}};
    std::set<uint32_t> changed;
    Hear({.name = "a"}, greeting, guards, changed);
    for (const uint32_t job_id : changed) CheckGuard(guards.at(job_id));
  }

  if (const absl::StatusOr<Openings> openings = ParseNetwork(bytes, {}); openings.ok()) {
    CheckGuard({.tag = 1, .openings = *openings});
  }

  if (const std::optional<Syn> syn = Syn::Parse(bytes)) {
    // A verdict that could be held again would go round for ever.
    const std::string verdict = syn->WithVerdict(syn->destination_port() % 2 == 0);
    if (verdict.size() != size || Syn::Parse(verdict)) std::abort();
  }
  return 0;
}

}  // namespace wireup::job_firewall
