// What wireupctl knows of this driver.

#include "drivers/federation/describe.h"
#include "drivers/federation/diagnose.h"
#include "drivers/switch_driver.h"

namespace wireup::federation {
namespace {

const Registrar<SwitchDriver> kRegistrar({
    .name = "federation",
    .diagnose = Diagnose,
    .settings_prefix = "Federation",
    .describe = DescribeState,
    .discover = Discover,
});

}  // namespace
}  // namespace wireup::federation
