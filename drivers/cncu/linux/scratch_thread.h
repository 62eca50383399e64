#ifndef WIREUP_DRIVERS_CNCU_LINUX_SCRATCH_THREAD_H_
#define WIREUP_DRIVERS_CNCU_LINUX_SCRATCH_THREAD_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "drivers/container_driver.h"

namespace wireup::cncu {

// Runs `body` on a new thread that may change its mount and IPC namespaces, root and umask without
// touching those of the process, and waits for it. Far cheaper than forking a daemon, and safe.
absl::Status OnScratchThread(absl::FunctionRef<absl::Status()> body);

// The same with the rights and the umask of `user`, in the mount namespace `mount_fd` unless that
// is -1.
absl::Status AsUser(const JobUser& user, int mount_fd, absl::FunctionRef<absl::Status()> body);

// The groups of `uid` in the user database, the primary one first.
std::vector<gid_t> GroupsOf(uid_t uid);

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_LINUX_SCRATCH_THREAD_H_
