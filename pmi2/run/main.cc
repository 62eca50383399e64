// pmi2run is two processes: the one that the user started, and its child, which supervises the job.
// Whichever of them is killed, even by SIGKILL, the other ends all that is left.

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>

#include "common/spawn.h"
#include "common/status.h"
#include "common/version.h"
#include "pmi2/run/command_line.h"
#include "pmi2/run/descendants.h"
#include "pmi2/run/options.h"
#include "pmi2/run/output.h"
#include "pmi2/run/remote_ranks.h"
#include "pmi2/run/serve_node.h"
#include "pmi2/run/signals.h"
#include "pmi2/run/supervisor.h"
#include "wireup/job.h"

namespace wireup::pmi2run {
namespace {

// Otherwise one of our sockets could become a rank's standard input or output.
void OpenStandardDescriptors() {
  while (true) {
    const int fd = open("/dev/null", O_RDWR);
    if (fd > STDERR_FILENO) close(fd);
    if (fd < 0 || fd > STDERR_FILENO) return;
  }
}

int WaitForSupervisor(pid_t supervisor, const std::atomic<int>& has_srun) {
  const sigset_t awaited = AwaitedSignals();
  int status = 0;
  while (waitpid(supervisor, &status, WNOHANG) == 0) {
    siginfo_t info;
    const int signal = sigwaitinfo(&awaited, &info);
    if (signal > 0 && IsForRanks(signal) && !IsFromTerminal(info)) kill(supervisor, signal);
  }
  if (status != 0) KillDescendants(has_srun != 0 ? kSrunExitTime : std::chrono::seconds(0));
  return pmi::ShellStatus(status);
}

// Returns the signal mask that this process was started with.
sigset_t PrepareProcess() {
  OpenStandardDescriptors();
  AdoptOrphans();
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, exit statuses are lost.
  const sigset_t awaited = AwaitedSignals();
  sigset_t original;
  sigprocmask(SIG_BLOCK, &awaited, &original);
  return original;
}

int Run(const Job& job) {
  const sigset_t original = PrepareProcess();
  const pid_t self = getpid();
  const pid_t supervisor = job.has_srun == nullptr ? -1 : fork();
  if (supervisor > 0) return WaitForSupervisor(supervisor, *job.has_srun);
  if (supervisor == 0 && prctl(PR_SET_PDEATHSIG, kOrphanedSignal) == 0 && getppid() == self) {
    Supervise(job, original);
  }
  Say(ErrnoError("cannot start").message());
  return kOwnFailureStatus;
}

int Main(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == kNodeArgument) ServeNode(PrepareProcess());
  absl::StatusOr<CommandLine> line = ParseCommandLine(words, {OwnEnvironment()});
  if (!line.ok()) return Misuse(line.status());
  if (line->help) return std::fputs(Usage().c_str(), stdout) < 0 ? 1 : 0;
  if (line->version) return std::printf("pmi2run (Wireup) %s\n", kVersion) < 0 ? 1 : 0;
  Surroundings here = Surroundings::Find();
  absl::StatusOr<HostLists> hosts = FindHosts(*line, here);
  if (!hosts.ok()) return Misuse(hosts.status());
  return Run({*std::move(line), std::move(here), *std::move(hosts), NewSharedNumber()});
}

}  // namespace
}  // namespace wireup::pmi2run

int main(int argc, char** argv) { return wireup::pmi2run::Main({argv + 1, argv + argc}); }
