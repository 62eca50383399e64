// switch/federation. The controller gives each task a window on each adapter, and every node loads
// the table of them all before the tasks start.

#ifndef WIREUP_DRIVERS_FEDERATION_DRIVER_H_
#define WIREUP_DRIVERS_FEDERATION_DRIVER_H_

#include <memory>

#include "common/clock.h"
#include "drivers/registry.h"
#include "drivers/switch_driver.h"

namespace wireup::federation {

// `clock` must outlive the driver and all that it makes.
std::unique_ptr<SwitchDriver> NewFederationDriver(Clock& clock = Clock::Real());

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_DRIVER_H_
