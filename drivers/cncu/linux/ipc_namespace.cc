#include "drivers/cncu/linux/ipc_namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <unistd.h>

#include <string>
#include <utility>
#include <vector>

#include "common/file.h"
#include "common/log.h"
#include "common/status.h"

namespace wireup::cncu {
namespace {

// Each IPC namespace has its own, and starts with the kernel's defaults.
constexpr const char* kLimits[] = {
    "/proc/sys/kernel/shmmax",
    "/proc/sys/kernel/shmall",
    "/proc/sys/kernel/shmmni",
    "/proc/sys/kernel/shm_rmid_forced",
    "/proc/sys/kernel/sem",
    "/proc/sys/kernel/msgmax",
    "/proc/sys/kernel/msgmnb",
    "/proc/sys/kernel/msgmni",
    "/proc/sys/fs/mqueue/queues_max",
    "/proc/sys/fs/mqueue/msg_max",
    "/proc/sys/fs/mqueue/msg_default",
    "/proc/sys/fs/mqueue/msgsize_max",
    "/proc/sys/fs/mqueue/msgsize_default",
};
constexpr size_t kMaxLimitBytes = 256;

void SetLimit(const char* path, const std::string& value) {
  if (ReadFile(path, kMaxLimitBytes).value_or("") == value) return;
  const UniqueFd fd(open(path, O_WRONLY | O_CLOEXEC));
  const absl::Status status = fd.valid() ? WriteAll(fd.get(), value) : ErrnoError("open");
  if (!status.ok()) LogWarning("cannot give a job the node's ", path, ": ", status.message());
}

// The caller must declare this for semctl().
union SemaphoreArgument {
  semid_ds* set;
  seminfo* info;
};

// In each of these, *_INFO gives the highest index in use, and *_STAT the id at an index.

void RemoveSegments(SystemVCounts& counts) {
  shm_info info = {};
  const int last = shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&info));
  counts.bytes += (info.shm_rss + info.shm_swp) * sysconf(_SC_PAGESIZE);
  for (int index = 0; index <= last; ++index) {
    shmid_ds segment = {};
    const int id = shmctl(index, SHM_STAT, &segment);
    if (id >= 0 && shmctl(id, IPC_RMID, nullptr) == 0) ++counts.segments;
  }
}

void RemoveSemaphoreSets(SystemVCounts& counts) {
  seminfo info = {};
  const int last = semctl(0, 0, SEM_INFO, SemaphoreArgument{.info = &info});
  for (int index = 0; index <= last; ++index) {
    semid_ds set = {};
    const int id = semctl(index, 0, SEM_STAT, SemaphoreArgument{.set = &set});
    if (id >= 0 && semctl(id, 0, IPC_RMID) == 0) ++counts.semaphore_sets;
  }
}

void RemoveQueues(SystemVCounts& counts) {
  // The kernel writes a msginfo, which is smaller.
  msqid_ds queue = {};
  const int last = msgctl(0, MSG_INFO, &queue);
  for (int index = 0; index <= last; ++index) {
    const int id = msgctl(index, MSG_STAT, &queue);
    if (id >= 0 && msgctl(id, IPC_RMID, nullptr) == 0) ++counts.queues;
  }
}

}  // namespace

absl::Status EnterNewIpcNamespace() {
  std::vector<std::pair<const char*, std::string>> limits;
  for (const char* path : kLimits) {
    if (auto value = ReadFile(path, kMaxLimitBytes); value.ok()) limits.emplace_back(path, *value);
  }
  if (unshare(CLONE_NEWIPC) != 0) return ErrnoError("cannot make an IPC namespace");
  for (const auto& [path, value] : limits) SetLimit(path, value);
  return absl::OkStatus();
}

absl::Status RemoveSystemVObjects(int namespace_fd, SystemVCounts& counts) {
  if (setns(namespace_fd, CLONE_NEWIPC) != 0) return ErrnoError("cannot enter the IPC namespace");
  RemoveSegments(counts);
  RemoveSemaphoreSets(counts);
  RemoveQueues(counts);
  return absl::OkStatus();
}

}  // namespace wireup::cncu
