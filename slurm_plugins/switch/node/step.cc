// What the switch plugin does in slurmd and slurmstepd.

#include <sys/wait.h>

#include <csignal>
#include <memory>

#include "common/log.h"
#include "common/mutex.h"
#include "common/status.h"
#include "slurm_plugins/support/plugin.h"
#include "slurm_plugins/switch/node/task_processes.h"
// Slurm's headers come last.
#include "slurm_plugins/switch/adapter.h"
#include "slurm_plugins/switch/records.h"

namespace wireup::slurm {
namespace {

// A slurmstepd runs one step.
struct CurrentStep {
  Mutex mutex;  // Suspend events come from a thread of their own.
  std::unique_ptr<SwitchStep> step ABSL_GUARDED_BY(mutex);
};

CurrentStep& TheStep() {
  static auto* const current = new CurrentStep;
  return *current;
}

// The step's output is not connected yet, and Slurm itself would only say that it failed.
void TellSrun(const stepd_step_rec_t& step, absl::string_view reason) {
  SendToSrun(step, absl::StrCat("error: ", PluginType(), " on ", step.node_name, ": ",
                                EscapeControlCharacters(reason)));
}

// The srun of Slurm 22.05 exits with 0 after a failed launch, unless it hears of a failed task.
void FailTasks(stepd_step_rec_t& step) {
  for (uint32_t i = 0; i < step.node_tasks; ++i) {
    step.task[i]->estatus = W_EXITCODE(1, 0);
    step.task[i]->exited = true;
  }
}

absl::Status SetUpStep(stepd_step_rec_t& record, const std::string& job_info) {
  const SwitchHost host = DescribeHost();
  ASSIGN_OR_RETURN(const NodeStep description, DescribeStep(record));
  CurrentStep& current = TheStep();
  const MutexLock lock(current.mutex);
  // Slurm calls job_postfini, and so Finish, after a failure too.
  ASSIGN_OR_RETURN(current.step, TheSwitchDriver().StartStep(host, description, job_info));
  for (const auto& [name, value] : current.step->TaskEnvironment()) {
    SetEnv(&record.env, name, value);
  }
  return ConfineChildren(current.step.get());
}

absl::Status FinishStep(const stepd_step_rec_t& record) {
  CurrentStep& current = TheStep();
  const MutexLock lock(current.mutex);
  const std::unique_ptr<SwitchStep> step = std::move(current.step);
  if (step == nullptr) return absl::OkStatus();
  for (const pid_t group : {record.jmgr_pid, record.pgid}) {
    if (IsKillableGroup(group)) kill(-group, SIGKILL);
  }
  absl::Status status = ConfineChildren(nullptr);
  status.Update(step->Finish());
  if (!status.ok()) {
    LogError(status.message());
    // Slurm 22.05 would go on using the node, and later releases would not say why they drained it.
    DrainNode(status.message());
  }
  return absl::OkStatus();
}

}  // namespace

void StartNode() {
  EntryPoint([] {
    const SwitchHost host = DescribeHost();
    LogInfo(host.settings.Summary());
    return TheSwitchDriver().StartNode(host, static_cast<bool>(NodeConfiguration()->cleanstart));
  });
}

int StartStep(stepd_step_rec_t* step) {
  return EntryPoint([&] {
    const std::string bytes = BytesOf(static_cast<const PackedJobInfo*>(SwitchDataOf(*step)));
    const std::optional<std::string> refusal = RefusalReason(bytes);
    absl::Status status =
        refusal ? absl::FailedPreconditionError("slurmctld refused the step: " + *refusal)
                : SetUpStep(*step, bytes);
    if (status.ok()) return status;
    if (!refusal || step->nodeid == 0) TellSrun(*step, status.message());
    FailTasks(*step);
    // Tasks on the other nodes would wait for these for ever.
    if (!refusal && (step->nnodes > 1 || step->het_job_node_list != nullptr)) {
      SignalStep(step->step_id, SIGKILL);
    }
    return status;
  });
}

int OnSuspendEvent(SuspendEvent event) {
  return EntryPoint([&] {
    CurrentStep& current = TheStep();
    const MutexLock lock(current.mutex);
    return current.step == nullptr ? absl::OkStatus() : current.step->OnSuspendEvent(event);
  });
}

int switch_p_job_preinit(stepd_step_rec_t* /*step*/) { return SLURM_SUCCESS; }

int switch_p_job_attach(PackedJobInfo* /*info*/, char*** /*env*/, uint32_t /*node*/,
                        uint32_t /*task*/, uint32_t /*nodes*/, uint32_t /*tasks*/,
                        uint32_t /*rank*/) {
  return EntryPoint(CheckConfined);
}

int switch_p_job_postfini(stepd_step_rec_t* step) {
  return EntryPoint([&] { return FinishStep(*step); });
}

}  // namespace wireup::slurm
