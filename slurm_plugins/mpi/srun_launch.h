// The record in which srun follows the tasks and streams of one step, which no plugin interface
// shows. No call waits, since srun holds the record's lock while it waits for us.
// Thread-compatible.

#ifndef WIREUP_SLURM_PLUGINS_MPI_SRUN_LAUNCH_H_
#define WIREUP_SLURM_PLUGINS_MPI_SRUN_LAUNCH_H_

#include <chrono>
#include <optional>

// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

class SrunLaunch {
 public:
  // `step` is a member of that record, and must outlive this.
  explicit SrunLaunch(const MpiStepInfo& step);

  int tasks() const { return tasks_; }

  // Also true if its node has failed to launch it, of which this is the only sign.
  bool HasEnded(int task) const;

  // Once any task has died of SIGTERM or SIGKILL, srun drops the output that is still on its way
  // when the last one ends. That is often the failed rank's own message. So this has srun wait for
  // one more task, until ReleaseIfDrained finds that the output has arrived.
  void Hold();
  void ReleaseIfDrained();

  // As ReleaseIfDrained last saw it.
  bool all_have_ended() const { return ended_.has_value(); }

 private:
  using Time = std::chrono::steady_clock::time_point;

  bool IsDrained();

  step_launch_state& launch_;
  const int tasks_;
  std::optional<Time> ended_;
  Time last_output_;
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_SRUN_LAUNCH_H_
