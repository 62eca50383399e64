// What a container driver does: it keeps one container for each job on a node.
//
// slurmd and each slurmstepd have an instance of their own, so what they share is on disk. Every
// method is idempotent, and safe while other threads and processes call any method. Hold, Release
// and Delete are enough for a container's whole life.

#ifndef WIREUP_DRIVERS_CONTAINER_DRIVER_H_
#define WIREUP_DRIVERS_CONTAINER_DRIVER_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/unique_fd.h"

namespace wireup {

// The scheduler's process containers, as a process that joins a job sees them.
class ProcessTracker {
 public:
  virtual ~ProcessTracker() = default;

  // Makes a process container for the calling process, and returns its id.
  virtual absl::StatusOr<uint64_t> Create(uid_t uid) = 0;
  virtual absl::Status AddSelf(uint64_t process_container) = 0;
  virtual void Destroy(uint64_t process_container) = 0;
};

// Who asks to join. The node's scripts get the same call as the job's own processes.
enum class Joiner : uint8_t {
  kJob,
  kNodeScript,        // The node's Epilog or the like.
  kPrologUnlessHeld,  // The Prolog runs before a job is held; later this is a process of the job.
};

struct JoinRequest {
  uint32_t job_id = 0;  // 0 is a script outside any job.
  uid_t uid = 0;
  Joiner joiner = Joiner::kJob;

  // Null if the scheduler cannot make a process container here.
  ProcessTracker* tracker = nullptr;
};

// Whose rights a job's files are opened with.
struct JobUser {
  uid_t uid = 0;
  std::vector<gid_t> groups;  // The primary one first. If empty, the user database has them.
  mode_t umask = 022;
};

// What the scheduler is about to open for a step on this node. The user chose these absolute paths.
struct StepFiles {
  JobUser user;
  std::string work_dir;
  std::set<std::string> inputs;
  std::set<std::string> outputs;
  bool makes_folders = false;  // Whether the scheduler makes an output's missing folders.
};

// What a process of the scheduler's has opened for a step, and has not yet written to.
struct OpenOutputs {
  pid_t process = 0;
  uid_t uid = 0;
  std::set<std::string> paths;
  bool append = false;  // Otherwise the node's files lose what they held.
};

// Outputs that cannot be at the same path on the node: the job's path of each, and the node's.
using MovedOutputs = std::map<std::string, std::string>;

class ContainerDriver {
 public:
  struct Context {
    std::string state_directory;  // This node's own, and there after a reboot.
    std::string settings_path;    // wireup.conf, which need not exist.
    std::string node_name;        // For %n in the settings.

    // The scheduler's own files and directories, such as its configuration and its plugins. They
    // must stay visible in a container.
    std::vector<std::string> scheduler_paths;
  };

  virtual ~ContainerDriver() = default;

  // The first call, and the only one that may not overlap others. Touches nothing.
  virtual void Open(Context context) = 0;

  // As the node's daemon starts: ends the containers of jobs that are not `running`, and without
  // `recover` those of all jobs. A failure for one job does not hold up the others.
  virtual absl::Status Restore(bool recover, const std::set<uint32_t>& running) = 0;

  // Called every few seconds by the node's daemon, from one thread: finishes what Delete could
  // not, and ends the containers of jobs that are over. `is_over` may be slow, and is seldom asked
  // about a job that has its holder and is among those `with_steps`.
  virtual void Sweep(const std::set<uint32_t>& with_steps,
                     absl::FunctionRef<bool(uint32_t job_id)> is_over) = 0;

  // Before the node's Prolog: creates the container, if the Prolog belongs in it.
  virtual absl::Status Create(uint32_t job_id, uid_t uid) = 0;

  // Ends the container, unless it is held.
  virtual absl::Status Delete(uint32_t job_id) = 0;

  // Creates the container if need be, and keeps it until Release or this process's death, or until
  // Sweep finds the job over.
  virtual absl::Status Hold(uint32_t job_id, uid_t uid) = 0;

  // After Hold, for a later component of a heterogeneous job, which is the only one on its node.
  // `leader_id` too then names its container in the methods below.
  virtual absl::Status SetLeader(uint32_t job_id, uint32_t leader_id) = 0;

  // Ends this process's hold. The container stays until Delete, or until Sweep finds the job over.
  virtual void Release(uint32_t job_id) = 0;

  // Whether the job is known here and has not ended. Takes no lock.
  virtual bool Has(uint32_t job_id) = 0;

  // Puts the calling process, a forked child with one thread, into the container. Its working
  // directory may become "/". Takes no lock and logs nothing.
  virtual absl::Status Join(const JoinRequest& request) = 0;

  // Puts a step's process container into the job's container.
  virtual absl::Status Attach(uint32_t job_id, uint64_t process_container) = 0;

  // The namespace that a login to the job enters with setns(). Not valid() if there is none.
  virtual absl::StatusOr<UniqueFd> OpenNamespace(uint32_t job_id) = 0;

  // The rest is for a driver that gives a job its own view of the file system; any other returns
  // OK. The calling thread must have the node's view.

  // Once, after Hold and the node's Prolog: makes the directory that the job starts in the node's.
  // That is /tmp if `user` cannot enter `work_dir`.
  virtual absl::Status PrepareJob(uint32_t job_id, const JobUser& user,
                                  const std::string& work_dir) = 0;

  // Makes each output, in the job's view, the node's file. Gives the job the node's working
  // directory and inputs, where it has none of its own.
  virtual absl::StatusOr<MovedOutputs> PrepareStep(uint32_t job_id, const StepFiles& files) = 0;

  // The same for outputs that are open already. Does nothing unless their process is in a job of
  // their user's.
  virtual absl::StatusOr<MovedOutputs> KeepOpenOutputs(const OpenOutputs& outputs) = 0;

  // Gives the calling thread of a step's manager, and what it starts later, the job's view. That
  // does not make it a process of the job. Its working directory may become "/".
  virtual absl::Status EnterFiles(uint32_t job_id) = 0;
};

}  // namespace wireup

#endif  // WIREUP_DRIVERS_CONTAINER_DRIVER_H_
