// What wireupctl knows of this driver.

#include <string>

#include "common/status.h"
#include "drivers/backend_choice.h"
#include "drivers/cncu/describe.h"
#include "drivers/cncu/driver.h"
#include "drivers/cncu/linux/diagnose.h"
#include "drivers/registry.h"

namespace wireup::cncu {
namespace {

absl::StatusOr<Diagnosis> Diagnose(const Settings& settings,
                                   const std::string& /*configuration_directory*/) {
  ASSIGN_OR_RETURN(const Options options, ReadOptions(settings, NewVendorBackend("") != nullptr));
  Diagnosis diagnosis = {.backend = options.backend};
  if (options.backend == kLinuxBackend) diagnosis.checks = DiagnoseLinuxBackend(options);
  return diagnosis;
}

const Registrar<ContainerDriver> kRegistrar({.name = "cncu",
                                             .diagnose = Diagnose,
                                             .settings_prefix = kSettingsPrefix,
                                             .describe = DescribeState});

}  // namespace
}  // namespace wireup::cncu
