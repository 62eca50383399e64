#include "slurm_plugins/mpi/srun_side.h"

#include <cstdlib>

#include "absl/strings/numbers.h"
#include "common/hostlist.h"
#include "common/log.h"
#include "common/status.h"
#include "pmi2/launch/job_settings.h"
#include "slurm_plugins/mpi/settings.h"
#include "slurm_plugins/mpi/slurm_text.h"
#include "slurm_plugins/mpi/spawn_command.h"
#include "slurm_plugins/support/plugin.h"

namespace wireup::slurm {
namespace {

// The agents kill their tasks at once. Slurm is asked to only if that was not enough.
constexpr std::chrono::seconds kKillDelay(1);

// srun takes 0 for "no opinion"; this is what makes it exit with 0.
constexpr int kForcedSuccess = 256;

std::mutex shared_mutex;
SrunSide* shared_side = nullptr;  // Of the heterogeneous step; guarded by shared_mutex.

absl::string_view Variable(const char* name) { return absl::NullSafeStringView(std::getenv(name)); }

bool IsHeterogeneous(const MpiStepInfo& step) { return step.het_job_task_offset != NO_VAL; }

uint32_t JobId(const MpiStepInfo& step) {
  return step.het_job_id != 0 && step.het_job_id != NO_VAL ? step.het_job_id : step.step_id.job_id;
}

int CpusPerTask() {
  int cpus = 0;
  return absl::SimpleAtoi(Variable("SLURM_CPUS_PER_TASK"), &cpus) && cpus > 0 ? cpus : 1;
}

absl::StatusOr<pmi::JobSpec> DescribeStep(const MpiStepInfo& step, const pmi::JobPolicy& policy) {
  const slurm_step_layout_t& layout = *step.step_layout;
  ASSIGN_OR_RETURN(std::vector<std::string> names, ExpandHostlist(layout.node_list));
  if (names.size() != layout.node_cnt) {
    return absl::InternalError(
        absl::StrCat("a step of ", layout.node_cnt, " nodes lists ", layout.node_list));
  }
  pmi::JobSpec job = {.id = absl::StrCat(JobId(step), ".", step.step_id.step_id), .policy = policy};
  for (size_t node = 0; node < names.size(); ++node) {
    if (layout.tasks[node] == 0) continue;
    job.nodes.push_back(
        {std::move(names[node]), {layout.tids[node], layout.tids[node] + layout.tasks[node]}});
  }
  job.slots = pmi::AllocationSlots(Variable("SLURM_JOB_NODELIST"),
                                   Variable("SLURM_JOB_CPUS_PER_NODE"), CpusPerTask());
  if (const absl::string_view ports = Variable("SLURM_STEP_RESV_PORTS"); !ports.empty()) {
    job.attributes["mpi_reserved_ports"] = std::string(ports);
  }
  RETURN_IF_ERROR(pmi::ReadPolicy(std::getenv, job.policy));
  return job;
}

}  // namespace

absl::StatusOr<SrunSide*> SrunSide::Enter(const MpiStepInfo& step, char*** env) {
  const std::lock_guard shared_lock(shared_mutex);
  SrunSide* side = IsHeterogeneous(step) ? shared_side : nullptr;
  if (side == nullptr) {
    auto fresh = std::make_unique<SrunSide>();
    RETURN_IF_ERROR(fresh->Start(step));
    side = fresh.release();
    if (IsHeterogeneous(step)) shared_side = side;
  }
  ++side->components_;
  SetEnv(env, kInvitationVariable, side->leader_->invitation());
  const std::lock_guard lock(side->mutex_);
  side->steps_.push_back(step.step_id);
  return side;
}

int SrunSide::Leave(SrunSide* side) {
  {
    const std::lock_guard shared_lock(shared_mutex);
    if (--side->components_ > 0) return 0;
    if (side == shared_side) shared_side = nullptr;
  }
  return std::unique_ptr<SrunSide>(side)->Finish();
}

absl::Status SrunSide::Start(const MpiStepInfo& step) {
  ASSIGN_OR_RETURN(const pmi::PmiSettings settings,
                   pmi::LoadPmiSettings(ConfigurationPath(kSettingsFileName)));
  pmi::LeaderOptions options = {.link_timeout_seconds = settings.link_timeout_seconds};
  ASSIGN_OR_RETURN(options.job, DescribeStep(step, settings.policy));
  if (const uint16_t* ports = slurm_get_srun_port_range()) options.ports = {ports[0], ports[1]};
  options.report = [](const std::string& line, bool is_error) {
    Log(is_error ? LogLevel::kError : LogLevel::kInfo, line);
  };
  options.on_failure = [this] { KillStepsSoon(); };
  options.spawn =
      SpawnWithSrun({.job_id = JobId(step),
                     .cpus_per_task = CpusPerTask(),
                     .oversubscribe = options.job.policy.oversubscribe,
                     .site_binds_cpus = xstrstr(slurm_conf.task_plugin, "affinity") != nullptr ||
                                        xstrstr(slurm_conf.task_plugin, "cgroup") != nullptr});
  std::string failure;
  leader_ = pmi::JobLeader::Start(std::move(options), &failure);
  return leader_ != nullptr ? absl::OkStatus() : absl::InternalError(failure);
}

void SrunSide::KillStepsSoon() {
  if (killer_.joinable()) return;
  killer_ = std::thread([this] {
    std::unique_lock lock(mutex_);
    if (on_tasks_ended_.wait_for(lock, kKillDelay, [this] { return tasks_ended_; })) return;
    for (const slurm_step_id_t& step : steps_) KillStep(step);
  });
}

int SrunSide::Finish() {
  {
    const std::lock_guard lock(mutex_);
    tasks_ended_ = true;
  }
  on_tasks_ended_.notify_all();
  const pmi::JobLeader::Outcome outcome = leader_->Finish();
  if (killer_.joinable()) killer_.join();
  if (outcome.failure_status) {
    return *outcome.failure_status == 0 ? kForcedSuccess : *outcome.failure_status;
  }
  if (!outcome.absent_nodes.empty()) {
    LogError("Wireup's plugin did not start on ", RangedHostlist(outcome.absent_nodes),
             ". If Slurm's own mpi/pmi2 is loaded there, `wireupctl doctor` on the node says why");
  }
  return outcome.spawned_status;
}

}  // namespace wireup::slurm
