#include <string>

#include "drivers/guard/options.h"
#include "drivers/job_firewall/driver.h"
#include "drivers/job_firewall/inspect.h"
#include "drivers/job_firewall/old_records.h"
#include "drivers/registry.h"

namespace wireup::job_firewall {
namespace {

bool IsTurnedOn(const Settings& settings) {
  return guard::ReadOptions(settings).value_or(guard::Options()).turned_on;
}

const Registrar<SwitchDriver> kRegistrar({
    .name = "job_firewall",
    .create = NewDriver,
    .diagnose = [](const Settings& settings,
                   const std::string& /*directory*/) { return Diagnose(settings); },
    .settings_prefix = guard::kSettingsPrefix,
    .is_turned_on = IsTurnedOn,
    .describe = DescribeOldRecord,
    .list_jobs = ListJobs,
});

}  // namespace
}  // namespace wireup::job_firewall
