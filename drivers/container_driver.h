// What a container driver does: it keeps one container for each job on a node.
//
// slurmd and each slurmstepd have an instance of their own, so what they share is on disk. Every
// method is idempotent, and safe while other threads and processes call any method. Hold, Release
// and Delete are enough for a container's whole life. Create makes it earlier, before the Prolog.

#ifndef WIREUP_DRIVERS_CONTAINER_DRIVER_H_
#define WIREUP_DRIVERS_CONTAINER_DRIVER_H_

#include <sys/types.h>

#include <cstdint>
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

// The files that the scheduler has chosen for a step on this node.
struct StepFiles {
  std::string work_dir;
  std::vector<std::string> outputs;  // The regular files that it has opened for writing.
};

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
  // not, and ends the containers of jobs that are over, soonest if their holder has gone. `is_over`
  // may be slow, and is seldom asked.
  virtual void Sweep(absl::FunctionRef<bool(uint32_t job_id)> is_over) = 0;

  virtual absl::Status Create(uint32_t job_id, uid_t uid) = 0;

  // Ends the container, unless it is held.
  virtual absl::Status Delete(uint32_t job_id) = 0;

  // Creates the container if need be, and keeps it until Release or this process's death, or until
  // Sweep finds the job over.
  virtual absl::Status Hold(uint32_t job_id, uid_t uid) = 0;

  // Ends this process's hold. The container stays until Delete, or until Sweep finds the job over.
  virtual void Release(uint32_t job_id) = 0;

  // Puts the calling process, a forked child with one thread, into the container. Its working
  // directory may become "/". Takes no lock and logs nothing.
  virtual absl::Status Join(const JoinRequest& request) = 0;

  // Puts a step's process container into the job's container.
  virtual absl::Status Attach(uint32_t job_id, uint64_t process_container) = 0;

  // The namespace that a login to the job enters with setns(). Not valid() if there is none.
  virtual absl::StatusOr<UniqueFd> OpenNamespace(uint32_t job_id) = 0;

  // The rest is for a driver that gives a job its own view of the file system.

  // Called once, after Hold and the node's Prolog, with the directory that the job starts in.
  virtual absl::Status PrepareFiles(uint32_t /*job_id*/, const std::string& /*work_dir*/) {
    return absl::OkStatus();
  }

  // Gives the calling thread of a step's manager, and what it starts later, the job's view of the
  // files. That does not make it a process of the job. Its working directory may become "/".
  virtual absl::Status EnterFiles(uint32_t /*job_id*/) { return absl::OkStatus(); }

  // Called in a step's first task on this node, after Join. An error is a warning for the user.
  virtual absl::Status NoteStepFiles(uint32_t /*job_id*/, const StepFiles& /*files*/) {
    return absl::OkStatus();
  }
};

}  // namespace wireup

#endif  // WIREUP_DRIVERS_CONTAINER_DRIVER_H_
