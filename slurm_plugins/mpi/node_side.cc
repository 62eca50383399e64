#include "slurm_plugins/mpi/node_side.h"

#include <atomic>
#include <csignal>

#include "common/file.h"
#include "common/log.h"
#include "common/multi_prog.h"
#include "common/net/address.h"
#include "common/ranges.h"
#include "common/status.h"
#include "pmi2/launch/mpi_libraries.h"
#include "slurm_plugins/mpi/mpi_conf.h"
#include "slurm_plugins/mpi/settings.h"
#include "slurm_plugins/mpi/srun_side.h"
#include "slurm_plugins/mpi/status_socket.h"
#include "slurm_plugins/mpi/stock_plugin.h"
#include "slurm_plugins/support/node_contact.h"
#include "slurm_plugins/support/plugin.h"
#include "wireup/node_agent.h"

// Only slurmstepd has it.
extern "C" [[gnu::weak]] int task_g_add_pid(pid_t pid);

namespace wireup::slurm {
namespace {

bool IsHeterogeneous(const stepd_step_rec_t& step) { return step.het_job_offset != NO_VAL; }

// The name comes from the user's srun, and root must not be sent just anywhere. So it must be that
// of a node: one in slurm.conf, or a dynamic one that slurmctld knows.
std::string AddressOfNode(const std::string& node) {
  slurm_addr_t address = {};
  if (slurm_conf_get_addr(node.c_str(), &address, 0) == SLURM_SUCCESS)
    return net::AddressText(address);
  return AskForContact(node).value_or(NodeContact()).address;
}

pmi::VariableLookup VariablesOf(char** env) {
  return [env](const char* name) { return getenvp(env, name); };
}

// A site that limits srun's ports has opened its firewalls for those. Only srun knows the range.
pmi::PortRange NodePorts(const pmi::PmiSettings& settings, const std::string& srun_ports) {
  const auto ranges = ParseRanges(srun_ports, 1024, UINT16_MAX);
  if (settings.node_ports.last != 0 || !ranges || ranges->empty()) return settings.node_ports;
  return {static_cast<uint16_t>(ranges->front().first),
          static_cast<uint16_t>(ranges->front().last)};
}

// Slurm runs these after our hook, and each can change the task's files or PATH.
bool MayChangeTheTasksView(const stepd_step_rec_t& step) {
  const bool has_spank_option = step.options != nullptr && list_count(step.options) > 0;
  return step.container != nullptr || has_spank_option || step.task_prolog != nullptr ||
         slurm_conf.task_prolog != nullptr;
}

// Which program each rank of the whole job runs. Empty if there is only one.
std::vector<int> ProgramOfEachRank(const stepd_step_rec_t& step) {
  std::vector<int> programs;
  if (IsHeterogeneous(step) && step.het_job_tid_offsets != nullptr) {
    programs.assign(step.het_job_tid_offsets, step.het_job_tid_offsets + step.het_job_ntasks);
  }
  if ((step.flags & LAUNCH_MULTI_PROG) == 0 || step.argc < 2) return programs;
  if (programs.empty()) programs.resize(step.ntasks);
  const auto listed = ProgramsOfTasks(absl::NullSafeStringView(step.argv[1]), programs.size());
  for (size_t rank = 0; listed.ok() && rank < programs.size(); ++rank) {
    if ((*listed)[rank] != kNoProgram) programs[rank] = (*listed)[rank];
  }
  return programs;
}

pmi::PmixOptions PmixFor(const StepType& type, const stepd_step_rec_t& step,
                         const std::vector<int>& programs) {
  pmi::PmixOptions pmix = {.host_program = absl::StrCat(OwnFolder(), "/", pmi::kPmixHostName),
                           .user = step.uid,
                           .group = step.gid,
                           .program_of_rank = programs,
                           .adopt_host = [](pid_t pid) { task_g_add_pid(pid); }};
  if (type.is_pmix()) {
    // Slurm's own name, which enroot expects. Components on one node must not share a folder.
    const slurm_step_id_t& id = step.step_id;
    pmix.server_directory =
        absl::StrCat(NodeConfiguration()->spooldir, "/pmix.", id.job_id, ".", id.step_id);
    if (id.step_het_comp != NO_VAL && id.step_het_comp != 0)
      absl::StrAppend(&pmix.server_directory, "+", id.step_het_comp);
  }
  return pmix;
}

// Slurm may lose track of a script's children if the script ends before them, so its tracker
// signals them all. The step counts as starting until some time after its tasks have.
void Terminate(const stepd_step_rec_t& step) {
  const bool are_forked = step.cont_id != 0 && step.task[step.node_tasks - 1]->pid > 0;
  if (are_forked && step.state <= SLURMSTEPD_STEP_RUNNING) {
    proctrack_g_signal(step.cont_id, SIGTERM);
  }
}

pmi::NodeExtras ExtrasFor(const stepd_step_rec_t& step) {
  pmi::NodeExtras extras = {.user = step.uid,
                            .launcher_finds_programs = MayChangeTheTasksView(step)};
  extras.log_cause = [id = step.step_id](const std::string& cause) {
    LogInfo("step ", id.job_id, ".", id.step_id, ": ", cause);
  };
  if ((step.flags & LAUNCH_PTY) != 0 && step.task[0]->gtid == 0) {
    extras.terminal_task = 0;
  } else {
    extras.terminate = [&step] { Terminate(step); };
  }
  return extras;
}

std::vector<pmi::TaskPlace> PlaceTasks(const stepd_step_rec_t& step,
                                       const std::vector<int>& programs) {
  const uint32_t first_rank = IsHeterogeneous(step) ? step.het_job_task_offset : 0;
  std::vector<pmi::TaskPlace> tasks(step.node_tasks);
  for (size_t task = 0; task < tasks.size(); ++task) {
    const uint32_t rank = first_rank + step.task[task]->gtid;
    tasks[task] = {static_cast<int>(rank), rank < programs.size() ? programs[rank] : 0};
  }
  return tasks;
}

class AgentNode final : public NodeSide {
 public:
  static absl::StatusOr<std::unique_ptr<NodeSide>> Start(const StepType& type,
                                                         const stepd_step_rec_t& step,
                                                         std::string invitation,
                                                         const std::string& srun_ports,
                                                         bool is_shell) {
    // An error would reach the user from every node.
    ASSIGN_OR_RETURN(const pmi::PmiSettings settings,
                     pmi::LoadPmiSettings(ConfigurationPath(kSettingsFileName), LogLevel::kInfo));
    const std::vector<int> programs = ProgramOfEachRank(step);
    pmi::NodeOptions options = {.invitation = std::move(invitation),
                                .name = step.node_name,
                                .tasks = PlaceTasks(step, programs),
                                .leader_address = net::AddressText(step.msg->orig_addr),
                                .ports = NodePorts(settings, srun_ports),
                                .link_timeout_seconds = settings.link_timeout_seconds,
                                .store_bytes = settings.store_bytes};
    if (is_shell) options.tasks.resize(1);
    if (const std::optional<std::string> ports = GetEnv(step.env, "SLURM_STEP_RESV_PORTS")) {
      options.attributes["mpi_reserved_ports"] = *ports;
    }
    options.resolve = AddressOfNode;
    // Slurm's threads write these two under no lock.
    options.wait_status = [&step](int task) {
      const int status = std::atomic_ref(step.task[task]->estatus).load();
      return status < 0 ? std::nullopt : std::optional(status);
    };
    options.signalled = [&step](int task) {
      return std::atomic_ref(step.task[task]->killed_by_cmd).load();
    };
    options.suspended = acct_gather_suspend_test;
    pmi::NodeExtras extras = ExtrasFor(step);
    ASSIGN_OR_RETURN(const bool wants_pmix,
                     pmi::ReadSwitch(VariablesOf(step.env), pmi::kPmixVariable, true));
    if (type.is_pmix() || (wants_pmix && settings.serve_pmix))
      extras.pmix = PmixFor(type, step, programs);
    std::string failure;
    auto agent = pmi::NodeAgent::Start(std::move(options), std::move(extras), &failure);
    if (agent == nullptr) return absl::InternalError(failure);
    return std::make_unique<AgentNode>(step, is_shell, std::move(agent));
  }

  AgentNode(const stepd_step_rec_t& step, bool is_shell, std::unique_ptr<pmi::NodeAgent> agent)
      : step_(step),
        is_shell_(is_shell),
        agent_(std::move(agent)),
        status_(StatusSocket::Open(
            StatusSocketPath(NodeConfiguration()->spooldir, step.step_id.job_id,
                             step.step_id.step_id, step.step_id.step_het_comp),
            step.uid, [this](const std::string& inquiry) { agent_->Inquire(inquiry); })) {
    if (!status_.ok()) LogInfo("wireupctl status will not work: ", status_.status().message());
  }

  absl::Status EnterTask(const MpiTaskInfo& task, char*** env) override {
    if (is_shell_ && task.gtaskid != 0) return absl::OkStatus();
    pmi::TaskSetup setup = agent_->EnterTask(task.ltaskid, GetEnv(*env, "PATH").value_or(""));
    if (!setup.error.empty()) _exit(127);  // The agent reports it, once for the job.
    RETURN_IF_ERROR(pmi::SteerMpiLibraries(VariablesOf(*env), OwnFolder(),
                                           /*is_slurm_task=*/true, setup));
    for (const std::string& name : setup.removed_variables) UnsetEnv(*env, name.c_str());
    for (const auto& [name, value] : setup.environment) SetEnv(env, name, value);
    if (!setup.program.empty()) {
      setup.arguments[0] = setup.program;  // Slurm executes argv[0].
      ReplaceCommand(*step_.task[task.ltaskid], setup.arguments);
    }
    return absl::OkStatus();
  }

 private:
  static void ReplaceCommand(stepd_step_task_info_t& task, const std::vector<std::string>& words) {
    task.argc = words.size();
    task.argv = static_cast<char**>(xcalloc(words.size() + 1, sizeof(char*)));
    for (size_t i = 0; i < words.size(); ++i) task.argv[i] = xstrdup(words[i].c_str());
  }

  const stepd_step_rec_t& step_;
  const bool is_shell_;
  const std::unique_ptr<pmi::NodeAgent> agent_;
  const absl::StatusOr<std::unique_ptr<StatusSocket>> status_;
};

// If the step failed to launch instead, Slurm would tell its user only "Unspecified error".
class FailedNode final : public NodeSide {
 public:
  FailedNode(const stepd_step_rec_t& step, const absl::Status& cause)
      : step_id_(step.step_id), cause_(WithContext(cause, step.node_name)) {
    LogInfo(cause_.message());
  }

  // Ranks on other nodes would wait for ours, and Slurm's own srun would let them.
  ~FailedNode() override { SignalStep(step_id_, SIGKILL); }

  absl::Status EnterTask(const MpiTaskInfo& task, char*** /*env*/) override {
    if (task.ltaskid == 0) LogError(cause_.message());
    _exit(1);
  }

 private:
  const slurm_step_id_t step_id_;
  const absl::Status cause_;
};

}  // namespace

std::unique_ptr<NodeSide> NodeSide::Start(const StepType& type, const stepd_step_rec_t& step,
                                          char*** env) {
  const std::optional<std::string> invitation = GetEnv(*env, kInvitationVariable);
  const std::string srun_ports = GetEnv(*env, kSrunPortsVariable).value_or("");
  const bool is_shell = GetEnv(*env, kShellVariable).has_value();
  for (const char* name : {kInvitationVariable, kSrunPortsVariable, kShellVariable})
    UnsetEnv(*env, name);
  if (is_shell && step.task[0]->gtid != 0) return nullptr;
  if (type.is_pmix()) {
    for (const auto& [name, value] : TaskVariables(ReadMpiConf(ConfigurationPath("mpi.conf"))))
      SetEnv(env, name, value);
  }
  absl::StatusOr<std::unique_ptr<NodeSide>> side =
      invitation ? AgentNode::Start(type, step, *invitation, srun_ports, is_shell)
                 : StartStockPlugin(type, step, env);
  if (side.ok()) return *std::move(side);
  return std::make_unique<FailedNode>(step, side.status());
}

}  // namespace wireup::slurm
