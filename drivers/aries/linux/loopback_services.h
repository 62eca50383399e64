#ifndef WIREUP_DRIVERS_ARIES_LINUX_LOOPBACK_SERVICES_H_
#define WIREUP_DRIVERS_ARIES_LINUX_LOOPBACK_SERVICES_H_

#include <cstdint>
#include <set>

#include "drivers/switch_types.h"

namespace wireup::aries {

// The TCP ports on the node's loopback that Slurm means the step's tasks to use: those on which
// this process listens, as PMIx's server does, and that of a forwarded X11 display.
std::set<uint16_t> LoopbackServices(const NodeStep& step);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_LINUX_LOOPBACK_SERVICES_H_
