#include "drivers/guard/options.h"

#include <pwd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/status.h"

namespace wireup::guard {

absl::StatusOr<Options> ReadOptions(const Settings& settings) {
  SettingsReader reader(settings, kSettingsPrefix);
  Options options;
  // A value that cannot be read was not meant to leave the default.
  options.turned_on = reader.Bool("JobFirewall", reader.Find("JobFirewall") != nullptr);
  options.enforce = reader.Bool("JobFirewallEnforce", options.enforce);
  options.admit_only_job =
      reader.Choice("JobFirewallAdmit", reader.Find("JobFirewallAdmit") != nullptr ? "job" : "user",
                    {"user", "job"}) == "job";
  options.allow_open = reader.Bool("JobFirewallAllowOpen", options.allow_open);
  options.allow_publish = reader.Bool("JobFirewallAllowPublish", options.allow_publish);
  options.trusted_users = absl::StrSplit(reader.String("JobFirewallTrustedUsers", ""),
                                         absl::ByAnyChar(", "), absl::SkipEmpty());
  options.port = reader.Unsigned("JobFirewallPort", options.port, 1, kUserPorts.first - 1);
  if (reader.InDoubt("JobFirewallAdmit")) options.admit_only_job = true;
  if (reader.InDoubt("JobFirewallAllowOpen")) options.allow_open = false;
  if (reader.InDoubt("JobFirewallAllowPublish")) options.allow_publish = false;
  RETURN_IF_ERROR(reader.Finish());
  return options;
}

bool IsTurnedOn(const Settings& settings) {
  return ReadOptions(settings).value_or(Options()).turned_on;
}

absl::StatusOr<uid_t> FindUser(const std::string& name) {
  if (uid_t number = 0; absl::SimpleAtoi(name, &number)) return number;
  passwd entry = {};
  passwd* found = nullptr;
  std::vector<char> texts(1 << 16);
  getpwnam_r(name.c_str(), &entry, texts.data(), texts.size(), &found);
  if (found == nullptr) return absl::NotFoundError("there is no user " + name);
  return entry.pw_uid;
}

absl::StatusOr<Openings> ParseNetwork(absl::string_view network, const Options& options) {
  ASSIGN_OR_RETURN(Openings openings, ParseOpenings(network));
  uint64_t published = 0;
  for (const NumberRange& range : openings.ports) published += range.last - range.first + 1;
  if (!options.allow_publish && published != 0) {
    return absl::PermissionDeniedError(
        "this site forbids --network=publish (JobFirewallAllowPublish)");
  }
  // A wide range would be `open` by another name.
  if (!options.allow_open && (openings.all || published > kMaxPublishedRanges)) {
    return absl::PermissionDeniedError(
        absl::StrCat("this site forbids --network=open, and publishing more than ",
                     kMaxPublishedRanges, " ports (JobFirewallAllowOpen)"));
  }
  return openings;
}

}  // namespace wireup::guard
