#ifndef WIREUP_PMI2_RUN_SUPERVISOR_H_
#define WIREUP_PMI2_RUN_SUPERVISOR_H_

#include <csignal>

#include "absl/strings/string_view.h"
#include "pmi2/run/command_line.h"

namespace wireup::pmi2run {

// When pmi2run itself cannot go on.
inline constexpr int kOwnFailureStatus = 125;

// Runs the job, kills whatever it left behind, and exits with the job's status. AwaitedSignals()
// must be blocked; the ranks start with `rank_signal_mask`.
[[noreturn]] void Supervise(const CommandLine& line, const sigset_t& rank_signal_mask);

// Writes "pmi2run: MESSAGE" to standard error, in one piece.
void Say(absl::string_view message);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_SUPERVISOR_H_
