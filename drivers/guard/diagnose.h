#ifndef WIREUP_DRIVERS_GUARD_DIAGNOSE_H_
#define WIREUP_DRIVERS_GUARD_DIAGNOSE_H_

#include "drivers/guard/options.h"
#include "drivers/registry.h"

namespace wireup::guard {

// Tries what the guard needs of the kernel, in a network namespace of its own. Thread-safe.
Diagnosis Diagnose(const Options& options);

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_DIAGNOSE_H_
