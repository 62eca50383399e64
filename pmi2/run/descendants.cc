#include "pmi2/run/descendants.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "common/file.h"

namespace wireup::pmi2run {
namespace {

// A child keeps its number until we reap it, so it cannot be mistaken for another process.
bool IsChild(pid_t pid) {
  siginfo_t info;
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

bool HasChildren() {
  siginfo_t info;
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

void AdoptOrphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void KillDescendants() {
  // Each generation that dies hands us the next.
  while (HasChildren()) {
    std::vector<pid_t> killed;
    for (const std::string& name : ListDirectory("/proc").value_or(std::vector<std::string>())) {
      pid_t pid = 0;
      if (absl::SimpleAtoi(name, &pid) && IsChild(pid) && kill(pid, SIGKILL) == 0) {
        killed.push_back(pid);
      }
    }
    if (killed.empty()) return;
    for (const pid_t pid : killed) waitpid(pid, nullptr, 0);
  }
}

}  // namespace wireup::pmi2run
