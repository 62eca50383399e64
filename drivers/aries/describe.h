#ifndef WIREUP_DRIVERS_ARIES_DESCRIBE_H_
#define WIREUP_DRIVERS_ARIES_DESCRIBE_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/report.h"

namespace wireup::aries {

// What one of the driver's state files holds. NotFound if `file_bytes` are not one of them.
absl::StatusOr<Report> DescribeState(absl::string_view file_bytes);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_DESCRIBE_H_
