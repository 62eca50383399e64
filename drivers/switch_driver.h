// The interface of a switch driver, which gives each job step its share of the interconnect.
//
// slurmctld makes a step's "job info": bytes in a format of the driver's own. Slurm keeps them
// with the step, across restarts too, and carries them to the step's nodes. On Slurm 22.05 they
// pass through srun unsigned, so a node must treat them as the user's. They must not begin with
// "WREF", which marks a step that the controller refused.
//
// No two calls on a SwitchController, or on a SwitchStep, overlap.

#ifndef WIREUP_DRIVERS_SWITCH_DRIVER_H_
#define WIREUP_DRIVERS_SWITCH_DRIVER_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/pack.h"
#include "drivers/switch_types.h"

namespace wireup {

// What the slurmctld in control has handed out. A slurmctld on standby has none. Every Allocate or
// Recover that succeeds is followed by one Release at most. Destruction releases nothing: the
// steps run on, and the next controller recovers them.
class SwitchController {
 public:
  virtual ~SwitchController() = default;

  // Returns the job info of a new step. Unavailable means that the step could fit later, and srun
  // waits. Any other error refuses the step, and its user sees the message.
  virtual absl::StatusOr<std::string> Allocate(const StepRequest& request) = 0;

  // Takes back what an earlier controller allocated, before any Allocate. From 24.05 Slurm tells
  // nothing else about the step, so the job info must be enough. Slurm saves its steps a few
  // seconds late: after a crash, the newest may be missing and some that ended may be here.
  virtual absl::Status Recover(absl::string_view job_info) = 0;

  // The step has ended on all of its nodes, or its record is being deleted.
  virtual absl::Status Release(absl::string_view job_info) = 0;

  // The configuration may have changed. From 23.11 Slurm starts a new controller instead.
  virtual absl::Status Reconfigure(const SwitchHost& /*host*/) { return absl::OkStatus(); }

  // The last call, at shutdown or when handing control back.
  virtual absl::Status Save() { return absl::OkStatus(); }
};

// A step that is set up on this node. It lives in the step's slurmstepd, which runs as root.
class SwitchStep {
 public:
  virtual ~SwitchStep() = default;

  // Set for every task, over what the user had.
  virtual Environment TaskEnvironment() const = 0;

  // A descriptor, owned by this object, of the network namespace that the tasks must run in, or -1
  // for the node's. slurmstepd itself stays outside.
  virtual int NetworkNamespace() const { return -1; }

  // Once, as root, just before the first task is forked: Slurm's MPI plugin is ready by now. Only
  // for a step with a NetworkNamespace. An error fails the tasks.
  virtual absl::Status BeforeTasks() { return absl::OkStatus(); }

  // Slurm 22.05 to 23.11 only.
  virtual absl::Status OnSuspendEvent(SuspendEvent /*event*/) { return absl::OkStatus(); }

  // The last call, after the tasks' process group has been killed. If this fails the node is
  // drained, with the message as the reason.
  virtual absl::Status Finish() = 0;
};

// Holds no state, and is thread-safe. Objects that it makes may keep a copy of `host`.
class SwitchDriver {
 public:
  virtual ~SwitchDriver() = default;

  // Reads past one job info, or leaves an error in `reader`. Called in every Slurm program, also
  // when another driver is selected, so it must have no other effect.
  virtual void SkipJobInfo(PackReader& reader) const = 0;

  // The job info of a step for which nothing was allocated, as with `srun --no-allocate`.
  virtual std::string EmptyJobInfo() const = 0;

  // slurmctld takes control. Without `recover` (slurmctld -c), all earlier state is to be cleared.
  // An error stops slurmctld.
  virtual absl::StatusOr<std::unique_ptr<SwitchController>> StartController(const SwitchHost& host,
                                                                            bool recover) const = 0;

  // slurmd starts, with -c if `clean`; steps may be running. An error is logged.
  virtual absl::Status StartNode(const SwitchHost& /*host*/, bool /*clean*/) const {
    return absl::OkStatus();
  }

  // Any slurmstepd starts, also for a batch script, so it must be cheap. After an error nothing of
  // the step runs.
  virtual absl::Status CheckNode() const { return absl::OkStatus(); }

  // srun starts, as its user. An error stops it.
  virtual absl::Status CheckLauncher() const { return absl::OkStatus(); }

  // Sets a step up before its tasks are forked; batch, extern and interactive steps get no call.
  // After an error, which its user sees, nothing of the step may be left on the node.
  virtual absl::StatusOr<std::unique_ptr<SwitchStep>> StartStep(
      const SwitchHost& host, const NodeStep& step, absl::string_view job_info) const = 0;

  // If false, Allocate is never called, each step has JobInfoFor its --network, and a job may have
  // a step manager (enable_stepmgr).
  virtual bool AllocatesInController() const { return true; }
  virtual std::string JobInfoFor(absl::string_view /*network*/) const { return EmptyJobInfo(); }
};

}  // namespace wireup

#endif  // WIREUP_DRIVERS_SWITCH_DRIVER_H_
