// What wireupctl knows of this driver.

#include <string>

#include "common/status.h"
#include "drivers/aries/backend.h"
#include "drivers/aries/describe.h"
#include "drivers/aries/linux/diagnose.h"
#include "drivers/aries/node.h"
#include "drivers/backend_choice.h"
#include "drivers/registry.h"

namespace wireup::aries {
namespace {

absl::StatusOr<Diagnosis> Diagnose(const Settings& settings, const std::string& /*directory*/) {
  ASSIGN_OR_RETURN(const Options options, ReadOptions(settings, "", VendorBuiltIn()));
  if (options.backend == kLinuxBackend) return Diagnosis{options.backend, DiagnoseLinux(options)};
  const NodeStep step = {.cpus = 1};
  return Diagnosis{options.backend,
                   {{"count of online CPUs", CpuPercent(step, options).status()},
                    {"size of memory", MemoryPercent(step, options).status()}}};
}

const Registrar<SwitchDriver> kRegistrar({
    .name = "cray_aries",
    .diagnose = Diagnose,
    .settings_prefix = "Aries",
    .describe = DescribeState,
});

}  // namespace
}  // namespace wireup::aries
