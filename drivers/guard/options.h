// What the site chooses in wireup.conf, and what follows from that for one host. Thread-safe.

#ifndef WIREUP_DRIVERS_GUARD_OPTIONS_H_
#define WIREUP_DRIVERS_GUARD_OPTIONS_H_

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/ranges.h"
#include "common/settings.h"
#include "drivers/openings.h"

namespace wireup::guard {

inline constexpr char kSettingsPrefix[] = "JobFirewall";

// Only root can bind the others.
inline constexpr NumberRange kUserPorts = {.first = 1024, .last = UINT16_MAX};

struct Options {
  bool turned_on = false;  // Whatever SwitchType says.
  bool enforce = true;
  bool admit_only_job = false;
  bool allow_open = true;
  bool allow_publish = true;
  std::vector<std::string> trusted_users;  // Names or numbers.
  uint16_t port = 299;                     // UDP, where hosts ask each other.
};

absl::StatusOr<Options> ReadOptions(const Settings& settings);
bool IsTurnedOn(const Settings& settings);

// One of Options::trusted_users. May wait for the name service.
absl::StatusOr<uid_t> FindUser(const std::string& name);

// All that the service needs to know.
struct Duty {
  Options options;
  std::set<uid_t> trusted = {0};

  // Empty on a host that runs no jobs, which only answers.
  std::string node_name;
  // On a node: the ports whose callers are judged.
  NumberRange ports;
  // If not, only the ports that steps claim as windows are guarded.
  bool guards_jobs = false;

  bool is_node() const { return !node_name.empty(); }
};

// What a --network opens. PermissionDenied if the site forbids that.
absl::StatusOr<Openings> ParseNetwork(absl::string_view network, const Options& options);

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_OPTIONS_H_
