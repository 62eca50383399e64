// The variables and MCA settings that the two launchers act on, as the options that they stand
// for. Thread-safe.

#ifndef WIREUP_PMI2_RUN_SETTINGS_H_
#define WIREUP_PMI2_RUN_SETTINGS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "pmi2/run/command_line.h"
#include "pmi2/run/options.h"

namespace wireup::pmi2run {

// The options that `variables` stand for under `launcher`, in order. With kBoth, only those
// variables count that both launchers read. One that would change the job in a way that pmi2run
// cannot is an error.
absl::StatusOr<std::vector<Use>> OptionsOfVariables(const Variables& variables, Launcher launcher);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_SETTINGS_H_
