#ifndef WIREUP_DRIVERS_FEDERATION_LINUX_DIAGNOSE_H_
#define WIREUP_DRIVERS_FEDERATION_LINUX_DIAGNOSE_H_

#include <vector>

#include "drivers/federation/backend.h"
#include "drivers/federation/options.h"
#include "drivers/registry.h"

namespace wireup::federation {

// Whether this machine has what the Linux backend needs. Changes nothing.
Diagnosis DiagnoseLinux(const Options& options, const std::vector<Node>& declared);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_LINUX_DIAGNOSE_H_
