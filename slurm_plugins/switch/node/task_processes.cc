#include "slurm_plugins/switch/node/task_processes.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <exception>

#include "common/file.h"
#include "common/log.h"
#include "common/status.h"

namespace wireup::slurm {
namespace {

// slurmstepd forks with the user's effective id, and root's as the real one.
class ScopedRoot {
 public:
  ScopedRoot() : previous_(geteuid()), changed_(previous_ != 0 && seteuid(0) == 0) {}
  ScopedRoot(const ScopedRoot&) = delete;
  ScopedRoot& operator=(const ScopedRoot&) = delete;
  ~ScopedRoot() {
    // To go on would run the user's code as root.
    if (changed_ && seteuid(previous_) != 0) _exit(1);
  }

 private:
  uid_t previous_;
  bool changed_;
};

struct Confinement {
  SwitchStep* step = nullptr;
  const char* log_name = LogName();
  bool prepared = false;
  absl::Status preparation;
  bool may_unshare_mounts = false;
  bool entered = false;  // In a child.
  int entry_error = 0;
};

// A child inherits that of the thread that forked it.
thread_local Confinement* confinement = nullptr;

void BeforeFork() {
  if (confinement == nullptr || std::exchange(confinement->prepared, true)) return;
  const ScopedRoot root;
  const char* outer = SetLogName(confinement->log_name);
  try {
    confinement->preparation = confinement->step->BeforeTasks();
  } catch (const std::exception& exception) {
    confinement->preparation = absl::InternalError(exception.what());
  }
  SetLogName(outer);
}

// /sys lists the interfaces of the namespace in which it was mounted. So the task gets a view of
// its own, in which two folders come from a fresh mount. If that fails, it keeps the node's view.
void ShowOwnInterfaces() {
  constexpr char kFresh[] = "/sys/class/net";
  if (unshare(CLONE_NEWNS) != 0 ||
      mount(nullptr, "/sys", nullptr, MS_REC | MS_SLAVE, nullptr) != 0 ||
      mount("sysfs", kFresh, "sysfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0) {
    return;
  }
  if (mount("/sys/class/net/devices/virtual/net", "/sys/devices/virtual/net", nullptr, MS_BIND,
            nullptr) != 0 ||
      mount("/sys/class/net/class/net", kFresh, nullptr, MS_BIND, nullptr) != 0) {
    umount2(kFresh, MNT_DETACH);
  }
}

void InChild() {
  if (confinement == nullptr || confinement->entered) return;
  const ScopedRoot root;
  confinement->entered = setns(confinement->step->NetworkNamespace(), CLONE_NEWNET) == 0;
  confinement->entry_error = errno;
  if (confinement->entered && confinement->may_unshare_mounts) ShowOwnInterfaces();
}

}  // namespace

absl::Status ConfineChildren(SwitchStep* step) {
  delete std::exchange(confinement, nullptr);
  if (step == nullptr || step->NetworkNamespace() < 0) return absl::OkStatus();
  static const int error = pthread_atfork(BeforeFork, nullptr, InChild);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot install fork handlers");
  // A copy of the mounts lacks those that pin a mount namespace, such as a job container's.
  const std::string mounts = ReadFile("/proc/self/mountinfo", 64 << 20).value_or(" mnt:[");
  confinement =
      new Confinement{.step = step, .may_unshare_mounts = mounts.find(" mnt:[") == mounts.npos};
  return absl::OkStatus();
}

absl::Status CheckConfined() {
  if (confinement == nullptr) return absl::OkStatus();
  RETURN_IF_ERROR(confinement->preparation);
  if (confinement->entered) return absl::OkStatus();
  errno = confinement->entry_error;
  return ErrnoError("the task cannot enter the job's network");
}

bool IsKillableGroup(pid_t group) { return group >= 2 && group != getpgrp(); }

}  // namespace wireup::slurm
