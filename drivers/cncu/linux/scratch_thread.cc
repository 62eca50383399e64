#include "drivers/cncu/linux/scratch_thread.h"

#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <future>
#include <system_error>

#include "common/status.h"

namespace wireup::cncu {

absl::Status OnScratchThread(absl::FunctionRef<absl::Status()> body) {
  const auto run = [body] {
    // The daemon's signal handlers must not run in a job's namespaces.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    return unshare(CLONE_FS) == 0 ? body() : ErrnoError("unshare");
  };
  try {
    return std::async(std::launch::async, run).get();
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
  }
}

absl::Status AsUser(const JobUser& user, int mount_fd, absl::FunctionRef<absl::Status()> body) {
  // A change of user turns off core dumps for the whole process.
  const int dumpable = prctl(PR_GET_DUMPABLE);
  absl::Status status = OnScratchThread([&] {
    umask(user.umask);
    // glibc's functions would change every thread of the daemon.
    if ((mount_fd >= 0 && setns(mount_fd, CLONE_NEWNS) != 0) ||
        syscall(SYS_setgroups, user.groups.size(), user.groups.data()) != 0 ||
        syscall(SYS_setresgid, -1, user.groups.at(0), -1) != 0 ||
        syscall(SYS_setresuid, -1, user.uid, -1) != 0) {
      return ErrnoError("cannot act as user ", user.uid);
    }
    return body();
  });
  prctl(PR_SET_DUMPABLE, dumpable);
  return status;
}

std::vector<gid_t> GroupsOf(uid_t uid) {
  constexpr gid_t kNoGroup = 65534;
  std::vector<gid_t> groups(NGROUPS_MAX);
  std::vector<char> text(65536);
  passwd entry = {};
  passwd* found = nullptr;
  int count = NGROUPS_MAX;
  if (getpwuid_r(uid, &entry, text.data(), text.size(), &found) != 0 || found == nullptr ||
      getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count) < 0) {
    return {kNoGroup};
  }
  groups.resize(count);
  return groups;
}

}  // namespace wireup::cncu
