// switch/cray_aries: each job's tasks get a protection domain that no other job can enter.

#ifndef WIREUP_DRIVERS_ARIES_DRIVER_H_
#define WIREUP_DRIVERS_ARIES_DRIVER_H_

#include <memory>

#include "drivers/aries/options.h"
#include "drivers/registry.h"
#include "drivers/switch_driver.h"

namespace wireup::aries {

std::unique_ptr<SwitchDriver> NewAriesDriver(SystemPaths paths = {});

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_DRIVER_H_
