#ifndef WIREUP_JOB_LEADER_H_
#define WIREUP_JOB_LEADER_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "wireup/job.h"

namespace wireup::pmi {

// How to run the launcher of a spawned job. It is another process, which makes a JobLeader and
// NodeAgents as for any job; they learn what to run from the job that spawned them.
struct LauncherCommand {
  std::string path;
  std::vector<std::string> arguments;    // From argv[0] on.
  std::vector<std::string> environment;  // "NAME=value".
};

// The callbacks run on the leader's thread. They must not call the leader, and should be quick.
struct LeaderOptions {
  JobSpec job;

  // The job's one node runs in this process: see TakeLocalLink. No port is opened.
  bool local = false;
  PortRange ports;
  int link_timeout_seconds = 60;

  // A line for the user, with no control characters: a warning, the trace, or why the job failed.
  // By default it goes to standard error.
  std::function<void(const std::string& line, bool is_error)> report;

  // The job has failed. The agents kill the tasks that they can; the launcher sees to the rest.
  std::function<void()> on_failure;

  // If the launcher has given up on the task of this rank, why: "failed to launch". Otherwise
  // empty. It is asked a few times a second, and only about nodes whose agents have made no
  // contact or do not answer NodeAgent::Inquire.
  std::function<std::string(int rank)> launch_failure;

  // The launcher for a job of `ranks` ranks, the first of which runs `program`. Its standard input
  // names the node of each rank, one to a line. Without this, spawns fail.
  std::function<LauncherCommand(int ranks, const std::string& program)> spawn;
};

// Another job in the same allocation, to which this one's programs may connect.
struct OtherStep {
  std::string name;  // Its JobSpec::id, unless it was spawned.
  std::string launcher_host;
  // Passes the bytes to NodeAgent::Inquire on one of its nodes or more. False if none took them.
  std::function<bool(const std::string& inquiry)> deliver;
};

// What only some launchers need. The tag changes with the layout, as that of NodeExtras does.
struct [[gnu::abi_tag("v2")]] LeaderExtras {
  // Whether Finish reports a table of where the job's start-up time went.
  bool timing = false;

  // If the job has one task, that is a place to run programs in, such as a shell or a notebook.
  // They find PMI through PMI_PORT, so any of its descendants can, and an abort ends only the one
  // that calls it.
  bool lone = false;

  // Whether the tasks get PyTorch's variables, and one that fails ends the job.
  bool torch = false;
  // For MASTER_PORT. If it is 0, the node of rank 0 reserves one.
  uint16_t meeting_port = 0;

  // Lists the running ones, whose ids have no "-". It is called when a name, port or job is not
  // found, on a thread of its own, and may block.
  std::function<std::vector<OtherStep>()> other_steps;

  // Whether the job outlives a rank or a node. PMIx clients are told of the loss, and their fences
  // that carry no data finish without it. This turns JobPolicy::end_on_early_exit off.
  bool fault_tolerant = false;
};

// The part of a PMI job that lives in the launcher, on a thread of its own. Fences do not pass
// through it. It holds a few connections however large the job, or one for each node if the trace,
// the timing or group barriers are on.
class JobLeader {
 public:
  struct Outcome {
    // The status that the launcher should exit with if the job failed; an abort can ask for 0.
    std::optional<int> failure_status;
    // The highest exit status of the jobs that this one spawned.
    int spawned_status = 0;
    // Nodes whose agents never made contact.
    std::vector<std::string> absent_nodes;
  };

  // Null on failure, with the cause in `error`.
  static std::unique_ptr<JobLeader> Start(LeaderOptions options, std::string* error);
  static std::unique_ptr<JobLeader> Start(LeaderOptions options, const LeaderExtras& extras,
                                          std::string* error);

  // Whether this process was started as a LauncherCommand.
  static bool InSpawnedLauncher();

  virtual ~JobLeader() = default;

  // One line of text, to be given to each NodeAgent and kept from other users.
  virtual const std::string& invitation() const = 0;

  // For NodeOptions::leader_link, if the job is local. The caller owns the descriptor.
  virtual int TakeLocalLink() = 0;

  // Ends the job and all that it spawned, without a message. Thread-safe.
  virtual void Cancel(int exit_status) = 0;

  // Call it once, when all tasks have exited. It waits for the jobs that they spawned.
  virtual Outcome Finish() = 0;
};

}  // namespace wireup::pmi

#endif  // WIREUP_JOB_LEADER_H_
