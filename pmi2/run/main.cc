// pmi2run is two processes: the one that the user started, and its child, which supervises the job.
// Whichever of them is killed, even by SIGKILL, the other ends all that is left.

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>

#include "common/status.h"
#include "common/version.h"
#include "pmi2/run/command_line.h"
#include "pmi2/run/descendants.h"
#include "pmi2/run/signals.h"
#include "pmi2/run/supervisor.h"
#include "wireup/job.h"

namespace wireup::pmi2run {
namespace {

constexpr int kUsageStatus = 2;

// Otherwise one of our sockets could become a rank's standard input or output.
void OpenStandardDescriptors() {
  while (true) {
    const int fd = open("/dev/null", O_RDWR);
    if (fd > STDERR_FILENO) close(fd);
    if (fd < 0 || fd > STDERR_FILENO) return;
  }
}

int WaitForSupervisor(pid_t supervisor) {
  const sigset_t awaited = AwaitedSignals();
  int status = 0;
  while (waitpid(supervisor, &status, WNOHANG) == 0) {
    siginfo_t info;
    if (sigwaitinfo(&awaited, &info) > 0 && ShouldForward(info)) kill(supervisor, info.si_signo);
  }
  KillDescendants();
  return pmi::ShellStatus(status);
}

int Run(const CommandLine& line) {
  OpenStandardDescriptors();
  AdoptOrphans();
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, exit statuses are lost.
  const sigset_t awaited = AwaitedSignals();
  sigset_t original;
  sigprocmask(SIG_BLOCK, &awaited, &original);
  const pid_t self = getpid();
  const pid_t supervisor = fork();
  if (supervisor > 0) return WaitForSupervisor(supervisor);
  if (supervisor == 0 && prctl(PR_SET_PDEATHSIG, kOrphanedSignal) == 0 && getppid() == self) {
    Supervise(line, original);
  }
  Say(ErrnoError("cannot start").message());
  return kOwnFailureStatus;
}

int Main(std::vector<std::string> words) {
  for (const auto& [variable, option] :
       {std::pair("MPIEXEC_UNIVERSE_SIZE", "-usize"), std::pair("MPIEXEC_TIMEOUT", "-timeout")}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') words.insert(words.begin(), {option, value});
  }
  const absl::StatusOr<CommandLine> line = ParseCommandLine(words);
  if (!line.ok()) {
    Say(absl::StrCat(line.status().message(), " (see pmi2run --help)"));
    return kUsageStatus;
  }
  if (line->help) return std::fputs(kUsage, stdout) < 0 ? 1 : 0;
  if (line->version) return std::printf("pmi2run (Wireup) %s\n", kVersion) < 0 ? 1 : 0;
  return Run(*line);
}

}  // namespace
}  // namespace wireup::pmi2run

int main(int argc, char** argv) { return wireup::pmi2run::Main({argv + 1, argv + argc}); }
