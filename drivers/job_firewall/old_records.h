// What the job firewall of Wireup 0.2 has left on a node: a record for each job, an nftables table,
// and cgroups. Thread-safe.

#ifndef WIREUP_DRIVERS_JOB_FIREWALL_OLD_RECORDS_H_
#define WIREUP_DRIVERS_JOB_FIREWALL_OLD_RECORDS_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/report.h"
#include "common/state_file.h"

namespace wireup::job_firewall {

inline constexpr StateFormat kOldRecordFormat = {.kind = "job_firewall.guard", .version = 1};

// NotFound if `bytes` are no such record.
absl::StatusOr<Report> DescribeOldRecord(absl::string_view bytes);

// Call it once the guard's rules are in force. What running steps have opened becomes their claims,
// and the rest is removed. A thread removes each cgroup when its job has ended.
absl::Status TakeOverOldJobs();

}  // namespace wireup::job_firewall

#endif  // WIREUP_DRIVERS_JOB_FIREWALL_OLD_RECORDS_H_
