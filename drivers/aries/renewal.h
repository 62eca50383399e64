#ifndef WIREUP_DRIVERS_ARIES_RENEWAL_H_
#define WIREUP_DRIVERS_ARIES_RENEWAL_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "drivers/aries/backend.h"

namespace wireup::aries {

struct Renewal {
  std::vector<uint32_t> lost;  // The source refuses these while it accepts others.
  absl::Status status;         // An error if any other id was not renewed.
};

// Extends every lease, in one call if all is well. One unknown id fails a whole call, so after a
// failure it searches for such ids, and tells them from an outage.
Renewal RenewAll(CookieSource& source, std::vector<uint32_t> ids);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_RENEWAL_H_
