#include "drivers/cncu/linux/mounts.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "common/file.h"
#include "common/log.h"
#include "common/remove_tree.h"
#include "common/status.h"
#include "drivers/cncu/linux/ipc_namespace.h"
#include "drivers/cncu/linux/layout.h"
#include "drivers/cncu/linux/scratch_thread.h"

namespace wireup::cncu {
namespace {

constexpr mode_t kLikeTmp = 01777;
constexpr unsigned long kSafeFlags = MS_NOSUID | MS_NODEV;  // NOLINT(google-runtime-int)

absl::Status Bind(const std::string& source, const std::string& target) {
  if (mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) != 0) {
    return ErrnoError("cannot mount on ", target);
  }
  return absl::OkStatus();
}

absl::Status MakeDirectory(const std::string& path, mode_t mode) {
  // chmod, since a default ACL or the umask may have taken bits away.
  if (mkdir(path.c_str(), mode) != 0 || chmod(path.c_str(), mode) != 0) {
    return ErrnoError("cannot make ", path);
  }
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> OpenDirectory(const std::string& path) {
  UniqueFd fd(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!fd.valid()) return ErrnoError("cannot open ", path);
  return fd;
}

// tmpfs's size covers only the contents of files. Each file also takes about 1 KiB of the kernel's
// memory, so a job may have one for each 4 KiB of its `size`, which is "Nk" or "N%".
uint64_t MaxFiles(const std::string& size) {
  constexpr uint64_t kMinFiles = 1024;
  uint64_t kibibytes = std::strtoull(size.c_str(), nullptr, 10);
  if (size.ends_with('%'))
    kibibytes *= sysconf(_SC_PHYS_PAGES) * (sysconf(_SC_PAGESIZE) / 1024) / 100;
  return std::clamp<uint64_t>(kibibytes / 4, kMinFiles, UINT32_MAX);
}

absl::Status MountJobRoot(const JobRecord& job) {
  RETURN_IF_ERROR(MakeDirectories(kJobRoot));
  const std::string options = absl::StrCat("mode=0700,size=", job.memory_size(),
                                           ",nr_inodes=", MaxFiles(job.memory_size()));
  // The source names the job in the output of df and findmnt.
  const std::string source = absl::StrCat("wireup-job-", job.job_id());
  if (mount(source.c_str(), kJobRoot, "tmpfs", kSafeFlags, options.c_str()) != 0) {
    return ErrnoError("cannot mount a tmpfs with ", options);
  }
  RETURN_IF_ERROR(MakeFile(JobMarker(job.job_id())));
  RETURN_IF_ERROR(MakeFile(kJobIpcNamespace));
  RETURN_IF_ERROR(Bind("/proc/thread-self/ns/ipc", kJobIpcNamespace));
  return MakeDirectory(absl::StrCat(kJobRoot, "/", kFilesName), 0700);
}

absl::Status MountQueues() {
  const std::string queues = absl::StrCat(kJobRoot, "/", kQueuesName);
  RETURN_IF_ERROR(MakeDirectory(queues, 0700));
  if (mount("mqueue", queues.c_str(), "mqueue", kSafeFlags | MS_NOEXEC, nullptr) != 0) {
    return ErrnoError("cannot mount the POSIX message queues");
  }
  // The queues work without this directory, which only lists them.
  if (!MakeDirectories(kQueueDirectory).ok()) return absl::OkStatus();
  return Bind(queues, kQueueDirectory);
}

absl::StatusOr<UniqueFd> MakeLikeTmp(const std::string& path) {
  RETURN_IF_ERROR(MakeDirectory(path, kLikeTmp));
  return OpenDirectory(path);
}

absl::StatusOr<UniqueFd> MakeOnDisk(const std::string& storage) {
  RETURN_IF_ERROR(CheckBacking(ParentDirectory(storage)));
  RETURN_IF_ERROR(RemoveTree(storage));
  RETURN_IF_ERROR(MakeDirectory(storage, 0700));
  return MakeLikeTmp(absl::StrCat(storage, "/", kFilesName));
}

// Makes a private directory's source, inside a directory that only root can enter.
absl::StatusOr<UniqueFd> MakeSource(const JobRecord& job, int index) {
  if (const JobRecord::Directory& wanted = job.directories(index); !wanted.storage().empty()) {
    absl::StatusOr<UniqueFd> source = MakeOnDisk(wanted.storage());
    // One user who fills the disk must not keep other jobs from starting.
    if (!absl::IsResourceExhausted(source.status())) return source;
    LogError("job ", job.job_id(), " keeps in memory its ", wanted.path(), ": ",
             source.status().message());
  }
  return MakeLikeTmp(absl::StrCat(kJobRoot, "/", kFilesName, "/", index));
}

absl::Status Cover(const std::string& path, int source_fd) {
  struct statvfs covered = {};
  struct statvfs source = {};
  if (statvfs(path.c_str(), &covered) != 0 || fstatvfs(source_fd, &source) != 0) {
    return ErrnoError("cannot make ", path, " private");
  }
  RETURN_IF_ERROR(Bind(PathOf(source_fd), path));
  // A site that forbids programs in /tmp means the job's /tmp too.
  const auto flags =
      kSafeFlags | (((covered.f_flag | source.f_flag) & ST_NOEXEC) != 0 ? MS_NOEXEC : 0);
  if (mount(nullptr, path.c_str(), nullptr, MS_REMOUNT | MS_BIND | flags, nullptr) != 0) {
    return ErrnoError("cannot restrict ", path);
  }
  return absl::OkStatus();
}

// Opens each of `paths` that exists, under its own name and under its name without links. For a
// file, such as a socket that may be made again, it opens the directory too. Parents sort first.
std::map<std::string, UniqueFd> OpenVisiblePaths(const std::vector<std::string>& paths) {
  std::map<std::string, UniqueFd> opened;
  for (const std::string& written : paths) {
    const absl::StatusOr<std::string> resolved = ResolvePath(written);
    if (!resolved.ok()) continue;
    std::set<std::string> names = {written, *resolved};
    if (!OpenDirectory(written).ok()) names.insert(ParentDirectory(written));
    for (const std::string& name : names)
      opened[name].reset(open(name.c_str(), O_PATH | O_CLOEXEC));
  }
  return opened;
}

absl::Status MountPrivateDirectories(const JobRecord& job,
                                     const std::vector<std::string>& visible_paths) {
  // Open everything first: one private directory may hide the storage of the next.
  const std::map<std::string, UniqueFd> visible = OpenVisiblePaths(visible_paths);
  std::vector<UniqueFd> sources;
  for (int index = 0; index < job.directories_size(); ++index) {
    ASSIGN_OR_RETURN(sources.emplace_back(), MakeSource(job, index));
  }
  for (int index = 0; index < job.directories_size(); ++index) {
    RETURN_IF_ERROR(Cover(job.directories(index).path(), sources[index].get()));
  }
  for (const auto& [path, fd] : visible) {
    struct stat info = {};
    if (access(path.c_str(), F_OK) == 0 || fstat(fd.get(), &info) != 0) continue;
    RETURN_IF_ERROR(MakeDirectories(ParentDirectory(path)));
    RETURN_IF_ERROR(S_ISDIR(info.st_mode) ? MakeDirectories(path) : MakeFile(path));
    RETURN_IF_ERROR(Bind(PathOf(fd.get()), path));
  }
  return absl::OkStatus();
}

absl::Status SetPropagation(const char* path, int flags) {
  if (mount(nullptr, path, nullptr, flags, nullptr) != 0) {
    return ErrnoError("cannot change the mount propagation of ", path);
  }
  return absl::OkStatus();
}

}  // namespace

std::string JobMarker(uint32_t job_id) { return absl::StrCat(kJobRoot, "/job-", job_id); }

std::string PathOf(int fd) { return absl::StrCat("/proc/thread-self/fd/", fd); }

absl::Status MakeFile(const std::string& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
  return fd.valid() ? absl::OkStatus() : ErrnoError("cannot make ", path);
}

absl::Status EnterMountNamespace(int mount_fd) {
  if (setns(mount_fd, CLONE_NEWNS) != 0) return ErrnoError("cannot enter the mount namespace");
  return absl::OkStatus();
}

absl::Status InMountNamespace(int mount_fd, absl::FunctionRef<absl::Status()> body) {
  return OnScratchThread([&] {
    RETURN_IF_ERROR(EnterMountNamespace(mount_fd));
    return body();
  });
}

absl::Status CheckBacking(const std::string& backing) {
  ASSIGN_OR_RETURN(const std::string resolved, ResolvePath(backing));
  // Check the path as written too: whoever can write in a link's directory can replace the link.
  for (std::string path : {resolved, backing}) {
    for (; path != "/"; path = ParentDirectory(path)) {
      struct stat info = {};
      if (lstat(path.c_str(), &info) != 0) return ErrnoError("cannot find ", path);
      const bool open_to_users = !S_ISLNK(info.st_mode) && (info.st_mode & S_ISVTX) == 0 &&
                                 (info.st_mode & (S_IWGRP | S_IWOTH)) != 0;
      if (info.st_uid != 0 || open_to_users) {
        return absl::FailedPreconditionError(
            absl::StrCat(backing, " cannot hold jobs' files: ", path,
                         " must belong to root, and be sticky if others can write in it"));
      }
    }
  }
  return OpenDirectory(resolved).status();
}

absl::StatusOr<UniqueFd> MakeNamespaces(const JobRecord& job,
                                        const std::vector<std::string>& visible_paths) {
  UniqueFd made;
  RETURN_IF_ERROR(OnScratchThread([&]() -> absl::Status {
    RETURN_IF_ERROR(EnterNewIpcNamespace());
    if (unshare(CLONE_NEWNS) != 0) return ErrnoError("cannot make a mount namespace");
    RETURN_IF_ERROR(SetPropagation("/", MS_REC | MS_SLAVE));
    RETURN_IF_ERROR(MountJobRoot(job));
    RETURN_IF_ERROR(MountQueues());
    RETURN_IF_ERROR(MountPrivateDirectories(job, visible_paths));
    // Passes the node's automounts on to containers that the job starts.
    RETURN_IF_ERROR(SetPropagation("/", MS_REC | MS_SHARED));
    made.reset(open("/proc/thread-self/ns/mnt", O_RDONLY | O_CLOEXEC));
    return made.valid() ? absl::OkStatus() : ErrnoError("cannot open the mount namespace");
  }));
  return made;
}

absl::Status Pin(int namespace_fd, const std::string& pin) {
  RETURN_IF_ERROR(MakeFile(pin));
  if (Bind(PathOf(namespace_fd), pin).ok()) return absl::OkStatus();
  // The kernel refuses this on a shared mount, as most are. So first make the pin a private mount.
  RETURN_IF_ERROR(Bind(pin, pin));
  RETURN_IF_ERROR(SetPropagation(pin.c_str(), MS_PRIVATE));
  return Bind(PathOf(namespace_fd), pin);
}

absl::Status Unpin(const std::string& pin) {
  while (umount2(pin.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
  }
  return RemoveFile(pin);
}

absl::StatusOr<UniqueFd> OpenPinned(const std::string& path) {
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid() && errno == ENOENT) return fd;
  struct statfs info = {};
  if (!fd.valid() || fstatfs(fd.get(), &info) != 0) return ErrnoError("cannot open ", path);
  if (info.f_type != NSFS_MAGIC) fd.reset();
  return fd;
}

}  // namespace wireup::cncu
