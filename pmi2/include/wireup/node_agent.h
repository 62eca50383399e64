#ifndef WIREUP_NODE_AGENT_H_
#define WIREUP_NODE_AGENT_H_

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "wireup/job.h"

namespace wireup::pmi {

// The callbacks run on the agent's thread. They must not call the agent, and should be quick.
struct NodeOptions {
  std::string invitation;  // From JobLeader. It is checked, not trusted.
  std::string name;        // As in JobSpec.
  std::vector<TaskPlace> tasks;
  // Further answers to PMI2_Info_GetJobAttr, of at most 1,024 bytes each.
  std::map<std::string, std::string> attributes;

  // Either the leader's numeric address, or the descriptor from JobLeader::TakeLocalLink, which
  // the agent then owns.
  std::string leader_address;
  int leader_link = -1;

  // Where other nodes of the job connect to this one.
  PortRange ports;
  // A peer that answers nothing for this long is lost.
  int link_timeout_seconds = 60;
  size_t store_bytes = size_t{1} << 30;

  // The numeric address of another node of the job, or "" if there is none. It is called for
  // four nodes at most, before Start returns. By default the name is looked up as a host name.
  std::function<std::string(const std::string& node)> resolve;

  // What waitpid gave for a task, if the launcher has reaped it. The agent asks only when it was
  // too late to look for itself, and never reaps a task.
  std::function<std::optional<int>(int task)> wait_status;

  // Whether the launcher signalled the task with the rest of its job. Its end then leaves the
  // other ranks to end in their own time.
  std::function<bool(int task)> signalled;

  // Whether the job is suspended, so that no rank counts as late.
  std::function<bool()> suspended;

  // Why the job failed, when the leader cannot be told. By default it goes to standard error.
  std::function<void(const std::string& line)> report;
};

struct PmixOptions {
  // The path of wireup-pmix. If it is empty, the tasks get no PMIx server.
  std::string host_program;
  // The job's. The program runs as this user, and nobody else can connect to it.
  uid_t user = 0;
  gid_t group = 0;

  // The job gets a folder of its own in this one, as the tasks see it. It is trusted.
  std::string temporary_directory = "/tmp";
  // If set, this folder is made for the user and removed with the agent. libpmix 4 shares its store
  // there.
  std::string server_directory;
  // The appnum of every rank of the job. Empty if there is one program, and in a spawned job.
  std::vector<int> program_of_rank;
  // Makes the host's memory count as the job's. It is called once, after the tasks have started.
  std::function<void(pid_t)> adopt_host;
};

// What only some launchers need. The tag changes with the layout, so that a program that was built
// for another fails to load.
struct [[gnu::abi_tag("v2")]] NodeExtras {
  PmixOptions pmix;

  // Who may dial the PMI_PORT of a lone job, if not this process's user.
  std::optional<uid_t> user;

  // Gets why the job is ended, for the node's log. A node whose tasks have all gone by then gets
  // only what it has seen: a rank that ended before finalize. It is called once at most.
  std::function<void(const std::string& cause)> log_cause;

  // Sends SIGTERM to the tasks and to all that they have started, when the job is ended. Without it
  // the agent signals the tasks alone.
  std::function<void()> terminate;

  // A task that may be the user's shell, or -1. When the job ends it gets SIGTERM and loses its
  // connections, but is not killed.
  int terminal_task = -1;

  // Whether the launcher may yet find a spawned program that EnterTask cannot see, as in a
  // container. TaskSetup::program is then the name as it was given.
  bool launcher_finds_programs = false;
};

// What a task needs before it executes its program.
struct TaskSetup {
  std::vector<std::string> removed_variables;  // They would mislead an MPI library.
  std::vector<std::pair<std::string, std::string>> environment;  // To be set after that.

  // In a spawned job, the program and its arguments; otherwise empty.
  std::string program;
  std::vector<std::string> arguments;  // From argv[0] on.

  // If not empty, the task cannot run and must exit.
  std::string error;

  // Whether PMI_process_mapping names every rank. That of a large cyclic layout does not.
  bool mapping_is_whole = false;
};

// Serves PMI-1, PMI-2 and PMIx to the tasks of one job on one node, on a thread of its own that
// sleeps while they are quiet. Tasks are numbered as in NodeOptions::tasks. Destroy it when they
// have all exited.
class NodeAgent {
 public:
  // Joins the job, and returns while its link to the other nodes is still being made. Null on
  // failure, with the cause in `error`.
  static std::unique_ptr<NodeAgent> Start(NodeOptions options, std::string* error);
  static std::unique_ptr<NodeAgent> Start(NodeOptions options, NodeExtras extras,
                                          std::string* error);

  virtual ~NodeAgent() = default;

  // Call it in the task's process, a child of the agent's, between fork and exec, as the task's
  // user. It lets the task's PMI descriptor survive the exec, as none of the agent's others does,
  // and lets the agent watch and kill the process. In a spawned job it also changes directory, and
  // looks for the program in `search_path`, which is the task's PATH.
  virtual TaskSetup EnterTask(int task, const std::string& search_path) const = 0;

  // Has the job tell somebody where it stands. `inquiry` comes from `wireupctl status`, and the
  // caller has checked that it is the job's user's or root's. Thread-safe.
  virtual void Inquire(const std::string& inquiry) = 0;
};

}  // namespace wireup::pmi

#endif  // WIREUP_NODE_AGENT_H_
