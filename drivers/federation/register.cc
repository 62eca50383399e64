#include <memory>
#include <string>

#include "drivers/federation/federation_driver.h"
#include "drivers/registry.h"

namespace wireup::federation {
namespace {

std::unique_ptr<SwitchDriver> Create() {
  return std::make_unique<FederationDriver>(LinkedVendorLibrary());
}

absl::StatusOr<Diagnosis> Diagnose(const Settings& settings, const std::string& directory) {
  return FederationDriver(LinkedVendorLibrary()).Diagnose(settings, directory);
}

const Registrar<SwitchDriver> kRegistrar({.name = "federation",
                                          .create = Create,
                                          .diagnose = Diagnose});

}  // namespace
}  // namespace wireup::federation
