// Turns what slurmctld does with job info into the calls that a SwitchController is promised.
// Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_SIDE_H_
#define WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_SIDE_H_

#include <memory>
#include <mutex>
#include <unordered_set>

#include "absl/status/status.h"
#include "drivers/switch_driver.h"
#include "slurm_plugins/switch/job_info.h"

namespace wireup::slurm {

// Knows job infos by their address, so Forget must precede the destruction of one.
class ControllerSide {
 public:
  // Replaces the controller, if there is one. Steps that are still held pass to the new one, as
  // when Slurm 24.11 fails to start its successor and carries on.
  absl::Status Start(const SwitchDriver& driver, const SwitchHost& host, bool recover);

  absl::Status Reconfigure(const SwitchHost& host);

  // Nothing is allocated or released after this: a controller that has handed back control
  // deletes its records of steps that still run.
  absl::Status Save();

  // Destroys the controller, and with it any thread.
  void Stop();

  // Fills `info` with job info or a refusal. Fails only if srun should wait and ask again.
  absl::Status Allocate(const StepRequest& request, JobInfo& info);

  // slurmctld has read `info` from its saved state, and may yet discard it.
  void Decoded(const JobInfo& info);

  // slurmctld has shown that `info` belongs to a step. Does nothing unless it was Decoded.
  void Kept(const JobInfo& info);

  // Does nothing for a copy, for a refusal, or the second time.
  absl::Status Release(const JobInfo& info);

  void Forget(const JobInfo& info);

 private:
  void Recover(const JobInfo& info);
  void RecoverAll();

  std::mutex mutex_;
  std::unique_ptr<SwitchController> controller_;
  bool saved_ = false;
  std::unordered_set<const JobInfo*> decoded_;  // The controller has yet to hear of these.
  std::unordered_set<const JobInfo*> held_;     // Allocated or recovered, and not released.
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_SIDE_H_
