#ifndef WIREUP_PMI2_RUN_RANKS_H_
#define WIREUP_PMI2_RUN_RANKS_H_

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>

#include "pmi2/run/output.h"

namespace wireup::pmi2run {

// When pmi2run itself cannot go on.
inline constexpr int kOwnFailureStatus = 125;

inline std::filesystem::path OwnPath() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

struct RankExit {
  int rank = 0;
  int wait_status = 0;
};

// A job's running ranks, on this machine or behind srun. Use it on the main thread, unless a
// method says otherwise. It must live until the process exits.
class Ranks {
 public:
  // Called from any thread.
  struct Events {
    std::function<void(std::string message)> say;
    std::function<void(int exit_status)> cancel;  // The job cannot go on, and the user knows why.
    std::function<void(RankExit)> failed;         // Unless the ranks were asked to end.
    OutputSink output;                            // From one thread at a time.
  };

  virtual ~Ranks() = default;

  // With `ranks_have_it`, those on this machine have had it already.
  virtual void Signal(int signal, bool ranks_have_it) = 0;

  // The main thread has reaped a child, which may be any descendant.
  virtual void OnChildExit(pid_t pid, int wait_status) = 0;

  // The job has failed, and its agents are ending the ranks. Thread-safe.
  virtual void OnJobFailed() {}

  virtual bool running() const = 0;

  // Once none is running, these are called in order, on any thread, and may wait. If the job has
  // failed, whatever the ranks left behind is killed between the first and the second.
  virtual void LeaveJob() = 0;
  virtual void FinishOutput() = 0;
  // The rank with the highest exit status.
  virtual RankExit Worst() const = 0;
};

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_RANKS_H_
