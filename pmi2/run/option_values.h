// Reads the values of the options that have a syntax of their own. Thread-safe.

#ifndef WIREUP_PMI2_RUN_OPTION_VALUES_H_
#define WIREUP_PMI2_RUN_OPTION_VALUES_H_

#include <optional>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "pmi2/run/options.h"

namespace wireup::pmi2run {

absl::Status SetMapping(const Request& request);         // --map-by
absl::Status SetRanking(const Request& request);         // --rank-by
absl::Status SetBinding(const Request& request);         // --bind-to
absl::Status SetOutput(const Request& request);          // --output
absl::Status SetDisplay(const Request& request);         // --display
absl::Status SetRuntimeOptions(const Request& request);  // --runtime-options

// Open MPI's words for yes and no.
std::optional<bool> ParseBool(absl::string_view text);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_OPTION_VALUES_H_
