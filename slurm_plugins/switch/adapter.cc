// clang-format off
#include <sys/wait.h>

#include <csignal>
#include <memory>
#include <mutex>

#include "absl/strings/strip.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/registry.h"
#include "slurm_plugins/support/plugin.h"
#include "slurm_plugins/switch/controller_side.h"
#include "slurm_plugins/switch/task_processes.h"
#include "slurm_plugins/switch/adapter.h"
#include "slurm_plugins/switch/waiting_sruns.h"
// clang-format on

namespace wireup::slurm {
namespace {

struct Plugin {
  std::unique_ptr<SwitchDriver> driver;  // Set by init, before any other hook.
  ControllerSide controller;
  WaitingSruns waiting;
  std::mutex step_mutex;  // Suspend events come from a thread of their own.
  std::unique_ptr<SwitchStep> step;
};

// Never destroyed: Slurm's threads may call in while the process exits.
Plugin& ThePlugin() {
  static auto* const plugin = new Plugin;
  return *plugin;
}

absl::Status Initialize() {
  Plugin& plugin = ThePlugin();
  if (plugin.driver == nullptr) {
    ASSIGN_OR_RETURN(
        const Registration<SwitchDriver> registration,
        Registry<SwitchDriver>::Global().Find(absl::StripPrefix(PluginType(), "switch/")));
    plugin.driver = registration.create();
  }
  const bool selected = slurm_conf.switch_type != nullptr &&
                        absl::string_view(slurm_conf.switch_type) == PluginType();
  if (!selected) return absl::OkStatus();

  if (running_in_slurmd() && NodeConfiguration() != nullptr) {
    const absl::StatusOr<SwitchHost> host = DescribeHost();
    const bool clean = static_cast<bool>(NodeConfiguration()->cleanstart);
    const absl::Status status = host.ok() ? plugin.driver->StartNode(*host, clean) : host.status();
    if (!status.ok()) LogError(status.message());
  } else if (absl::string_view(program_invocation_short_name) == "srun") {
    // Were init to fail, Slurm would go on to the next plugin of this name.
    if (const absl::Status status = plugin.driver->CheckLauncher(); !status.ok()) {
      LogError(status.message());
      _exit(1);
    }
  }
  return absl::OkStatus();
}

std::string BytesOf(const JobInfo* info) {
  return info == nullptr || info->bytes.empty() ? ThePlugin().driver->EmptyJobInfo() : info->bytes;
}

absl::Status CheckProtocol(uint16_t version) {
  if (version >= SLURM_MIN_PROTOCOL_VERSION) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("protocol version ", version, " is too old"));
}

// The step's output is not connected yet, and Slurm itself would only say that it failed.
void TellSrun(const stepd_step_rec_t& step, absl::string_view reason) {
  const auto* srun = static_cast<const srun_info_t*>(list_peek(step.sruns));
  if (srun == nullptr) return;
  std::string text = absl::StrCat("error: ", PluginType(), " on ", step.node_name, ": ",
                                  EscapeControlCharacters(reason));
  srun_user_msg_t body = {.job_id = step.step_id.job_id, .msg = text.data()};
  slurm_msg_t message;
  slurm_msg_t_init(&message);
  slurm_msg_set_r_uid(&message, srun->uid);
  message.address = srun->resp_addr;
  message.protocol_version = srun->protocol_version;
  message.msg_type = SRUN_USER_MSG;
  message.data = &body;
  slurm_send_only_node_msg(&message);
}

// The srun of Slurm 22.05 exits with 0 after a failed launch, unless it hears of a failed task.
void FailTasks(stepd_step_rec_t& step) {
  for (uint32_t i = 0; i < step.node_tasks; ++i) {
    step.task[i]->estatus = W_EXITCODE(1, 0);
    step.task[i]->exited = true;
  }
}

absl::Status SetUpStep(stepd_step_rec_t& record, const std::string& job_info,
                       const StepExtras& extras) {
  Plugin& plugin = ThePlugin();
  ASSIGN_OR_RETURN(const SwitchHost host, DescribeHost());
  ASSIGN_OR_RETURN(const NodeStep description, DescribeStep(record, extras));
  const std::lock_guard lock(plugin.step_mutex);
  // Slurm calls job_postfini, and so Finish, after a failure too.
  ASSIGN_OR_RETURN(plugin.step, plugin.driver->StartStep(host, description, job_info));
  for (const auto& [name, value] : plugin.step->TaskEnvironment()) {
    SetEnv(&record.env, name, value);
  }
  return ConfineChildren(plugin.step.get());
}

// Slurm 22.05 would go on using the node, and 24.11 would not say why it stopped.
void DrainNode(const stepd_step_rec_t& step, absl::string_view cause) {
  std::string reason = absl::StrCat(PluginType(), ": ", EscapeControlCharacters(cause));
  update_node_msg_t update;
  slurm_init_update_node_msg(&update);
  update.node_names = step.node_name;
  update.node_state = NODE_STATE_DRAIN;
  update.reason = reason.data();
  if (slurm_update_node(&update) != SLURM_SUCCESS) LogError("cannot drain the node");
}

absl::Status FinishStep(const stepd_step_rec_t& record) {
  Plugin& plugin = ThePlugin();
  const std::lock_guard lock(plugin.step_mutex);
  const std::unique_ptr<SwitchStep> step = std::move(plugin.step);
  if (step == nullptr) return absl::OkStatus();
  for (const pid_t group : {record.jmgr_pid, record.pgid}) {
    if (IsKillableGroup(group)) kill(-group, SIGKILL);
  }
  absl::Status status = ConfineChildren(nullptr);
  status.Update(step->Finish());
  if (!status.ok()) {
    LogError(status.message());
    DrainNode(record, status.message());
  }
  return absl::OkStatus();
}

}  // namespace

int CopyJobInfo(const JobInfo* source, JobInfo** copy) {
  return EntryPoint([&] {
    *copy = source == nullptr ? new JobInfo : new JobInfo(*source);
    return absl::OkStatus();
  });
}

void FreeJobInfo(JobInfo* info) {
  if (info != nullptr) ThePlugin().controller.Forget(*info);
  delete info;
}

int PackJobInfo(const JobInfo* info, buf_t* buffer, uint16_t protocol_version) {
  return EntryPoint([&] {
    RETURN_IF_ERROR(CheckProtocol(protocol_version));
    // Saving a step again is the first sign that Slurm 24.11 gives of having kept it.
    if (info != nullptr) ThePlugin().controller.Kept(*info);
    std::string bytes = BytesOf(info);
    packmem_array(bytes.data(), bytes.size(), buffer);
    return absl::OkStatus();
  });
}

int UnpackJobInfo(JobInfo** info, buf_t* buffer, uint16_t protocol_version) {
  return EntryPoint([&] {
    *info = nullptr;
    RETURN_IF_ERROR(CheckProtocol(protocol_version));
    const absl::string_view rest(buffer->head + buffer->processed, remaining_buf(buffer));
    ASSIGN_OR_RETURN(const absl::string_view bytes, LeadingJobInfo(*ThePlugin().driver, rest));
    buffer->processed += bytes.size();
    *info = new JobInfo{.bytes = std::string(bytes)};
    ThePlugin().controller.Decoded(**info);
    return absl::OkStatus();
  });
}

int StartController(bool recover) {
  return EntryPoint([&] {
    ASSIGN_OR_RETURN(const SwitchHost host, DescribeHost());
    return ThePlugin().controller.Start(*ThePlugin().driver, host, recover);
  });
}

int ReconfigureController() {
  return EntryPoint([] {
    if (!running_in_slurmctld()) return absl::OkStatus();
    // An error here would end slurmctld over a mistyped setting.
    const absl::StatusOr<SwitchHost> host = DescribeHost();
    const absl::Status status =
        host.ok() ? ThePlugin().controller.Reconfigure(*host) : host.status();
    if (!status.ok()) LogError("the previous configuration stays: ", status.message());
    return absl::OkStatus();
  });
}

int SaveController() {
  return EntryPoint([] { return ThePlugin().controller.Save(); });
}

int AllocateStep(JobInfo* info, const slurm_step_layout_t* layout, const step_record_t* step) {
  bool busy = false;
  const int result = EntryPoint([&] {
    // `srun --no-allocate` has no record.
    if (info == nullptr || layout == nullptr || step == nullptr) return absl::OkStatus();
    if (!running_in_slurmctld()) {
      info->bytes = EncodeRefusal(
          "this job's steps are managed outside slurmctld (enable_stepmgr, --stepmgr), where "
          "the interconnect's books are not: submit it again without --resv-ports");
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const StepRequest request, DescribeRequest(*layout, *step));
    const absl::Status status = ThePlugin().controller.Allocate(request, *info);
    busy = !status.ok();
    if (busy) {
      LogInfo("a step of job ", request.job_id, " must wait: ", status.message());
      ThePlugin().waiting.Add(*step);
    }
    return absl::OkStatus();
  });
  errno = busy ? ESLURM_INTERCONNECT_BUSY : 0;
  return busy ? SLURM_ERROR : result;
}

int RecoverStep(const JobInfo* info) {
  return EntryPoint([&] {
    if (info != nullptr) ThePlugin().controller.Kept(*info);
    return absl::OkStatus();
  });
}

int StartStep(stepd_step_rec_t* step, const dynamic_plugin_data_t* job_info,
              const StepExtras& extras) {
  return EntryPoint([&] {
    const std::string bytes =
        BytesOf(job_info == nullptr ? nullptr : static_cast<const JobInfo*>(job_info->data));
    const std::optional<std::string> refusal = RefusalReason(bytes);
    absl::Status status =
        refusal ? absl::FailedPreconditionError("slurmctld refused the step: " + *refusal)
                : SetUpStep(*step, bytes, extras);
    if (status.ok()) return status;
    if (!refusal || step->nodeid == 0) TellSrun(*step, status.message());
    FailTasks(*step);
    // Tasks on the other nodes would wait for these for ever.
    if (!refusal && (step->nnodes > 1 || step->het_job_node_list != nullptr)) KillStep(*step);
    return status;
  });
}

int OnSuspendEvent(SuspendEvent event) {
  return EntryPoint([&] {
    Plugin& plugin = ThePlugin();
    const std::lock_guard lock(plugin.step_mutex);
    return plugin.step == nullptr ? absl::OkStatus() : plugin.step->OnSuspendEvent(event);
  });
}

extern "C" {

int init() { return EntryPoint(Initialize); }

int fini() {
  return EntryPoint([] {
    ThePlugin().controller.Stop();
    return absl::OkStatus();
  });
}

int switch_p_job_step_complete(JobInfo* info, char* /*nodes*/) {
  return EntryPoint([&] {
    // A step that must wait ends here too, with no bytes.
    if (info == nullptr || info->bytes.empty()) return absl::OkStatus();
    const absl::Status status = ThePlugin().controller.Release(*info);
    ThePlugin().waiting.WakeSome();
    return status;
  });
}

int switch_p_job_preinit(stepd_step_rec_t* /*step*/) { return SLURM_SUCCESS; }

int switch_p_job_attach(JobInfo* /*info*/, char*** /*env*/, uint32_t /*node*/, uint32_t /*task*/,
                        uint32_t /*nodes*/, uint32_t /*tasks*/, uint32_t /*rank*/) {
  return EntryPoint(CheckConfined);
}

int switch_p_job_postfini(stepd_step_rec_t* step) {
  return EntryPoint([&] { return FinishStep(*step); });
}

}  // extern "C"

}  // namespace wireup::slurm
