// What wireupctl knows of this driver.

#include "drivers/aries/describe.h"
#include "drivers/aries/driver.h"

namespace wireup::aries {
namespace {

const Registrar<SwitchDriver> kRegistrar({
    .name = "cray_aries",
    .diagnose = Diagnose,
    .settings_prefix = "Aries",
    .describe = DescribeState,
});

}  // namespace
}  // namespace wireup::aries
