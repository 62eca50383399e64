#include "pmi2/run/descendants.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>
#include <vector>

#include "common/proc.h"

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

std::atomic<int>* NewSharedNumber() {
  void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return page == MAP_FAILED ? nullptr : new (page) std::atomic<int>(0);
}

void ReapChildren(const std::function<void(pid_t pid, int wait_status)>& on_exit) {
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | __WNOTHREAD)) > 0;)
    on_exit(pid, status);
}

void KillDescendants(std::chrono::milliseconds grace) {
  const auto deadline = std::chrono::steady_clock::now() + grace;
  while (HasChildren() && std::chrono::steady_clock::now() < deadline) {
    if (waitpid(-1, nullptr, WNOHANG) == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  // Each generation that dies hands us the next.
  while (HasChildren()) {
    std::vector<pid_t> killed;
    for (const pid_t pid : ListProcesses().value_or(std::vector<pid_t>())) {
      if (IsChild(pid) && kill(pid, SIGKILL) == 0) killed.push_back(pid);
    }
    if (killed.empty()) return;
    for (const pid_t pid : killed) waitpid(pid, nullptr, 0);
  }
}

}  // namespace wireup::pmi2run
