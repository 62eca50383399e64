// What the site's configuration asks of this host's guard, and how the service learns of a change.
// Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_GUARD_DUTY_H_
#define WIREUP_SLURM_PLUGINS_GUARD_DUTY_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "drivers/guard/options.h"
#include "slurm_plugins/guard/slurm_cluster.h"

namespace wireup::guard {

// nullopt if the site has not chosen the guard.
std::optional<Duty> ReadDuty(const SlurmCluster& cluster);

// What `wireup-guard --check` prints. It differs whenever the service must start afresh.
std::string Describe(const std::optional<Duty>& duty, const SlurmCluster& cluster);

// Runs `program --check`. Slurm's library reads slurm.conf only once, and ends the process if that
// has a fault, so a service that runs must never be the first to read it.
absl::StatusOr<std::string> CheckWith(const std::string& program);

// Changes when `program` or a file of the configuration does. Included files are not seen.
std::string FileStamps(const std::string& program);

}  // namespace wireup::guard

#endif  // WIREUP_SLURM_PLUGINS_GUARD_DUTY_H_
