// Starts programs, with no shell and no fork handlers. Thread-safe.

#ifndef WIREUP_COMMON_SPAWN_H_
#define WIREUP_COMMON_SPAWN_H_

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace wireup {

// This process's entries "NAME=value".
std::vector<std::string> OwnEnvironment();

// One of them. Empty if it is not set.
std::string OwnVariable(const char* name);

struct Command {
  std::string path;                    // With no slash, it is looked for in PATH.
  std::vector<std::string> arguments;  // From argv[0] on.
  std::vector<std::string> environment;
};

struct SpawnOptions {
  // Each is one of our descriptors, and the number that it gets in the new process.
  std::vector<std::pair<int, int>> descriptors;
  // Whether it gets none of ours above the highest of those. Slurm's are not all close-on-exec.
  bool only_these_descriptors = false;
  bool own_session = false;
  bool blocks_signals = false;  // Otherwise none is blocked.
};

absl::StatusOr<pid_t> Spawn(Command command, const SpawnOptions& options);

// Waits for the command, and returns its output, of at most 1 MiB. If it runs and fails, the error
// is FailedPrecondition, with what it wrote to standard error.
absl::StatusOr<std::string> OutputOf(Command command);

}  // namespace wireup

#endif  // WIREUP_COMMON_SPAWN_H_
