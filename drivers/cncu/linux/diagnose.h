#ifndef WIREUP_DRIVERS_CNCU_LINUX_DIAGNOSE_H_
#define WIREUP_DRIVERS_CNCU_LINUX_DIAGNOSE_H_

#include <vector>

#include "drivers/cncu/options.h"
#include "drivers/registry.h"

namespace wireup::cncu {

// Whether this machine has what the linux backend needs. Changes nothing. Thread-safe.
std::vector<Diagnosis::Check> DiagnoseLinuxBackend(const Options& options);

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_LINUX_DIAGNOSE_H_
