// What wireupctl finds out about this machine. Neither function changes anything.

#ifndef WIREUP_DRIVERS_FEDERATION_DIAGNOSE_H_
#define WIREUP_DRIVERS_FEDERATION_DIAGNOSE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/settings.h"
#include "drivers/registry.h"

namespace wireup::federation {

// Whether this machine has what the chosen backend needs.
absl::StatusOr<Diagnosis> Diagnose(const Settings& settings, const std::string& directory);

// `names` are interfaces for the linux backend, and adapters for the vendor's.
absl::StatusOr<std::string> Discover(const Settings& settings, const std::string& node,
                                     const std::string& address,
                                     const std::vector<std::string>& names);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_DIAGNOSE_H_
