// switch/job_firewall: a job's TCP and UDP ports answer only its user, on the node's own network.
//
// The service wireup-guard (drivers/guard) does the work. This driver keeps it running, lets no
// step start without it, and tells it of a step's --network.

#ifndef WIREUP_DRIVERS_JOB_FIREWALL_DRIVER_H_
#define WIREUP_DRIVERS_JOB_FIREWALL_DRIVER_H_

#include <memory>

#include "drivers/switch_driver.h"

namespace wireup::job_firewall {

std::unique_ptr<SwitchDriver> NewDriver();

}  // namespace wireup::job_firewall

#endif  // WIREUP_DRIVERS_JOB_FIREWALL_DRIVER_H_
