// Process descriptors, for which glibc has functions only from 2.36 on. Thread-safe.

#ifndef WIREUP_COMMON_PIDFD_H_
#define WIREUP_COMMON_PIDFD_H_

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/unique_fd.h"

namespace wireup {

inline UniqueFd OpenProcess(pid_t pid) {
  return UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
}

inline void SignalProcess(const UniqueFd& process, int signal) {
  syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
}

// False unless it is a child of ours. `info.si_pid` stays 0 while the child runs. It never waits,
// and it reaps the child only if `reap` is set.
inline bool PeekAtChild(const UniqueFd& process, siginfo_t& info, bool reap = false) {
  constexpr int kByPidfd = 3;
  return process.valid() && syscall(SYS_waitid, kByPidfd, process.get(), &info,
                                    WEXITED | WNOHANG | (reap ? 0 : WNOWAIT), nullptr) == 0;
}

}  // namespace wireup

#endif  // WIREUP_COMMON_PIDFD_H_
