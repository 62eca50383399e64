#ifndef WIREUP_DRIVERS_CNCU_LINUX_SCRATCH_THREAD_H_
#define WIREUP_DRIVERS_CNCU_LINUX_SCRATCH_THREAD_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace wireup::cncu {

// Runs `body` on a new thread that may change its mount and IPC namespaces, root and umask without
// touching those of the process, and waits for it. Far cheaper than forking a daemon, and safe.
absl::Status OnScratchThread(absl::FunctionRef<absl::Status()> body);

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_LINUX_SCRATCH_THREAD_H_
