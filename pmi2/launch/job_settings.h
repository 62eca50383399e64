// The settings of a job, which an administrator gives in wireup.conf and a user in the launcher's
// environment.

#ifndef WIREUP_PMI2_LAUNCH_JOB_SETTINGS_H_
#define WIREUP_PMI2_LAUNCH_JOB_SETTINGS_H_

#include <functional>

#include "absl/status/statusor.h"
#include "common/settings.h"
#include "wireup/job_leader.h"

namespace wireup::pmi {

// As getenv.
using VariableLookup = std::function<const char*(const char* name)>;

inline constexpr char kPmixVariable[] = "WIREUP_PMIX";
inline constexpr char kTimingVariable[] = "WIREUP_TIMING";

// A variable that says yes or no.
absl::StatusOr<bool> ReadSwitch(const VariableLookup& variable, const char* name, bool fallback);

// Each changes only what is set. An empty variable counts as unset.
void ReadPolicy(SettingsReader& reader, JobPolicy& policy);
absl::Status ReadPolicy(const VariableLookup& variable, JobPolicy& policy);
absl::Status ReadExtras(const VariableLookup& variable, LeaderExtras& extras);

// Whether the user has turned on Open MPI's fault tolerance.
bool AsksForFaultTolerance(const VariableLookup& variable);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_LAUNCH_JOB_SETTINGS_H_
