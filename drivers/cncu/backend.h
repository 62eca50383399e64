// How the CNCU driver contains a job on this machine. A backend keeps nothing in memory. The driver
// calls Create and End under the job's lock, and only for a job that it has recorded.

#ifndef WIREUP_DRIVERS_CNCU_BACKEND_H_
#define WIREUP_DRIVERS_CNCU_BACKEND_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/unique_fd.h"
#include "drivers/cncu/state.pb.h"
#include "drivers/container_driver.h"

namespace wireup::cncu {

struct Ending {
  // For the log, such as "2 files, 0 processes". Empty if there was nothing to end.
  std::string reclaimed;

  // Why End must be called again. Empty once the container is gone.
  std::string waiting_for;
};

// What a backend must also do if it gives each job its own files and IPC objects.
class Isolation {
 public:
  virtual ~Isolation() = default;

  // Whether `process` has the job's view of the files.
  virtual bool IsInside(const JobRecord& job, pid_t process) = 0;

  // As ContainerDriver's methods of these names.
  virtual absl::Status PrepareJob(const JobRecord& job, const JobUser& user,
                                  const std::string& work_dir) = 0;
  virtual absl::StatusOr<MovedOutputs> PrepareStep(const JobRecord& job,
                                                   const StepFiles& files) = 0;
  virtual absl::StatusOr<MovedOutputs> KeepOpenOutputs(const JobRecord& job,
                                                       const OpenOutputs& outputs) = 0;
  virtual absl::Status EnterFiles(const JobRecord& job) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // AlreadyExists if the job has a container. After another failure, End removes what was made.
  virtual absl::Status Create(const JobRecord& job) = 0;

  virtual absl::StatusOr<Ending> End(const JobRecord& job) = 0;

  // As ContainerDriver's methods of these names.
  virtual absl::Status Join(const JobRecord& job, const JoinRequest& request) = 0;
  virtual absl::Status Attach(const JobRecord& job, uint64_t process_container) = 0;
  virtual absl::StatusOr<UniqueFd> OpenNamespace(const JobRecord& job) = 0;

  // The job ended during a Join or Attach: undoes what that may have made. Takes no lock.
  virtual void UndoLateEntry(const JobRecord& job) = 0;

  // Null unless the backend keeps jobs apart. The node's Prolog and Epilog then stay outside.
  virtual Isolation* isolation() = 0;
};

// Cray's reservations: the kernel notes what a job's processes create, and removes it at the end.
// It keeps files in `directory`. Null in a build without the vendor's job.h.
std::unique_ptr<Backend> NewVendorBackend(const std::string& directory);

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_BACKEND_H_
