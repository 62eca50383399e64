#include "drivers/cncu/linux/processes.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/file.h"
#include "common/pidfd.h"
#include "common/proc.h"
#include "common/status.h"

namespace wireup::cncu {
namespace {

constexpr size_t kMaxMountTableBytes = size_t{256} << 20;
constexpr size_t kMaxStatusBytes = size_t{1} << 20;

// Such as "ipc:[4026532401]". Empty for a thread that has exited. Reading the link is several
// times cheaper than stat(), which makes an inode for the namespace.
std::string NamespaceAt(const std::string& link) { return ReadLink(link); }

std::string NamespaceName(const char* type, int fd) {
  struct stat info = {};
  return fstat(fd, &info) == 0 ? absl::StrCat(type, ":[", info.st_ino, "]") : "none";
}

absl::StatusOr<pid_t> NewestPid() {
  ASSIGN_OR_RETURN(const std::string load, ReadFile("/proc/loadavg", 256));
  pid_t pid = 0;
  if (absl::SimpleAtoi(load.substr(load.rfind(' ') + 1), &pid)) return pid;
  return absl::DataLossError("/proc/loadavg does not end with a process id");
}

// One pass over every process of the node, which kills those of the job.
class ProcessScan {
 public:
  ProcessScan(int mount_fd, int ipc_fd)
      : mount_(NamespaceName("mnt", mount_fd)), ipc_(NamespaceName("ipc", ipc_fd)) {}

  // Returns those that it signalled.
  absl::StatusOr<std::set<pid_t>> Run() {
    if (mount_ == node_mount_ || ipc_ == node_ipc_) {
      return absl::FailedPreconditionError("refusing to kill the processes of our own namespace");
    }
    ASSIGN_OR_RETURN(pid_t seen, NewestPid());
    ASSIGN_OR_RETURN(const std::vector<pid_t> pids, ListProcesses());
    for (const pid_t pid : pids) KillIfInside(pid);
    // A process that keeps forking and exiting can escape every listing. So also check the ids that
    // were given out during the listing. Checking is faster than forking, so this catches up.
    while (signalled_.empty()) {
      ASSIGN_OR_RETURN(const pid_t newest, NewestPid());
      if (newest == seen) break;
      if (newest < seen) seen = 0;
      while (seen < newest) KillIfInside(++seen);
    }
    return signalled_;
  }

 private:
  void KillIfInside(pid_t pid) {
    const std::string path = absl::StrCat("/proc/", pid);
    if (!IsInside(path) || access(absl::StrCat("/proc/self/task/", pid).c_str(), F_OK) == 0) return;
    // The descriptor stays with this process, should it exit and another get its id.
    const UniqueFd process(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (process.valid() && IsInside(path)) SignalProcess(process, SIGKILL);
    signalled_.insert(pid);
  }

  bool IsInside(const std::string& process) {
    if (const std::string mount = NamespaceAt(process + "/ns/mnt"); !mount.empty()) {
      return IsThreadInside(process, mount);
    }
    // The main thread has exited, but others may run on.
    const auto threads = ListDirectory(process + "/task");
    return threads.ok() && std::any_of(threads->begin(), threads->end(), [&](const auto& name) {
             const std::string thread = absl::StrCat(process, "/task/", name);
             const std::string mount = NamespaceAt(thread + "/ns/mnt");
             return !mount.empty() && IsThreadInside(thread, mount);
           });
  }

  bool IsThreadInside(const std::string& thread, const std::string& mount) {
    const std::string ipc = NamespaceAt(thread + "/ns/ipc");
    if (ipc == ipc_) return true;
    if (mount == node_mount_ || !IsJobsMountNamespace(thread, mount)) return false;
    // slurmstepd shares only the job's files, and ends by itself.
    return ipc != node_ipc_ ||
           !absl::StrContains(ReadFile(thread + "/status", kMaxStatusBytes).value_or(""),
                              "\nUid:\t0\t");
  }

  bool IsJobsMountNamespace(const std::string& thread, const std::string& mount) {
    if (mount == mount_) return true;
    if (const auto known = is_copy_.find(mount); known != is_copy_.end()) return known->second;
    const auto table = ReadFile(thread + "/mountinfo", kMaxMountTableBytes);
    return table.ok() && (is_copy_[mount] = MountsOurIpcNamespace(*table));
  }

  bool MountsOurIpcNamespace(absl::string_view table) const {
    if (!absl::StrContains(table, ipc_)) return false;
    constexpr size_t kRootField = 3;
    for (const absl::string_view line : absl::StrSplit(table, '\n')) {
      const std::vector<absl::string_view> fields = absl::StrSplit(line, ' ');
      if (fields.size() > kRootField && fields[kRootField] == ipc_) return true;
    }
    return false;
  }

  const std::string mount_;
  const std::string ipc_;
  const std::string node_mount_ = NamespaceAt("/proc/thread-self/ns/mnt");
  const std::string node_ipc_ = NamespaceAt("/proc/thread-self/ns/ipc");
  std::map<std::string, bool> is_copy_;
  std::set<pid_t> signalled_;
};

}  // namespace

absl::StatusOr<KillResult> KillProcessesInside(int mount_fd, int ipc_fd, absl::Duration timeout,
                                               Clock& clock) {
  const absl::Duration deadline = clock.Monotonic() + timeout;
  absl::Duration pause = absl::Microseconds(500);
  std::set<pid_t> all;
  while (true) {
    ASSIGN_OR_RETURN(std::set<pid_t> found, ProcessScan(mount_fd, ipc_fd).Run());
    all.insert(found.begin(), found.end());
    if (found.empty() || clock.Monotonic() >= deadline) {
      return KillResult{.killed = all.size(), .survivors = std::move(found)};
    }
    clock.Sleep(pause);
    pause = std::min(2 * pause, absl::Milliseconds(100));
  }
}

}  // namespace wireup::cncu
