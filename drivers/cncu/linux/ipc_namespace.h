// Making and emptying IPC namespaces. Both move the calling thread, so use a scratch thread.

#ifndef WIREUP_DRIVERS_CNCU_LINUX_IPC_NAMESPACE_H_
#define WIREUP_DRIVERS_CNCU_LINUX_IPC_NAMESPACE_H_

#include <cstdint>

#include "absl/status/status.h"

namespace wireup::cncu {

// Enters a new IPC namespace that has the limits (kernel.shmmax and the like) of the present one.
absl::Status EnterNewIpcNamespace();

struct SystemVCounts {
  uint64_t segments = 0;
  uint64_t semaphore_sets = 0;
  uint64_t queues = 0;
  uint64_t bytes = 0;  // Of the segments, in memory or swap.
};

// Enters the IPC namespace `namespace_fd` and removes its System V objects. The kernel would do so
// with the namespace, but later, and without counting.
absl::Status RemoveSystemVObjects(int namespace_fd, SystemVCounts& counts);

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_LINUX_IPC_NAMESPACE_H_
