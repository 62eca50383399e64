// What a switch driver is told about Slurm and its steps, in plain types.

#ifndef WIREUP_DRIVERS_SWITCH_TYPES_H_
#define WIREUP_DRIVERS_SWITCH_TYPES_H_

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/ranges.h"
#include "common/settings.h"

namespace wireup {

using Environment = std::map<std::string, std::string>;

// The Slurm daemon that a driver runs in.
struct SwitchHost {
  Settings settings;                    // wireup.conf.
  std::string configuration_directory;  // That of slurm.conf.
  std::string state_directory;          // StateSaveLocation, in slurmctld.
  std::string spool_directory;          // SlurmdSpoolDir, on a node.
  std::string node_name;                // NodeName, on a node.
  std::string launch_parameters;        // LaunchParameters.
  std::vector<uint16_t> slurm_ports;    // Where slurmctld, slurmd and slurmdbd listen.
  bool trace = false;                   // DebugFlags has Switch.

  // The numeric IPv4 or IPv6 address of a NodeName. May wait for the resolver.
  std::function<absl::StatusOr<std::string>(const std::string& node_name)> node_address;

  // In slurmctld: those of `nodes` that answer that they do not run this step. Waits for them, so
  // it is for a driver's own thread.
  std::function<std::vector<std::string>(uint32_t job_id, uint32_t step_id,
                                         const std::vector<std::string>& nodes)>
      nodes_without_step;

  // The NodeHostname of a NodeName.
  std::function<std::string(const std::string& node_name)> node_hostname;

  // On a node: has slurmctld show a line in the job's output, or at its salloc.
  std::function<void(uint32_t job_id, std::string text)> notify_job;

  // On a node: has slurmctld give it no more jobs.
  std::function<void(const std::string& cause)> drain_node;
};

// Where a step's tasks run.
struct TaskLayout {
  std::vector<std::string> nodes;               // NodeNames, in Slurm's order.
  std::vector<std::vector<uint32_t>> task_ids;  // For each of `nodes`.
};

// A step, or one component of a heterogeneous step, that slurmctld is creating.
struct StepRequest {
  uint32_t job_id = 0;
  uint32_t step_id = 0;
  uint32_t leader_job_id = 0;  // The first component of a heterogeneous job, else `job_id`.
  uid_t uid = 0;
  std::string network;  // The step's --network, else the job's, else empty.
  TaskLayout layout;

  // If the step may have other components: every node that they could use. Else empty.
  std::vector<std::string> heterogeneous_nodes;

  // The NodeAddr, by NodeName, of each cloud or dynamic node above. It may be a name or a number.
  std::map<std::string, std::string> dynamic_addresses;
};

// A step that slurmstepd is starting. Only the ids of job, step and user, the memory limit and
// `job_nodes` are signed by slurmctld. The rest comes from srun.
struct NodeStep {
  uint32_t job_id = 0;
  uint32_t step_id = 0;
  uint32_t leader_job_id = 0;
  uid_t uid = 0;
  gid_t gid = 0;
  pid_t manager_pid = 0;      // slurmstepd's.
  uint64_t container_id = 0;  // From process tracking.
  bool allocated = true;  // False with `srun --no-allocate`, which only root and SlurmUser may use.

  TaskLayout layout;        // Of this component, with task ids from 0.
  size_t node_index = 0;    // This node's place in `layout`.
  uint32_t task_count = 0;  // Of this component. A launcher may start fewer.
  std::vector<std::string> job_nodes;

  uint32_t cpus = 0;  // On this node.
  uint32_t cpus_per_task = 0;
  uint64_t memory_megabytes = 0;  // On this node; 0 if there is no limit.
  bool has_gpu = false;
  Environment environment;

  // With --multi-prog, the text of its configuration file. Else empty.
  std::string multi_prog;

  // All components together. `layout.nodes` is empty unless the step is heterogeneous.
  struct Heterogeneous {
    TaskLayout layout;
    std::vector<uint32_t> component_of_task;
    uint32_t component = 0;    // This one.
    uint32_t task_offset = 0;  // The id, in the whole step, of this component's task 0.
  } heterogeneous;

  std::vector<std::string> command;  // The tasks' program and arguments.
  std::string launcher_address;      // Where its srun listens, in numbers.
};

enum class SuspendEvent : uint8_t { kBeforeSuspend, kAfterSuspend, kBeforeResume, kAfterResume };

}  // namespace wireup

#endif  // WIREUP_DRIVERS_SWITCH_TYPES_H_
