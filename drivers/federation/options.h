#ifndef WIREUP_DRIVERS_FEDERATION_OPTIONS_H_
#define WIREUP_DRIVERS_FEDERATION_OPTIONS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "common/settings.h"
#include "drivers/backend_choice.h"

namespace wireup::federation {

// The driver's part of wireup.conf.
struct Options {
  std::string backend = kLinuxBackend;
  uint16_t first_port = 20000;
  std::string directory = "/run/wireup/federation";
  uint16_t guard_port = 0;  // JobFirewallPort, for the doctor.
};

absl::StatusOr<Options> ReadOptions(const Settings& settings, bool vendor_built_in);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_OPTIONS_H_
