#ifndef WIREUP_DRIVERS_CNCU_DESCRIBE_H_
#define WIREUP_DRIVERS_CNCU_DESCRIBE_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/report.h"

namespace wireup::cncu {

// What a job's record or an old job_container_state holds. NotFound if `file_bytes` are neither.
// The old format has no magic, so ask the other drivers first.
absl::StatusOr<Report> DescribeState(absl::string_view file_bytes);

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_DESCRIBE_H_
