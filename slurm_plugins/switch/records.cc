#include <cstdlib>

#include "common/file.h"
#include "common/hostlist.h"
#include "common/log.h"
#include "common/net/address.h"
#include "common/status.h"
#include "slurm_plugins/support/plugin.h"
#include "slurm_plugins/switch/layout.h"
// Slurm's headers come last.
#include "slurm_plugins/switch/records.h"

namespace wireup::slurm {
namespace {

std::string Text(const char* text) { return text == nullptr ? "" : text; }

bool IsSet(uint32_t id) { return id != 0 && id != NO_VAL; }

absl::StatusOr<std::string> NodeAddress(const std::string& node_name) {
  slurm_addr_t address = {};
  if (running_in_slurmctld()) {
    // slurm_conf_get_addr would keep slurmctld's configuration locked while the resolver works.
    std::string host = TakeText(slurm_conf_get_address(node_name.c_str()));
    if (!host.empty()) slurm_set_addr(&address, slurm_conf.slurmd_port, host.data());
  } else {
    slurm_conf_get_addr(node_name.c_str(), &address, 0);
  }
  if (std::string text = net::AddressText(address); !text.empty()) return text;
  return absl::NotFoundError(absl::StrCat("cannot find the address of node ", node_name));
}

std::string NodeHostname(const std::string& node_name) {
  return TakeText(slurm_conf_get_hostname(node_name.c_str()));
}

// slurmd does not pass this setting on to slurmstepd, which must read it for itself.
uint32_t AccountingPort() {
  if (!running_in_slurmstepd()) return slurm_conf.accounting_storage_port;
  constexpr uint32_t kDefaultPort = 6819;
  const char* path = std::getenv("SLURM_CONF");
  const auto lines =
      ReadKeyValueFile(path != nullptr ? path : ConfigurationPath("slurm.conf"), {.lenient = true});
  if (!lines.ok()) return 0;
  if (const KeyValue* port = FindKey(*lines, "AccountingStoragePort")) {
    return port->AsUnsigned(0, UINT16_MAX).value_or(0);
  }
  const KeyValue* type = FindKey(*lines, "AccountingStorageType");
  return type != nullptr && type->value.ends_with("slurmdbd") ? kDefaultPort : 0;
}

void AddDynamicAddresses(const std::vector<std::string>& nodes, StepRequest& request) {
  for (std::string name : nodes) {
    const node_record_t* node = find_node_record(name.data());
    if (node != nullptr &&
        (IS_NODE_CLOUD(node) || IS_NODE_DYNAMIC_FUTURE(node) || IS_NODE_DYNAMIC_NORM(node))) {
      request.dynamic_addresses[name] = Text(node->comm_name);
    }
  }
}

std::vector<std::string> NodesWithoutStep(uint32_t job_id, uint32_t step_id,
                                          const std::vector<std::string>& nodes) {
  std::vector<std::string> without;
  if (nodes.empty()) return without;
  slurm_step_id_t step = StepId(job_id, step_id);
  slurm_msg_t message;
  slurm_msg_t_init(&message);
  slurm_msg_set_r_uid(&message, SLURM_AUTH_UID_ANY);
  message.msg_type = REQUEST_JOB_STEP_PIDS;
  message.data = &step;
  auto* replies = slurm_send_recv_msgs(RangedHostlist(nodes).c_str(), &message, 0);
  if (replies == nullptr) return without;
  const auto collect = [](void* item, void* names) {
    const auto& reply = *static_cast<ret_data_info_t*>(item);
    if (reply.type == RESPONSE_SLURM_RC &&
        static_cast<const return_code_msg_t*>(reply.data)->return_code == ESLURM_INVALID_JOB_ID) {
      static_cast<std::vector<std::string>*>(names)->push_back(Text(reply.node_name));
    }
    return 0;
  };
  list_for_each(replies, collect, &without);
  list_destroy(replies);
  return without;
}

// Every node that a component of `step` could use, or none if it cannot have components.
absl::StatusOr<std::vector<std::string>> HeterogeneousNodes(const step_record_t& step) {
  const job_record_t& job = *step.job_ptr;
  std::string list;
  const job_record_t* leader = IsSet(job.het_job_id) ? find_job_record(job.het_job_id) : nullptr;
  if (leader != nullptr && leader->het_job_list != nullptr) {
    const auto append = [](void* component, void* text) {
      absl::StrAppend(static_cast<std::string*>(text),
                      Text(static_cast<job_record_t*>(component)->nodes), ",");
      return 0;
    };
    list_for_each(leader->het_job_list, append, &list);
  } else if (step.step_id.step_het_comp != NO_VAL) {
    list = Text(job.nodes);
  }
  ASSIGN_OR_RETURN(std::vector<std::string> nodes, ExpandHostlist(list));
  UniqHosts(nodes);
  return nodes;
}

absl::StatusOr<NodeStep::Heterogeneous> DescribeComponents(const stepd_step_rec_t& step) {
  NodeStep::Heterogeneous whole;
  // One component launched alone has an offset, but no list.
  if (step.het_job_offset == NO_VAL || step.het_job_node_list == nullptr) return whole;
  ASSIGN_OR_RETURN(whole.layout, DescribeLayout(step.het_job_node_list, step.het_job_nnodes,
                                                step.het_job_task_cnts, step.het_job_tids));
  if (step.het_job_tid_offsets != nullptr) {
    // srun may lie about the count, so it is checked against the table's real size.
    if (xsize(step.het_job_tid_offsets) / sizeof(uint32_t) < step.het_job_ntasks) {
      return absl::InvalidArgumentError("the step's table of components is too short");
    }
    whole.component_of_task.assign(step.het_job_tid_offsets,
                                   step.het_job_tid_offsets + step.het_job_ntasks);
  }
  whole.component = step.het_job_offset;
  whole.task_offset = step.het_job_task_offset == NO_VAL ? 0 : step.het_job_task_offset;
  return whole;
}

Environment DescribeEnvironment(char** entries) {
  Environment environment;
  for (; entries != nullptr && *entries != nullptr; ++entries) {
    const absl::string_view entry = *entries;
    if (const size_t equals = entry.find('='); equals != absl::string_view::npos) {
      environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
    }
  }
  return environment;
}

}  // namespace

void DrainNode(absl::string_view cause) {
  std::string reason = absl::StrCat(PluginType(), ": ", EscapeControlCharacters(cause));
  update_node_msg_t update;
  slurm_init_update_node_msg(&update);
  update.node_names = NodeConfiguration()->node_name;
  update.node_state = NODE_STATE_DRAIN;
  update.reason = reason.data();
  if (slurm_update_node(&update) != SLURM_SUCCESS) LogError("cannot drain the node");
}

SwitchHost DescribeHost() {
  const std::string path = ConfigurationPath(kSettingsFileName);
  SwitchHost host;
  host.configuration_directory = ParentDirectory(path);
  host.state_directory = Text(slurm_conf.state_save_location);
  host.launch_parameters = Text(slurm_conf.launch_params);
  host.trace = (slurm_conf.debug_flags & DEBUG_FLAG_SWITCH) != 0;
  host.node_address = NodeAddress;
  host.node_hostname = NodeHostname;
  host.notify_job = NotifyJob;
  host.drain_node = DrainNode;
  host.nodes_without_step = NodesWithoutStep;

  const auto add_port = [&host](uint32_t port) {
    if (port != 0 && port <= UINT16_MAX) host.slurm_ports.push_back(port);
  };
  for (uint32_t i = 0; i < std::max<uint32_t>(slurm_conf.slurmctld_port_count, 1); ++i) {
    add_port(slurm_conf.slurmctld_port + i);
  }
  add_port(slurm_conf.slurmd_port);
  add_port(AccountingPort());
  if (const slurmd_conf_t* node = NodeConfiguration(); node != nullptr) {
    host.spool_directory = Text(node->spooldir);
    host.node_name = Text(node->node_name);
    if (node->port != slurm_conf.slurmd_port) add_port(node->port);
  }
  host.settings = Settings::LoadTolerantly(path, {.node_name = host.node_name});
  return host;
}

absl::StatusOr<StepRequest> DescribeRequest(const slurm_step_layout_t& layout,
                                            const step_record_t& step) {
  const job_record_t& job = *step.job_ptr;
  StepRequest request = {.job_id = job.job_id,
                         .step_id = step.step_id.step_id,
                         .leader_job_id = IsSet(job.het_job_id) ? job.het_job_id : job.job_id,
                         .uid = job.user_id,
                         .network = Text(step.network)};
  // The steps that mpirun makes do not carry their job's option.
  if (request.network.empty()) request.network = Text(job.network);
  ASSIGN_OR_RETURN(request.layout,
                   DescribeLayout(layout.node_list, layout.node_cnt, layout.tasks, layout.tids));
  ASSIGN_OR_RETURN(request.heterogeneous_nodes, HeterogeneousNodes(step));
  AddDynamicAddresses(request.layout.nodes, request);
  AddDynamicAddresses(request.heterogeneous_nodes, request);
  return request;
}

absl::StatusOr<NodeStep> DescribeStep(const stepd_step_rec_t& step) {
  if (step.msg == nullptr) return absl::InternalError("the step has no launch request");
  const launch_tasks_request_msg_t& launch = *step.msg;
  std::string gpu = "gpu";
  const uint64_t gpus = gres_step_count(step.step_gres_list, gpu.data());
  NodeStep result = {
      .job_id = step.step_id.job_id,
      .step_id = step.step_id.step_id,
      .leader_job_id = IsSet(step.het_job_id) ? step.het_job_id : step.step_id.job_id,
      .uid = step.uid,
      .gid = step.gid,
      .manager_pid = step.jmgr_pid,
      .container_id = step.cont_id,
      .allocated = (step.flags & LAUNCH_NO_ALLOC) == 0,
      .node_index = step.nodeid,
      .task_count = step.ntasks,
      .cpus = step.cpus,
      .cpus_per_task = step.cpus_per_task,
      .memory_megabytes = step.step_mem,
      .has_gpu = gpus != 0 && gpus != NO_VAL64,
      .environment = DescribeEnvironment(step.env)};
  ASSIGN_OR_RETURN(result.layout, DescribeLayout(launch.complete_nodelist, launch.nnodes,
                                                 launch.tasks_to_launch, launch.global_task_ids));
  if (result.node_index >= result.layout.nodes.size()) {
    return absl::InvalidArgumentError("this node is not one of the step's");
  }
  ASSIGN_OR_RETURN(result.job_nodes, ExpandHostlist(JobNodesOf(step)));
  ASSIGN_OR_RETURN(result.heterogeneous, DescribeComponents(step));
  result.launcher_address = net::AddressText(launch.orig_addr);
  if ((step.flags & LAUNCH_MULTI_PROG) != 0 && step.argc > 1) {
    result.multi_prog = Text(step.argv[1]);
  }
  for (uint32_t i = 0; i < step.argc; ++i) result.command.push_back(Text(step.argv[i]));
  return result;
}

}  // namespace wireup::slurm
