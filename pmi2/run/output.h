#ifndef WIREUP_PMI2_RUN_OUTPUT_H_
#define WIREUP_PMI2_RUN_OUTPUT_H_

#include <functional>
#include <vector>

#include "absl/strings/string_view.h"
#include "common/unique_fd.h"

namespace wireup::pmi2run {

// One rank's standard output or error.
struct OutputStream {
  UniqueFd pipe;
  int rank;
  int destination;  // STDOUT_FILENO or STDERR_FILENO.
};

// Delivers a rank's text. False if it cannot.
using OutputSink = std::function<bool(int rank, int destination, absl::string_view text)>;

// Writes all of `text`. False, with errno set, if it cannot.
bool WriteOutput(int fd, absl::string_view text);

// Writes "pmi2run: MESSAGE" to standard error, in one piece.
void Say(absl::string_view message);

// Copies the streams line by line, so that no rank's line is cut by another's. A line that is not
// finished goes out after a moment, as it may be a prompt. If a destination fails, its pipes are
// closed, as in a shell's pipeline.
//
// Returns when all have ended. Once `stop` is readable, the ranks have exited, and what they
// started has two more seconds to write. SIGPIPE must be blocked.
void ForwardOutput(std::vector<OutputStream> streams, int stop, const OutputSink& sink);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_OUTPUT_H_
