// The signals that pmi2run waits for instead of acting on.

#ifndef WIREUP_PMI2_RUN_SIGNALS_H_
#define WIREUP_PMI2_RUN_SIGNALS_H_

#include <csignal>

namespace wireup::pmi2run {

// Tells the supervisor that the process which the user started is gone.
inline constexpr int kOrphanedSignal = SIGPWR;

inline sigset_t AwaitedSignals() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD,
                           SIGPIPE, kOrphanedSignal}) {
    sigaddset(&set, signal);
  }
  return set;
}

// Whether the signal is for the ranks, and has not reached them already as a terminal's keys do.
inline bool ShouldForward(const siginfo_t& info) {
  const int signal = info.si_signo;
  if (signal == SIGINT || signal == SIGQUIT) return info.si_code != SI_KERNEL;
  return signal != SIGCHLD && signal != SIGPIPE && signal != kOrphanedSignal;
}

inline bool AsksToEnd(int signal) {
  return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_SIGNALS_H_
