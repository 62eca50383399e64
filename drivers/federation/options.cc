#include "drivers/federation/options.h"

#include "common/status.h"
#include "drivers/federation/declaration.h"

namespace wireup::federation {

absl::StatusOr<Options> ReadOptions(const Settings& settings, bool has_vendor) {
  constexpr uint64_t kFirstUnprivilegedPort = 1024;
  constexpr uint64_t kHighestFirstPort = UINT16_MAX + 1 - kMaxAdapters * kMaxWindows;
  SettingsReader reader(settings, "Federation");
  Options options;
  options.backend = reader.Choice("FederationBackend", has_vendor ? kVendorBackend : kLinuxBackend,
                                  {kLinuxBackend, kVendorBackend});
  options.first_port = reader.Unsigned("FederationFirstPort", options.first_port,
                                       kFirstUnprivilegedPort, kHighestFirstPort);
  options.directory = reader.AbsolutePath("FederationDirectory", options.directory);
  RETURN_IF_ERROR(reader.Finish());
  if (options.backend == kVendorBackend && !has_vendor) {
    return reader.Find("FederationBackend")
        ->Error("this build has no libntbl; set FederationBackend=linux");
  }
  return options;
}

}  // namespace wireup::federation
