#ifndef WIREUP_DRIVERS_ARIES_LINUX_DIAGNOSE_H_
#define WIREUP_DRIVERS_ARIES_LINUX_DIAGNOSE_H_

#include <vector>

#include "drivers/aries/options.h"
#include "drivers/registry.h"

namespace wireup::aries {

// Builds a job's network in throwaway namespaces, and looks for settings of the node that would
// defeat one. Changes nothing.
std::vector<Diagnosis::Check> DiagnoseLinux(const Options& options);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_LINUX_DIAGNOSE_H_
