#include "slurm_plugins/mpi/srun_side.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <optional>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/hostlist.h"
#include "common/log.h"
#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "common/status.h"
#include "pmi2/launch/allocation.h"
#include "pmi2/launch/job_settings.h"
#include "slurm_plugins/mpi/other_steps.h"
#include "slurm_plugins/mpi/settings.h"
#include "slurm_plugins/mpi/spawn_command.h"
#include "slurm_plugins/mpi/srun_launch.h"
#include "slurm_plugins/mpi/srun_options.h"
#include "slurm_plugins/support/plugin.h"
#include "wireup/job_leader.h"

namespace wireup::slurm {
namespace {

// The agents kill their tasks within two seconds. Slurm is asked to only if that was not enough.
constexpr std::chrono::seconds kKillDelay(3);
constexpr std::chrono::milliseconds kPollPeriod(5);

// srun takes 0 for "no opinion"; this is what makes it exit with 0.
constexpr int kForcedSuccess = 256;

// Slurm, or the plugin that failed, has told the user why.
constexpr char kLaunchFailure[] = "failed to launch its tasks";

absl::string_view Variable(const char* name) { return absl::NullSafeStringView(std::getenv(name)); }

bool IsHeterogeneous(const MpiStepInfo& step) { return step.het_job_task_offset != NO_VAL; }

uint32_t JobId(const MpiStepInfo& step) {
  return step.het_job_id != 0 && step.het_job_id != NO_VAL ? step.het_job_id : step.step_id.job_id;
}

bool SiteBindsCpus() {
  return xstrstr(slurm_conf.task_plugin, "affinity") != nullptr ||
         xstrstr(slurm_conf.task_plugin, "cgroup") != nullptr;
}

// The nodes of the whole allocation. Only salloc and sbatch put them in the environment.
std::vector<pmi::NodeSlots> JobSlots(const MpiStepInfo& step) {
  const auto slots_of = [](absl::string_view nodes) {
    return pmi::AllocationSlots(nodes, Variable("SLURM_JOB_CPUS_PER_NODE"), pmi::CpusPerTask());
  };
  std::vector<pmi::NodeSlots> slots = slots_of(Variable("SLURM_JOB_NODELIST"));
  // A job that srun makes for itself has the step's nodes, so slurmctld is seldom asked.
  if (slots.empty()) slots = slots_of(step.step_layout->node_list);
  resource_allocation_response_msg_t* job = nullptr;
  if (!slots.empty() || LookUpAllocation(&job, step.step_id.job_id) != SLURM_SUCCESS) return slots;
  std::vector<std::string> cpus;
  for (uint32_t i = 0; i < job->num_cpu_groups; ++i) {
    cpus.push_back(absl::StrCat(job->cpus_per_node[i], "(x", job->cpu_count_reps[i], ")"));
  }
  slots = pmi::AllocationSlots(absl::NullSafeStringView(job->node_list), absl::StrJoin(cpus, ","),
                               pmi::CpusPerTask());
  slurm_free_resource_allocation_response_msg(job);
  return slots;
}

// In the form of SLURM_WORKING_CLUSTER, which srun has taken out of its environment.
std::string OtherCluster() {
  const slurmdb_cluster_rec_t* cluster = working_cluster_rec;
  if (cluster == nullptr || cluster->name == nullptr || cluster->control_host == nullptr) return "";
  std::string host = cluster->control_host;
  if (absl::StrContains(host, ':')) host = absl::StrCat("[", host, "]");
  return absl::StrCat(cluster->name, ":", host, ":", cluster->control_port, ":",
                      cluster->rpc_version);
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
  job.slots = JobSlots(step);
  RETURN_IF_ERROR(pmi::ReadPolicy(std::getenv, job.policy));
  return job;
}

}  // namespace

struct SrunComponent {
  class Step* step;
  slurm_step_id_t id;
  int first_rank;
  int ranks;
  std::optional<SrunLaunch> launch;  // Until srun has done with it.
};

// The leader of one step, and its components. Thread-safe.
class Step {
 public:
  absl::Status Start(const StepType& type, const MpiStepInfo& info) {
    ASSIGN_OR_RETURN(const pmi::PmiSettings settings,
                     pmi::LoadPmiSettings(ConfigurationPath(kSettingsFileName), LogLevel::kError));
    pmi::LeaderOptions options = {.link_timeout_seconds = settings.link_timeout_seconds};
    ASSIGN_OR_RETURN(options.job, DescribeStep(info, settings.policy));
    const SrunOptions srun = ReadSrunOptions();
    if (srun.keeps_running) options.job.policy.end_on_early_exit = false;
    has_terminal_ = srun.has_terminal;
    is_shell_ = srun.is_interactive_shell && !IsHeterogeneous(info);
    if (is_shell_) {
      std::erase_if(options.job.nodes, [](const auto& node) { return node.ranks.front() != 0; });
      for (pmi::NodeLayout& node : options.job.nodes) node.ranks.resize(1);
    }
    if (const uint16_t* ports = slurm_get_srun_port_range()) options.ports = {ports[0], ports[1]};
    options.report = [](const std::string& line, bool is_error) {
      Log(is_error ? LogLevel::kError : LogLevel::kInfo, line);
    };
    options.on_failure = [this] { OnFailure(); };
    options.launch_failure = [this](int rank) { return HasEnded(rank) ? kLaunchFailure : ""; };
    options.spawn = SpawnWithSrun({.mpi = type.name,
                                   .job_id = JobId(info),
                                   .cpus_per_task = pmi::CpusPerTask(),
                                   .oversubscribe = options.job.policy.oversubscribe,
                                   .site_binds_cpus = SiteBindsCpus(),
                                   .cluster = OtherCluster(),
                                   .srun = srun});
    // Whoever asks for pmi2 by name gets PMI_FD, as under Slurm's plugin.
    pmi::LeaderExtras extras = {.lone = is_shell_ || srun.has_default_mpi || type.is_pmix(),
                                .torch = settings.torch};
    extras.other_steps = [job = JobId(info)] { return ListSteps(job); };
    RETURN_IF_ERROR(pmi::ReadExtras(std::getenv, extras));
    std::string failure;
    leader_ = pmi::JobLeader::Start(std::move(options), extras, &failure);
    return leader_ != nullptr ? absl::OkStatus() : absl::InternalError(failure);
  }

  const std::string& invitation() const { return leader_->invitation(); }
  bool is_shell() const { return is_shell_; }

  SrunComponent& Add(const MpiStepInfo& info) {
    const MutexLock lock(mutex_);
    const int first_rank = IsHeterogeneous(info) ? static_cast<int>(info.het_job_task_offset) : 0;
    const SrunLaunch launch(info);
    ++running_;
    return components_.emplace_back(this, info.step_id, first_rank, launch.tasks(), launch);
  }

  // Whether it was the last.
  bool Remove(SrunComponent& component) {
    const MutexLock lock(mutex_);
    component.launch.reset();
    on_removal_.notify_all();
    return --running_ == 0;
  }

  int Finish() {
    const pmi::JobLeader::Outcome outcome = leader_->Finish();
    if (closer_.joinable()) closer_.join();
    if (outcome.failure_status && !is_shell_) {
      return *outcome.failure_status == 0 ? kForcedSuccess : *outcome.failure_status;
    }
    // Left to itself, srun exits with 0 after a launch that failed.
    return std::max(outcome.spawned_status, outcome.absent_nodes.empty() ? 0 : 1);
  }

 private:
  bool HasEnded(int rank) {
    const MutexLock lock(mutex_);
    for (const SrunComponent& component : components_) {
      const int task = rank - component.first_rank;
      if (task < 0 || task >= component.ranks) continue;
      return !component.launch || component.launch->HasEnded(task);
    }
    return false;
  }

  // Before the agents are told to signal their tasks.
  void OnFailure() {
    if (closer_.joinable() || has_terminal_) return;
    const MutexLock lock(mutex_);
    for (SrunComponent& component : components_) {
      if (component.launch) component.launch->Hold();
    }
    closer_ = StartBackgroundThread([this] {
      for (const slurm_step_id_t& id : WaitForEnd(std::chrono::steady_clock::now() + kKillDelay)) {
        SignalStep(id, SIGKILL);
      }
      WaitForEnd(std::chrono::steady_clock::time_point::max());
    });
  }

  // Returns the components that still have tasks at the deadline.
  std::vector<slurm_step_id_t> WaitForEnd(std::chrono::steady_clock::time_point deadline) {
    const MutexLock lock(mutex_);
    std::vector<slurm_step_id_t> with_tasks;
    while (running_ > 0 && std::chrono::steady_clock::now() < deadline) {
      for (SrunComponent& component : components_) {
        if (component.launch) component.launch->ReleaseIfDrained();
      }
      on_removal_.wait_for(mutex_, kPollPeriod);
    }
    for (const SrunComponent& component : components_) {
      if (component.launch && !component.launch->all_have_ended())
        with_tasks.push_back(component.id);
    }
    return with_tasks;
  }

  Mutex mutex_;
  std::condition_variable_any on_removal_;
  std::deque<SrunComponent> components_ ABSL_GUARDED_BY(mutex_);
  int running_ ABSL_GUARDED_BY(mutex_) = 0;

  bool has_terminal_ = false;  // What the user types to outlives a failure.
  bool is_shell_ = false;      // And then gives the exit status too.
  std::thread closer_;
  std::unique_ptr<pmi::JobLeader> leader_;
};

namespace {

Mutex shared_mutex;
Step* shared_step ABSL_GUARDED_BY(shared_mutex) = nullptr;  // The heterogeneous one.

// Stands for a step that has no leader.
SrunComponent unserved;

}  // namespace

absl::StatusOr<SrunComponent*> StartComponent(const StepType& type, const MpiStepInfo& info,
                                              char*** env) {
  // Slurm starts no MPI plugin for the shell of salloc.
  if (info.step_id.step_id == SLURM_INTERACTIVE_STEP) return &unserved;
  const MutexLock lock(shared_mutex);
  Step* step = IsHeterogeneous(info) ? shared_step : nullptr;
  if (step == nullptr) {
    auto fresh = std::make_unique<Step>();
    RETURN_IF_ERROR(fresh->Start(type, info));
    step = fresh.release();
    if (IsHeterogeneous(info)) shared_step = step;
  }
  SetEnv(env, kInvitationVariable, step->invitation());
  if (step->is_shell()) SetEnv(env, kShellVariable, "1");
  if (const uint16_t* ports = slurm_get_srun_port_range()) {
    SetEnv(env, kSrunPortsVariable, absl::StrCat(ports[0], "-", ports[1]));
  }
  return &step->Add(info);
}

int FinishComponent(SrunComponent& component) {
  Step* step = component.step;
  if (step == nullptr) return 0;
  {
    const MutexLock lock(shared_mutex);
    if (!step->Remove(component)) return 0;
    if (step == shared_step) shared_step = nullptr;
  }
  return std::unique_ptr<Step>(step)->Finish();
}

}  // namespace wireup::slurm
