#include "drivers/cncu/linux/job_view.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <deque>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/file.h"
#include "common/status.h"
#include "drivers/cncu/linux/mounts.h"
#include "drivers/cncu/linux/scratch_thread.h"

namespace wireup::cncu {
namespace {

constexpr int kPathOnly = O_PATH | O_CLOEXEC;
constexpr int kMaxLinks = 40;  // As in the kernel.

// From <linux/mount.h>, which some versions of glibc cannot include beside <sys/mount.h>.
constexpr int kOpenTreeCloneRecursively = 0x1 | 0x8000;
constexpr int kMoveMountEmptyPaths = 0x4 | 0x40;

// openat2(), which older headers lack.
constexpr int kOpenAt2 = 437;
constexpr uint64_t kResolveNoMagicLinks = 0x2;

std::string NameOf(int fd) { return ReadLink(PathOf(fd)); }

std::deque<std::string> NamesIn(absl::string_view path) {
  return absl::StrSplit(path, '/', absl::SkipEmpty());
}

absl::StatusOr<std::string> MountOf(int fd) {
  ASSIGN_OR_RETURN(const std::string info, ReadFile(absl::StrCat("/proc/self/fdinfo/", fd), 4096));
  const size_t start = info.find("mnt_id:");
  if (start == info.npos) return absl::InternalError("/proc does not name a file's mount");
  return info.substr(start, info.find('\n', start) - start);
}

struct Way {
  UniqueFd found;  // Not valid() if the path leads nowhere, whatever is created.
  std::deque<std::string> missing;
};

// Follows `path` as the kernel would, for as long as its names exist.
absl::StatusOr<Way> Follow(const std::string& path) {
  Way way = {.found = UniqueFd(open("/", kPathOnly)), .missing = NamesIn(path)};
  for (int links = 0; !way.missing.empty();) {
    const char* name = way.missing.front().c_str();
    // Only with O_DIRECTORY is an automount made.
    UniqueFd next(openat(way.found.get(), name, kPathOnly | O_NOFOLLOW | O_DIRECTORY));
    if (!next.valid() && errno == ENOTDIR) {
      next.reset(openat(way.found.get(), name, kPathOnly | O_NOFOLLOW));
    }
    if (!next.valid()) {
      if (errno == ENOENT) break;
      absl::Status failure = ErrnoError("cannot follow ", path);
      if (absl::IsResourceExhausted(failure)) return failure;
      return Way();
    }
    way.missing.pop_front();
    const std::string target = ReadLink("", next.get());
    if (target.empty()) {
      way.found = std::move(next);
      continue;
    }
    if (++links > kMaxLinks) return Way();
    if (target.starts_with('/')) way.found.reset(open("/", kPathOnly));
    const std::deque<std::string> names = NamesIn(target);
    way.missing.insert(way.missing.begin(), names.begin(), names.end());
  }
  return way;
}

}  // namespace

UniqueFd OpenUsersPath(const std::string& path, int flags) {
  const mode_t mode = (flags & O_CREAT) != 0 ? 0666 : 0;
  const std::array<uint64_t, 3> how = {static_cast<uint64_t>(flags | O_CLOEXEC), mode,
                                       kResolveNoMagicLinks};
  const int fd = static_cast<int>(syscall(kOpenAt2, AT_FDCWD, path.c_str(), &how, sizeof(how)));
  return UniqueFd(fd < 0 && errno == ENOSYS ? open(path.c_str(), flags | O_CLOEXEC, mode) : fd);
}

bool IsSameFile(int left, int right) {
  struct stat one = {};
  struct stat other = {};
  return fstat(left, &one) == 0 && fstat(right, &other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

JobView::JobView(const JobRecord& job, int mount_fd, JobUser user)
    : job_(job), mount_fd_(mount_fd), user_(std::move(user)) {
  if (user_.groups.empty()) user_.groups = GroupsOf(user_.uid);
}

absl::Status JobView::OnNode(absl::FunctionRef<absl::Status()> body) const {
  return AsUser(user_, /*mount_fd=*/-1, body);
}

absl::StatusOr<std::vector<Place>> JobView::Find(const std::set<std::string>& paths) const {
  std::vector<Place> places;
  if (paths.empty() || job_.directories().empty()) return places;
  std::vector<UniqueFd> tops;
  std::vector<Way> ways;
  RETURN_IF_ERROR(AsUser(user_, mount_fd_, [&]() -> absl::Status {
    for (const JobRecord::Directory& directory : job_.directories()) {
      tops.emplace_back(open(directory.path().c_str(), kPathOnly));
    }
    for (const std::string& path : paths) {
      ASSIGN_OR_RETURN(ways.emplace_back(), Follow(path));
    }
    return absl::OkStatus();
  }));
  for (int index = 0; index < job_.directories_size(); ++index) {
    const int top = tops[index].get();
    const UniqueFd nodes(open(job_.directories(index).path().c_str(), kPathOnly));
    if (top < 0 || IsSameFile(top, nodes.get())) continue;
    ASSIGN_OR_RETURN(const std::string private_mount, MountOf(top));
    for (Way& way : ways) {
      if (!way.found.valid()) continue;
      ASSIGN_OR_RETURN(const std::string mount, MountOf(way.found.get()));
      if (mount != private_mount) continue;
      Place place = {
          .index = index, .top = NameOf(top), .top_fd = UniqueFd(fcntl(top, F_DUPFD_CLOEXEC, 0))};
      const std::string name = NameOf(way.found.get());
      if (!name.starts_with(place.top)) return absl::OutOfRangeError("a path is too long");
      std::deque<std::string> names = NamesIn(name.substr(place.top.size()));
      names.insert(names.end(), way.missing.begin(), way.missing.end());
      place.relative = absl::StrJoin(names, "/");
      place.found = std::move(way.found);
      place.missing = static_cast<int>(way.missing.size());
      places.push_back(std::move(place));
    }
  }
  return places;
}

absl::StatusOr<UniqueFd> JobView::MakePath(const Place& place, const std::string& relative,
                                           bool is_directory) const {
  ASSIGN_OR_RETURN(const std::string private_mount, MountOf(place.top_fd.get()));
  UniqueFd fd(openat(place.top_fd.get(), ".", kPathOnly));
  const std::deque<std::string> names = NamesIn(relative);
  for (const std::string& name : names) {
    const auto make = [&] {
      const int result = is_directory || &name != &names.back()
                             ? mkdirat(fd.get(), name.c_str(), 0755)
                             : mknodat(fd.get(), name.c_str(), S_IFREG | 0600, 0);
      return result == 0 || errno == EEXIST ? absl::OkStatus() : ErrnoError("cannot make ", name);
    };
    // The directories above Slurm's own files are root's.
    absl::Status made = OnNode(make);
    if (absl::IsPermissionDenied(made)) made = make();
    RETURN_IF_ERROR(made);
    fd.reset(openat(fd.get(), name.c_str(), kPathOnly | O_NOFOLLOW));
    if (name == ".." || !ReadLink("", fd.get()).empty() ||
        MountOf(fd.get()).value_or("") != private_mount) {
      return absl::AbortedError(absl::StrCat(place.Path(), " has .. in it, or has just changed"));
    }
  }
  return fd;
}

absl::Status JobView::MakeFolders(const Place& place) const {
  return MakePath(place, ParentDirectory(place.relative), /*is_directory=*/true).status();
}

absl::Status JobView::Mount(int source, const Place& place) const {
  // Only a detached mount can be carried to another namespace.
  const UniqueFd tree(static_cast<int>(
      syscall(SYS_open_tree, source, "", kOpenTreeCloneRecursively | O_CLOEXEC | AT_EMPTY_PATH)));
  struct stat info = {};
  if (!tree.valid() || fstat(source, &info) != 0) return ErrnoError("cannot share ", place.Path());
  ASSIGN_OR_RETURN(const UniqueFd target, MakePath(place, place.relative, S_ISDIR(info.st_mode)));
  return InMountNamespace(mount_fd_, [&] {
    // As a slave, it passes no mount of the job's back to the node.
    if (syscall(SYS_move_mount, tree.get(), "", target.get(), "", kMoveMountEmptyPaths) != 0 ||
        mount(nullptr, PathOf(tree.get()).c_str(), nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
      return ErrnoError("cannot mount ", place.Path(), " in the job");
    }
    return absl::OkStatus();
  });
}

// NotFound if the user cannot reach it on the node.
absl::Status JobView::Share(const Place& place) const {
  UniqueFd source;
  RETURN_IF_ERROR(OnNode([&] {
    source = OpenUsersPath(place.Path(), O_PATH);
    return source.valid() ? absl::OkStatus() : absl::NotFoundError(place.Path());
  }));
  return Mount(source.get(), place);
}

absl::Status JobView::ShareMissing(const std::set<std::string>& paths) const {
  ASSIGN_OR_RETURN(const std::vector<Place> places, Find(paths));
  for (const Place& place : places) {
    absl::Status status = place.missing > 0 ? Share(place) : absl::OkStatus();
    // Another step may have shared it, or a directory above it, in the meantime.
    if (absl::IsAborted(status)) {
      ASSIGN_OR_RETURN(const std::vector<Place> again, Find({place.Path()}));
      if (again.empty()) continue;
    }
    if (!status.ok() && !absl::IsNotFound(status)) return status;
  }
  return absl::OkStatus();
}

absl::Status JobView::ShareStartingDirectory(const std::string& work_dir) const {
  UniqueFd entered;
  RETURN_IF_ERROR(OnNode([&] {
    if (chdir(work_dir.c_str()) == 0) entered.reset(open(".", kPathOnly));
    return absl::OkStatus();
  }));
  // The job must find it under its name without links too.
  std::vector<std::string> names = {"/tmp"};
  if (entered.valid()) names = {NameOf(entered.get()), work_dir};
  if (names.size() == 2 && names[0] == names[1]) names.pop_back();
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const std::vector<Place> places, Find({name}));
    if (places.empty() || (places[0].missing > 0 && Share(places[0]).ok())) continue;
    RETURN_IF_ERROR(InMountNamespace(mount_fd_, [&] {
      if (umount2(places[0].top.c_str(), MNT_DETACH) == 0) return absl::OkStatus();
      return ErrnoError("cannot give it the node's ", places[0].top);
    }));
  }
  return absl::OkStatus();
}

}  // namespace wireup::cncu
