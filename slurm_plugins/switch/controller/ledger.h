// Turns what slurmctld does with job info into the calls that a SwitchController is promised.
// Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_LEDGER_H_
#define WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_LEDGER_H_

#include <memory>
#include <thread>
#include <unordered_set>

#include "absl/status/status.h"
#include "common/mutex.h"
#include "drivers/switch_driver.h"
#include "slurm_plugins/switch/job_info.h"

namespace wireup::slurm {

// Knows job infos by their address, so OnFreed must precede the destruction of one.
class Ledger {
 public:
  // Call it on the thread that then loads Slurm's saved state. It replaces the controller, if there
  // is one, and gives the new one the steps that are still held. That happens when a reconfigured
  // slurmctld cannot start its successor and carries on.
  absl::Status Start(const SwitchDriver& driver, const SwitchHost& host, bool recover);

  absl::Status Reconfigure(const SwitchHost& host);

  // Nothing is allocated or released after this: a controller that has handed back control
  // deletes its records of steps that still run.
  absl::Status Save();

  // Destroys the controller, and with it any thread.
  void Stop();

  // Fills `info` with job info or a refusal. Fails only if srun should wait and ask again.
  absl::Status Allocate(const StepRequest& request, PackedJobInfo& info);

  // slurmctld has unpacked `info`. If that was on the thread that called Start, it comes from the
  // saved state, and may be a live step's. On other threads it comes from anybody's request.
  void OnUnpacked(const PackedJobInfo& info);

  // slurmctld has shown that `info` belongs to a step. Does nothing unless it was loaded.
  void OnConfirmed(const PackedJobInfo& info);

  // Does nothing for a copy, for a refusal, or the second time.
  absl::Status Release(const PackedJobInfo& info);

  void OnFreed(const PackedJobInfo& info);

 private:
  void Recover(const PackedJobInfo& info) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RecoverAll() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  std::unique_ptr<SwitchController> controller_ ABSL_GUARDED_BY(mutex_);
  std::thread::id loading_thread_ ABSL_GUARDED_BY(mutex_);
  bool saved_ ABSL_GUARDED_BY(mutex_) = false;
  // Loaded from Slurm's state, and not yet recovered.
  std::unordered_set<const PackedJobInfo*> unconfirmed_ ABSL_GUARDED_BY(mutex_);
  // Allocated or recovered, and not yet released.
  std::unordered_set<const PackedJobInfo*> held_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_LEDGER_H_
