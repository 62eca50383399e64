#ifndef WIREUP_DRIVERS_CNCU_VENDOR_BACKEND_H_
#define WIREUP_DRIVERS_CNCU_VENDOR_BACKEND_H_

#include <memory>
#include <string>

#include "drivers/cncu/backend.h"

namespace wireup::cncu {

// Cray's reservations: the kernel notes what a job's processes create, and removes it at the end.
// `directory` is the JobStore's. Null in a build without the vendor's job.h.
std::unique_ptr<Backend> NewVendorBackend(const std::string& directory);

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_VENDOR_BACKEND_H_
