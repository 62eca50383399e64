// Reads the files that people write for a launcher, however they were saved. Thread-safe.

#ifndef WIREUP_PMI2_RUN_TEXT_FILE_H_
#define WIREUP_PMI2_RUN_TEXT_FILE_H_

#include <cstddef>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace wireup::pmi2run {

inline constexpr size_t kMaxLineMiB = 1;

// Unlike ReadFile it takes a pipe, as in -f <(scontrol show hostnames).
absl::StatusOr<std::string> ReadText(const std::string& path, size_t max_mib);

// Calls `on_line` with each line that holds more than spaces and a comment, less those. Its errors
// get `source` and the line's number.
absl::Status ForEachLine(absl::string_view text, absl::string_view source,
                         const std::function<absl::Status(absl::string_view line)>& on_line);

// The start of `text` in quotes, short enough for a message.
std::string Quoted(absl::string_view text);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_TEXT_FILE_H_
