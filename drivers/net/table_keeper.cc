#include "drivers/net/table_keeper.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string>

#include "common/file.h"
#include "common/pidfd.h"
#include "common/status.h"
#include "drivers/net/netlink.h"

namespace wireup::net {
namespace {

constexpr char kDirectory[] = "/run/wireup/keepers";
// The keeper is `sleep` under this name, so that it has no code of ours to upgrade.
constexpr char kProgram[] = "/run/wireup/keepers/nftables-keeper";
constexpr int kKeptDescriptor = STDIN_FILENO;

// The keeper has a lock on this file, by which the kernel tells its process id.
std::string LockPath(absl::string_view name) {
  struct stat network = {};
  stat("/proc/thread-self/ns/net", &network);
  return absl::StrCat(kDirectory, "/", name, ".", network.st_ino);
}

pid_t FindKeeper(absl::string_view name) { return HolderOfLock(LockPath(name)); }

// In the child of a process with threads. `started` closes once the keeper runs, or has failed.
[[noreturn]] void BecomeKeeper(int socket, int lock_file, int started) {
  sigset_t none;
  sigemptyset(&none);
  struct flock lock = {.l_type = F_WRLCK};
  if (dup2(socket, kKeptDescriptor) >= 0 && dup2(lock_file, STDOUT_FILENO) >= 0 &&
      dup3(started, STDERR_FILENO, O_CLOEXEC) >= 0 && close_range(STDERR_FILENO + 1, ~0U, 0) == 0 &&
      setsid() >= 0 && chdir("/") == 0 && sigprocmask(SIG_SETMASK, &none, nullptr) == 0 &&
      fcntl(STDOUT_FILENO, F_SETLK, &lock) == 0) {
    // One program may serve for all of coreutils, and go by the end of this name.
    execle(kProgram, "nftables-keeper/sleep", "infinity", nullptr, std::array<char*, 1>().data());
  }
  _exit(1);
}

}  // namespace

pid_t HolderOfLock(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct flock lock = {.l_type = F_WRLCK};
  return fcntl(file.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

absl::Status StartTableKeeper(absl::string_view name, int socket) {
  if (FindKeeper(name) != 0) return absl::OkStatus();
  RETURN_IF_ERROR(MakeDirectories(ParentDirectory(kDirectory), 0755));
  RETURN_IF_ERROR(MakeDirectories(kDirectory, 0700));
  const UniqueFd lock_file(open(LockPath(name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  std::array<int, 2> ends = {};
  if (!lock_file.valid() || (symlink("/bin/sleep", kProgram) != 0 && errno != EEXIST) ||
      pipe2(ends.data(), O_CLOEXEC) != 0) {
    return ErrnoError("cannot prepare ", kProgram);
  }
  const UniqueFd started(ends[0]);
  // _Fork runs none of the caller's fork handlers. The second makes the keeper a child of init.
  const pid_t child = _Fork();
  if (child == 0 && _Fork() == 0) BecomeKeeper(socket, lock_file.get(), ends[1]);
  if (child == 0) _exit(0);
  close(ends[1]);
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  char nothing = 0;
  if (TEMP_FAILURE_RETRY(read(started.get(), &nothing, 1)) == 0 && FindKeeper(name) != 0) {
    return absl::OkStatus();
  }
  return absl::InternalError(absl::StrCat("cannot start ", kProgram));
}

absl::StatusOr<UniqueFd> KeptSocket(absl::string_view name) {
  if (FindKeeper(name) == 0) {
    ASSIGN_OR_RETURN(const UniqueFd fresh, OpenNetlink(NETLINK_NETFILTER));
    RETURN_IF_ERROR(StartTableKeeper(name, fresh.get()));
  }
  const UniqueFd keeper = OpenProcess(FindKeeper(name));
  UniqueFd socket(static_cast<int>(syscall(SYS_pidfd_getfd, keeper.get(), kKeptDescriptor, 0)));
  if (!socket.valid()) return ErrnoError("cannot take the socket of nftables-keeper");
  // A user that was killed may have left answers unread.
  while (recv(socket.get(), nullptr, 0, 0) >= 0 || errno == ENOBUFS) continue;
  return socket;
}

void EndTableKeeper(absl::string_view name) {
  if (const pid_t keeper = FindKeeper(name); keeper > 0) kill(keeper, SIGKILL);
}

}  // namespace wireup::net
