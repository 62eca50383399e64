#include <unistd.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/file.h"
#include "common/hostlist.h"
#include "common/status.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/container/srun_node.h"

namespace wireup::slurm {
namespace {

std::string DynamicNodesFile() { return absl::StrCat(conf->spooldir, "/cncu.dynamic"); }

std::string ShortName(absl::string_view host) {
  return std::string(host.substr(0, host.find('.')));
}

// slurmctld knows every node. To ask it for one that may not exist would put an error in its log.
absl::StatusOr<NodeLocation> AskController(const std::string& name) {
  node_info_msg_t* reply = nullptr;
  if (slurm_load_node(/*update_time=*/0, &reply, SHOW_ALL) != SLURM_SUCCESS) {
    return absl::UnavailableError("slurmctld does not answer");
  }
  const std::unique_ptr<node_info_msg_t, void (*)(node_info_msg_t*)> nodes(
      reply, slurm_free_node_info_msg);
  for (const node_info_t& node : std::span(nodes->node_array, nodes->record_count)) {
    if (node.name == nullptr || node.node_addr == nullptr ||
        (name != node.name && name != ShortName(absl::NullSafeStringView(node.node_hostname)))) {
      continue;
    }
    NodeLocation found = {node.name};
    slurm_set_addr(&found.address, node.port != 0 ? node.port : conf->port, node.node_addr);
    return found;
  }
  return absl::NotFoundError(name + " is no node");
}

// The launch itself has only an address of that host's, and need not have that of its node.
absl::StatusOr<std::string> HostOfSrun(const stepd_step_rec_t& step) {
  absl::StatusOr<std::string> host = absl::NotFoundError("slurmctld knows no such step");
  if ((step.flags & LAUNCH_NO_ALLOC) != 0) return host;
  job_step_info_response_msg_t* reply = nullptr;
  if (LoadSteps(slurm_get_job_steps, step.step_id.job_id, &reply, step.step_id.step_id) !=
      SLURM_SUCCESS) {
    return errno == ESLURM_INVALID_JOB_ID ? host
                                          : absl::UnavailableError("slurmctld does not answer");
  }
  for (const job_step_info_t& info : std::span(reply->job_steps, reply->job_step_count)) {
    if (info.srun_host != nullptr) host = info.srun_host;
  }
  slurm_free_job_step_info_response_msg(reply);
  return host;
}

// Among those in slurm.conf and the step's own job.
std::optional<std::string> NodeWithHostName(const std::string& host, const stepd_step_rec_t& step) {
  if (ShortName(host) == ShortName(absl::NullSafeStringView(conf->hostname)))
    return conf->node_name;
  for (const std::string& name : {host, ShortName(host)}) {
    if (std::string node = TakeText(slurm_conf_get_nodename(name.c_str())); !node.empty())
      return node;
  }
  for (std::string& node : ExpandHostlist(JobNodesOf(step)).value_or(std::vector<std::string>())) {
    if (ShortName(node) == ShortName(host)) return node;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<NodeLocation> FindNode(const std::string& name) {
  NodeLocation node = {name};
  if (slurm_conf_get_addr(name.c_str(), &node.address, 0) == SLURM_SUCCESS) return node;
  return AskController(name);
}

absl::StatusOr<NodeLocation> FindSrunsNode(const stepd_step_rec_t& step) {
  // srun has this from the task that started it, and passes it on even with --export=NONE.
  std::optional<std::string> name = GetEnv(step.env, "SLURMD_NODENAME");
  if (!name) {
    ASSIGN_OR_RETURN(const std::string host, HostOfSrun(step));
    name = NodeWithHostName(host, step);
    if (!name && access(DynamicNodesFile().c_str(), F_OK) == 0)
      return AskController(ShortName(host));
    if (!name) return absl::NotFoundError(host + " is no node");
  }
  return *name == conf->node_name ? NodeLocation{*name} : FindNode(*name);
}

absl::Status NoteWhetherNodesAreDynamic() {
  const bool are_dynamic = slurm_conf.max_node_cnt != 0 && slurm_conf.max_node_cnt != NO_VAL;
  return are_dynamic ? ReplaceFile(DynamicNodesFile(), "") : RemoveFile(DynamicNodesFile());
}

}  // namespace wireup::slurm
