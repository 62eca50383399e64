#ifndef WIREUP_DRIVERS_FEDERATION_OPTIONS_H_
#define WIREUP_DRIVERS_FEDERATION_OPTIONS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "common/settings.h"

namespace wireup::federation {

inline constexpr char kLinuxBackend[] = "linux";
inline constexpr char kVendorBackend[] = "vendor";

// The driver's part of wireup.conf.
struct Options {
  std::string backend = kLinuxBackend;
  uint16_t first_port = 20000;
  std::string directory = "/run/wireup/federation";
};

// `has_vendor` says whether the vendor backend is built in. It is then the default.
absl::StatusOr<Options> ReadOptions(const Settings& settings, bool has_vendor);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_OPTIONS_H_
