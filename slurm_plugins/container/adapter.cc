#include "slurm_plugins/container/adapter.h"

#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "common/clock.h"
#include "common/log.h"
#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "common/status.h"
#include "drivers/registry.h"
#include "slurm_plugins/container/node_facts.h"
#include "slurm_plugins/container/readiness.h"
#include "slurm_plugins/container/slurmd_exit.h"
#include "slurm_plugins/container/srun_relay.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/container/spank.h"
#include "slurm_plugins/container/srun_outputs.h"
#include "slurm_plugins/container/step_files.h"

namespace wireup::slurm {
namespace {

constexpr absl::Duration kSweepPeriod = absl::Seconds(2);

// How long sbcast waits for a node that is still in the job's Prolog.
constexpr absl::Duration kTransferTimeout = absl::Minutes(1);
constexpr absl::Duration kTransferPoll = absl::Milliseconds(50);

struct Plugin {
  std::unique_ptr<ContainerDriver> driver;
  Readiness readiness;

  // In slurmd.
  std::unique_ptr<PeriodicThread> sweeper;
  std::unique_ptr<SrunRelay> srun_relay;

  // In slurmstepd: whether its children join the container, or why they may not run at all.
  absl::StatusOr<bool> joins = true;

  // In the extern step.
  ExternStep job;
  TemporaryView x11_view;
  Mutex login_mutex;
  // Slurm sends this descriptor to each login, and never closes it.
  UniqueFd login_namespace ABSL_GUARDED_BY(login_mutex);
};

// Never destroyed: Slurm may exit while its other threads are in a hook.
Plugin& ThePlugin() {
  static auto* const plugin = new Plugin;
  return *plugin;
}

ContainerDriver& TheDriver() { return *ThePlugin().driver; }

// For a failure that must not reach Slurm, which would drain the node.
void LogFailure(const absl::Status& status) {
  if (!status.ok()) LogError(status.message());
}

// A full disk fails only this job, whose tasks will find no container. Any other failure is the
// node's, and would fail every job.
absl::Status UnlessDiskIsFull(const absl::Status& status) {
  if (!absl::IsResourceExhausted(status)) return status;
  LogFailure(status);
  return absl::OkStatus();
}

absl::Status Init() {
  Plugin& plugin = ThePlugin();
  if (plugin.driver != nullptr) return absl::OkStatus();
  const absl::string_view name = std::strchr(PluginType(), '/') + 1;
  ASSIGN_OR_RETURN(const auto registration, Registry<ContainerDriver>::Global().Find(name));
  ASSIGN_OR_RETURN(ContainerDriver::Context context, DescribeNode());
  plugin.readiness.Open(context.state_directory);
  plugin.driver = registration.create();
  plugin.driver->Open(std::move(context));
  if (!running_in_slurmstepd()) return absl::OkStatus();
  plugin.joins = absl::InternalError("Slurm has not called this plugin's SPANK hooks");
  return JoinSpankStack();
}

absl::Status Restore(bool recover) {
  if (!EveryJobHasAnExternStep()) {
    LogError("add PrologFlags=Contain to slurm.conf: the extern step keeps a job's container");
  }
  Plugin& plugin = ThePlugin();
  container_p_fini();
  BeforeSlurmdExits([] { container_p_fini(); });
  LogFailure(plugin.readiness.NoteDaemonStart());
  const absl::Status status = TheDriver().Restore(recover, JobsWithSteps());
  plugin.sweeper = std::make_unique<PeriodicThread>(
      kSweepPeriod, [] { TheDriver().Sweep(JobsWithSockets(), IsOverOnThisNode); });
  plugin.srun_relay = std::make_unique<SrunRelay>(TheDriver());
  return status;
}

absl::Status Hold(const ExternStep& step) {
  Plugin& plugin = ThePlugin();
  plugin.job = step;
  plugin.joins = true;
  LogFailure(plugin.readiness.MarkUnready(step.job_id));
  return TheDriver().Hold(step.job_id, step.uid);
}

// After a failure the job stays unready, and so none of its steps runs here.
absl::Status PrepareJob(const stepd_step_rec_t& step) {
  Plugin& plugin = ThePlugin();
  const StepFiles files = FilesOf(step);
  RETURN_IF_ERROR(TheDriver().PrepareJob(plugin.job.job_id, files.user, files.work_dir));
  if (LeaderOf(step) != step.step_id.job_id) {
    RETURN_IF_ERROR(TheDriver().SetLeader(plugin.job.job_id, LeaderOf(step)));
  }
  plugin.readiness.MarkReady();
  if (!plugin.job.writes_x11_cookie) return absl::OkStatus();
  return plugin.x11_view.Enter(TheDriver(), plugin.job.job_id);
}

// Such a job runs on without a container. It has no record unless it had a step as slurmd started.
bool IsOlderThanThePlugin(uint32_t job_id) {
  return !TheDriver().Has(job_id) && StartedBefore(job_id, ThePlugin().readiness.DaemonStart());
}

// Whether the step's tasks have a container to join.
absl::StatusOr<bool> PrepareStep(const stepd_step_rec_t& step) {
  RETURN_IF_ERROR(KeepSrunsOutputs(TheDriver(), step));
  const uint32_t job_id = step.step_id.job_id;
  if (TheDriver().Has(job_id) && ThePlugin().readiness.IsReady(job_id)) {
    EnterWithFiles(TheDriver(), step);
    return true;
  }
  if ((step.flags & LAUNCH_NO_ALLOC) != 0 || IsOlderThanThePlugin(job_id)) return false;
  return absl::NotFoundError(absl::StrCat(
      "job ", job_id, " has no container on this node: ",
      EveryJobHasAnExternStep() ? "see slurmd's log" : "slurm.conf lacks PrologFlags=Contain"));
}

// In slurmd's child that opens a file for sbcast, which may come before the extern step.
absl::Status JoinForTransfer(const JoinRequest& request) {
  const uint32_t job_id = request.job_id;
  if (IsOlderThanThePlugin(job_id)) return absl::OkStatus();
  Clock& clock = Clock::Real();
  const absl::Duration deadline = clock.Monotonic() + kTransferTimeout;
  while (!TheDriver().Has(job_id) || !ThePlugin().readiness.IsReady(job_id)) {
    if (clock.Monotonic() >= deadline) {
      return absl::DeadlineExceededError(
          absl::StrCat("job ", job_id, " has no container for sbcast to write in"));
    }
    clock.Sleep(kTransferPoll);
  }
  return TheDriver().Join(request);
}

}  // namespace

int RestoreContainers(bool recover) {
  return EntryPoint([&] { return Restore(recover); });
}

int CreateContainer(uint32_t job_id, uid_t uid) {
  return EntryPoint([&] { return UnlessDiskIsFull(TheDriver().Create(job_id, uid)); });
}

int HoldContainer(const ExternStep& step) {
  return EntryPoint([&] { return UnlessDiskIsFull(Hold(step)); });
}

int ReleaseContainer(uint32_t job_id) {
  return EntryPoint([&] {
    TheDriver().Release(job_id);
    RETURN_IF_ERROR(ThePlugin().x11_view.Leave());
    // Slurm 22.05 ends the extern step first, while a cancelled job's other steps still have
    // KillWait to save their work. slurmd ends the container after those.
    return HasOrdinarySteps(job_id) ? absl::OkStatus() : TheDriver().Delete(job_id);
  });
}

int DeleteContainer(uint32_t job_id) {
  return EntryPoint([&] { return TheDriver().Delete(job_id); });
}

int JoinContainer(const JoinRequest& request, bool becomes_slurmstepd) {
  // slurmstepd takes only the job's view of the files, so the job's end cannot kill it.
  if (becomes_slurmstepd) return 0;
  return EntryPoint([&]() -> absl::Status {
    if (running_in_slurmd() && request.joiner == Joiner::kJob) return JoinForTransfer(request);
    ASSIGN_OR_RETURN(const bool joins, absl::StatusOr<bool>(ThePlugin().joins));
    return joins ? TheDriver().Join(request) : absl::OkStatus();
  });
}

int AttachToContainer(uint32_t job_id, uint64_t process_container) {
  return EntryPoint([&] {
    return TheDriver().Has(job_id) ? TheDriver().Attach(job_id, process_container)
                                   : absl::OkStatus();
  });
}

int LoginNamespace(uint32_t job_id) {
  int fd = -1;
  EntryPoint([&]() -> absl::Status {
    Plugin& plugin = ThePlugin();
    const MutexLock lock(plugin.login_mutex);
    if (!plugin.login_namespace.valid()) {
      ASSIGN_OR_RETURN(plugin.login_namespace, plugin.driver->OpenNamespace(job_id));
    }
    fd = plugin.login_namespace.valid() ? plugin.login_namespace.get() : 0;
    return absl::OkStatus();
  });
  return fd;
}

int container_p_init() { return EntryPoint(Init); }

int container_p_fini() {
  return EntryPoint([] {
    ThePlugin().srun_relay.reset();
    ThePlugin().sweeper.reset();
    return absl::OkStatus();
  });
}

// Neither hook fails, for Slurm would drain the node. This one comes before a site's SPANK plugins,
// which then have the job's view of the files.
int slurm_spank_init(spank_t spank, int /*argc*/, char** /*argv*/) {
  EntryPoint([&]() -> absl::Status {
    RestoreSpankPath();
    ASSIGN_OR_RETURN(const stepd_step_rec_t* step, StepOf(spank));
    if (step->step_id.step_id == SLURM_EXTERN_CONT) return absl::OkStatus();
    ThePlugin().joins = PrepareStep(*step);
    return absl::OkStatus();
  });
  return ESPANK_SUCCESS;
}

// This one comes after them: the user may need their credentials to enter a directory.
int slurm_spank_init_post_opt(spank_t spank, int /*argc*/, char** /*argv*/) {
  EntryPoint([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const stepd_step_rec_t* step, StepOf(spank));
    return step->step_id.step_id == SLURM_EXTERN_CONT ? PrepareJob(*step) : absl::OkStatus();
  });
  return ESPANK_SUCCESS;
}

}  // namespace wireup::slurm
