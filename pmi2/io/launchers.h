// The processes that launch spawned jobs, from both sides. A launcher inherits its link to the
// first job's leader, and finds the descriptor's number in an environment variable.

#ifndef WIREUP_PMI2_IO_LAUNCHERS_H_
#define WIREUP_PMI2_IO_LAUNCHERS_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/unique_fd.h"
#include "pmi2/core/messages.pb.h"
#include "wireup/job_leader.h"

namespace wireup::pmi {

inline constexpr char kSpawnerLinkVariable[] = "WIREUP_SPAWNER_LINK";

struct Launcher {
  pid_t pid;
  UniqueFd link;
};

// Runs `command`, with no shell, and with `nodes` on its standard input.
absl::StatusOr<Launcher> StartLauncher(LauncherCommand command,
                                       const std::vector<std::string>& nodes);

struct Adoption {
  UniqueFd link;
  proto::Job job;
};

// In a launcher: takes the inherited link, and reads from it what the job is to be.
absl::StatusOr<Adoption> AwaitAdoption();

// Changes to the command's directory, and gives the absolute path of its program.
absl::StatusOr<std::string> PrepareCommand(const proto::Spawn::Command& command,
                                           const std::string& search_path);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_IO_LAUNCHERS_H_
