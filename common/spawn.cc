#include "common/spawn.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "common/file.h"
#include "common/status.h"

namespace wireup {
namespace {

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::vector<std::string> OwnEnvironment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

std::string OwnVariable(const char* name) {
  return std::string(absl::NullSafeStringView(std::getenv(name)));
}

absl::StatusOr<pid_t> Spawn(Command command, const SpawnOptions& options) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };
  int highest = 0;
  for (const auto& [ours, number] : options.descriptors) {
    // Onto itself too, which clears close-on-exec.
    posix_spawn_file_actions_adddup2(&actions, ours, number);
    highest = std::max(highest, number);
  }
  if (options.only_these_descriptors)
    posix_spawn_file_actions_addclosefrom_np(&actions, highest + 1);
  sigset_t blocked;
  options.blocks_signals ? sigfillset(&blocked) : sigemptyset(&blocked);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | (options.own_session ? POSIX_SPAWN_SETSID : 0));
  pid_t pid = 0;
  errno = posix_spawnp(&pid, command.path.c_str(), &actions, &attributes,
                       Pointers(command.arguments).data(), Pointers(command.environment).data());
  if (errno != 0) return ErrnoError("cannot run ", command.path);
  return pid;
}

absl::StatusOr<std::string> OutputOf(Command command) {
  const UniqueFd output(memfd_create("output", MFD_CLOEXEC));
  const UniqueFd errors(memfd_create("errors", MFD_CLOEXEC));
  ASSIGN_OR_RETURN(const pid_t pid,
                   Spawn(std::move(command), {.descriptors = {{output.get(), STDOUT_FILENO},
                                                              {errors.get(), STDERR_FILENO}}}));
  int status = -1;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  const int wanted = status == 0 ? output.get() : errors.get();
  ASSIGN_OR_RETURN(std::string text, ReadFile(absl::StrCat("/proc/self/fd/", wanted), 1 << 20));
  if (status == 0) return text;
  return absl::FailedPreconditionError(absl::StripAsciiWhitespace(text));
}

}  // namespace wireup
