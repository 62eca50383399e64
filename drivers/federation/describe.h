#ifndef WIREUP_DRIVERS_FEDERATION_DESCRIBE_H_
#define WIREUP_DRIVERS_FEDERATION_DESCRIBE_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/report.h"

namespace wireup::federation {

// What one of the driver's files holds, or an old fed_state, node info or job info. NotFound if
// `file_bytes` are none of these. Thread-safe.
absl::StatusOr<Report> DescribeState(absl::string_view file_bytes);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_DESCRIBE_H_
