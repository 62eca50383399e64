// Building a job's view of the file system, and keeping it alive. Thread-safe.

#ifndef WIREUP_DRIVERS_CNCU_LINUX_MOUNTS_H_
#define WIREUP_DRIVERS_CNCU_LINUX_MOUNTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/unique_fd.h"
#include "drivers/cncu/state.pb.h"

namespace wireup::cncu {

// A file that exists only inside this job's mount namespace.
std::string JobMarker(uint32_t job_id);

// Fails unless `backing` is a directory in which no user can swap what root has made.
absl::Status CheckBacking(const std::string& backing);

// Makes the job's storage on disk and both its namespaces, laid out as layout.h says, and returns
// the mount namespace. Those of `visible_paths` that a private directory would hide are mounted
// into it. The node's later mounts reach the job; the job's never reach the node.
absl::StatusOr<UniqueFd> MakeNamespaces(const JobRecord& job,
                                        const std::vector<std::string>& visible_paths);

absl::Status EnterMountNamespace(int mount_fd);

// Runs `body` on a scratch thread in that namespace.
absl::Status InMountNamespace(int mount_fd, absl::FunctionRef<absl::Status()> body);

// A name for an open file, which works only on the calling thread.
std::string PathOf(int fd);

// Makes an empty file that only root can read, unless there is one.
absl::Status MakeFile(const std::string& path);

// A pin is a file with a mount namespace mounted on it, which then outlives all its processes.
absl::Status Pin(int namespace_fd, const std::string& pin);
absl::Status Unpin(const std::string& pin);

// The namespace mounted at `path`. Not valid() if none is, as after a reboot.
absl::StatusOr<UniqueFd> OpenPinned(const std::string& path);

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_LINUX_MOUNTS_H_
