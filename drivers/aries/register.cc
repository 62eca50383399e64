#include "drivers/aries/aries_driver.h"

namespace wireup::aries {
namespace {

const Registrar<SwitchDriver> kRegistrar({
    .name = "cray_aries",
    .create = [] { return NewAriesDriver(); },
    .diagnose = [](const Settings& settings,
                   const std::string& /*directory*/) { return Diagnose(settings); },
});

}  // namespace
}  // namespace wireup::aries
