#ifndef WIREUP_SLURM_PLUGINS_MPI_SRUN_SIDE_H_
#define WIREUP_SLURM_PLUGINS_MPI_SRUN_SIDE_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "wireup/job_leader.h"
// Slurm's headers come last.
#include "slurm_plugins/mpi/release.h"

namespace wireup::slurm {

// Carries the leader's invitation from srun to the nodes. Tasks do not see it.
inline constexpr char kInvitationVariable[] = "WIREUP_INVITATION";

// The job's leader in srun. The components of a heterogeneous step, which srun launches from a
// thread each, share one. Thread-safe.
class SrunSide {
 public:
  // Adds the invitation to `env`. Each result must be given to Leave once.
  static absl::StatusOr<SrunSide*> Enter(const MpiStepInfo& step, char*** env);

  // The component's tasks have ended. Gives srun's exit status, or 0 to leave that to srun.
  static int Leave(SrunSide* side);

 private:
  absl::Status Start(const MpiStepInfo& step);
  void KillStepsSoon();
  int Finish();

  std::unique_ptr<pmi::JobLeader> leader_;
  int components_ = 0;
  std::thread killer_;

  std::mutex mutex_;
  std::condition_variable on_tasks_ended_;
  bool tasks_ended_ = false;            // Guarded by mutex_.
  std::vector<slurm_step_id_t> steps_;  // Guarded by mutex_.
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_SRUN_SIDE_H_
