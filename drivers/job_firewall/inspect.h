// What wireupctl says about the job firewall of this host. Thread-safe.

#ifndef WIREUP_DRIVERS_JOB_FIREWALL_INSPECT_H_
#define WIREUP_DRIVERS_JOB_FIREWALL_INSPECT_H_

#include "absl/status/statusor.h"
#include "common/report.h"
#include "common/settings.h"
#include "drivers/registry.h"

namespace wireup::job_firewall {

absl::StatusOr<Diagnosis> Diagnose(const Settings& settings);

absl::StatusOr<Report> ListJobs();

}  // namespace wireup::job_firewall

#endif  // WIREUP_DRIVERS_JOB_FIREWALL_INSPECT_H_
