#include "drivers/cncu/linux/diagnose.h"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>

#include "absl/strings/match.h"
#include "common/file.h"
#include "common/status.h"
#include "drivers/cncu/linux/mounts.h"
#include "drivers/cncu/linux/scratch_thread.h"

namespace wireup::cncu {
namespace {

constexpr size_t kMaxProcFileBytes = 65536;

absl::Status CheckNamespaces(const char* kind, int flag, const char* kernel_option) {
  if (access(absl::StrCat("/proc/self/ns/", kind).c_str(), F_OK) != 0) {
    return absl::FailedPreconditionError(absl::StrCat("boot a kernel with ", kernel_option, "=y"));
  }
  const std::string limit = absl::StrCat("max_", kind, "_namespaces");
  if (ReadFile("/proc/sys/user/" + limit, kMaxProcFileBytes).value_or("") == "0\n") {
    return absl::FailedPreconditionError(
        absl::StrCat("they are turned off; run: sysctl user.", limit, "=65536"));
  }
  if (geteuid() != 0) return absl::OkStatus();
  return OnScratchThread([flag] {
    return unshare(flag) == 0 ? absl::OkStatus()
                              : ErrnoError("slurmd needs CAP_SYS_ADMIN, and root cannot make one");
  });
}

absl::Status CheckFileSystem(const char* type, const char* kernel_option) {
  ASSIGN_OR_RETURN(const std::string known, ReadFile("/proc/filesystems", kMaxProcFileBytes));
  if (absl::StrContains(known, absl::StrCat("\t", type, "\n"))) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("boot a kernel with ", kernel_option, "=y"));
}

absl::Status CheckDirectory(const PrivateDirectory& directory) {
  for (const std::string& path : {directory.path, directory.backing}) {
    struct stat info = {};
    if (!path.empty() && (stat(path.c_str(), &info) != 0 || !S_ISDIR(info.st_mode))) {
      return absl::FailedPreconditionError(
          absl::StrCat(path, " is no directory; change CncuDirectories, or run: mkdir -p ", path));
    }
  }
  return directory.backing.empty() ? absl::OkStatus() : CheckBacking(directory.backing);
}

}  // namespace

std::vector<Diagnosis::Check> DiagnoseLinuxBackend(const Options& options) {
  std::vector<Diagnosis::Check> checks = {
      {"mount namespaces", CheckNamespaces("mnt", CLONE_NEWNS, "CONFIG_NAMESPACES")},
      {"IPC namespaces", CheckNamespaces("ipc", CLONE_NEWIPC, "CONFIG_IPC_NS")},
      {"tmpfs", CheckFileSystem("tmpfs", "CONFIG_TMPFS")},
      {"POSIX message queues", CheckFileSystem("mqueue", "CONFIG_POSIX_MQUEUE")},
  };
  for (const PrivateDirectory& directory : options.directories) {
    checks.push_back({absl::StrCat("private ", directory.path, " in ",
                                   directory.backing.empty() ? "memory" : directory.backing),
                      CheckDirectory(directory)});
  }
  return checks;
}

}  // namespace wireup::cncu
