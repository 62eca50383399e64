#include "drivers/cncu/linux/outputs.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/file.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/cncu/linux/layout.h"
#include "drivers/cncu/linux/mounts.h"

namespace wireup::cncu {
namespace {

// In kJobRoot: pairs of a file to copy and the directory to copy it to, each ended by a zero byte.
constexpr char kLateOutputs[] = "outputs";
constexpr size_t kMaxLateOutputsBytes = size_t{16} << 20;

// The step waits while this much of an earlier output is copied.
constexpr size_t kMaxEarlierBytes = size_t{64} << 20;

std::string LateOutputs(int job_root) {
  return ReadFile(absl::StrCat(PathOf(job_root), "/", kLateOutputs), kMaxLateOutputsBytes)
      .value_or("");
}

// The type is 0 if there is no such file.
struct stat InfoOf(int fd) {
  struct stat info = {};
  fstat(fd, &info);
  return info;
}

// Opens the node's file as Slurm would. To open a pipe or a device could disturb it.
absl::StatusOr<UniqueFd> OpenOrCreate(const std::string& path) {
  UniqueFd fd = OpenUsersPath(path, O_PATH);
  if (const mode_t mode = InfoOf(fd.get()).st_mode; mode == 0 || S_ISREG(mode) || S_ISDIR(mode)) {
    fd = OpenUsersPath(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK);
  }
  if (!fd.valid()) return ErrnoError("cannot open the node's ", path);
  return fd;
}

// Only a regular file's owner gets a lease, and only while nobody else has the file open.
bool IsOnlyOpener(int fd) {
  // An open at this very moment would otherwise send SIGIO, which kills.
  return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0 &&
         fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

// Appends the job's file to the node's, and empties it.
absl::Status MoveContents(const Place& place, int destination) {
  const UniqueFd from(open(PathOf(place.found.get()).c_str(), O_RDWR | O_CLOEXEC));
  const UniqueFd to(
      open(PathOf(destination).c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC));
  if (!from.valid() || !to.valid()) return ErrnoError("cannot copy ", place.Path());
  std::array<char, 65536> buffer = {};
  // No more than it occupies, so that a huge sparse file cannot hold up the node.
  for (off_t left = InfoOf(from.get()).st_blocks * 512 + std::ssize(buffer); left > 0;) {
    const ssize_t size = read(from.get(), buffer.data(), buffer.size());
    if (size == 0 && ftruncate(from.get(), 0) == 0) return absl::OkStatus();
    if (size <= 0) return ErrnoError("cannot read ", place.Path());
    RETURN_IF_ERROR(WriteAll(to.get(), {buffer.data(), static_cast<size_t>(size)}));
    left -= size;
  }
  return absl::OutOfRangeError(place.Path() + " is sparse, and only its start was copied");
}

// One output in a private directory. Its user has the lock of `job_root`.
class Output {
 public:
  Output(const JobView& view, int job_root, const Place& place)
      : view_(view), job_root_(job_root), place_(place), node_path_(place.Path()) {
    // A link cannot cross mounts, so the job's side is reached through the node's mount too.
    const std::string& storage = view.job().directories(place.index).storage();
    if (!storage.empty()) {
      storage_.reset(open(absl::StrCat(storage, "/", kFilesName).c_str(), O_PATH | O_CLOEXEC));
    }
  }

  const std::string& node_path() const { return node_path_; }

  absl::Status Share(bool makes_folders) {
    // The last folder on the way that the job has.
    std::string folder = place_.Path();
    for (int left = std::max(place_.missing, 1); left > 0; --left) folder = ParentDirectory(folder);
    if (makes_folders && place_.missing > 1) {
      RETURN_IF_ERROR(view_.OnNode([&] {
        if (faccessat(AT_FDCWD, folder.c_str(), W_OK, AT_EACCESS) != 0) return absl::OkStatus();
        return MakeDirectories(ParentDirectory(node_path_), 0755 & ~view_.user().umask);
      }));
    }
    absl::Status opened = OpenNodesFile();
    if (!opened.ok() && folder != place_.top && (place_.missing <= 1 || makes_folders)) {
      opened = OpenElsewhere();
    }
    RETURN_IF_ERROR(opened);
    if (IsSameFile(file_.get(), place_.found.get())) return NoteLinked();

    RETURN_IF_ERROR(view_.MakeFolders(place_));
    const bool is_plain = !LinkNote().empty();
    bool linked = false;
    RETURN_IF_ERROR(view_.OnNode([&] {
      if (place_.missing == 0) {
        RETURN_IF_ERROR(MoveContents(place_, file_.get()));
        unlinkat(storage_.get(), place_.relative.c_str(), 0);
      }
      linked = is_plain && linkat(AT_FDCWD, node_path_.c_str(), storage_.get(),
                                  place_.relative.c_str(), 0) == 0;
      return absl::OkStatus();
    }));
    return linked ? NoteLinked() : view_.Mount(file_.get(), place_);
  }

  absl::Status ShareOpen(bool append) {
    if (place_.missing > 0) return absl::OkStatus();  // The job has removed it.
    if (!OpenNodesFile().ok()) RETURN_IF_ERROR(OpenElsewhere());
    bool linked = IsSameFile(file_.get(), place_.found.get());
    if (!linked) {
      RETURN_IF_ERROR(view_.OnNode([&] {
        if (!append && S_ISREG(InfoOf(file_.get()).st_mode) && ftruncate(file_.get(), 0) != 0) {
          return ErrnoError("cannot empty the node's ", node_path_);
        }
        linked = ReplaceNodesFile();
        return absl::OkStatus();
      }));
    }
    if (linked) return NoteLinked();
    const std::string entry = place_.Path() + '\0' + ParentDirectory(node_path_) + '\0';
    if (absl::StrContains('\0' + LateOutputs(job_root_), '\0' + entry)) return absl::OkStatus();
    const UniqueFd list(
        openat(job_root_, kLateOutputs, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
    if (!list.valid()) return ErrnoError("cannot note ", node_path_);
    return WriteAll(list.get(), entry);
  }

 private:
  // Names a file in kJobRoot that exists if what the node now has at its path was linked into the
  // job. Empty unless that is a regular file.
  std::string LinkNote() const {
    struct stat info = {};
    view_
        .OnNode([&] {
          lstat(node_path_.c_str(), &info);
          return absl::OkStatus();
        })
        .IgnoreError();
    if (!S_ISREG(info.st_mode)) return "";
    return absl::StrCat("linked-", info.st_ino, "-", std::hash<std::string>()(node_path_));
  }

  absl::Status NoteLinked() const {
    const std::string note = LinkNote();
    return note.empty() ? absl::OkStatus() : MakeFile(absl::StrCat(PathOf(job_root_), "/", note));
  }

  bool LinkOnNode(const std::string& path) const {
    return linkat(storage_.get(), place_.relative.c_str(), AT_FDCWD, path.c_str(), 0) == 0;
  }

  // If the node has no such file, the job's own becomes it.
  absl::Status OpenNodesFile() {
    const bool was_linked = faccessat(job_root_, LinkNote().c_str(), F_OK, 0) == 0;
    return view_.OnNode([&]() -> absl::Status {
      // The job has since removed or renamed it. Without a container this name would be free, and
      // to write to the old file would change what the job has under its new name.
      const UniqueFd present(open(node_path_.c_str(), O_PATH | O_CLOEXEC));
      if (was_linked && !IsSameFile(present.get(), place_.found.get())) unlink(node_path_.c_str());
      LinkOnNode(node_path_);
      ASSIGN_OR_RETURN(file_, OpenOrCreate(node_path_));
      return absl::OkStatus();
    });
  }

  absl::Status OpenElsewhere() {
    RETURN_IF_ERROR(view_.OnNode([&] {
      const std::string name = absl::StrCat(place_.top, "/slurm-", view_.job().job_id());
      // Another user may have taken a name.
      for (int taken = 0;; ++taken) {
        const std::string folder = taken == 0 ? name : absl::StrCat(name, ".", taken);
        struct stat info = {};
        if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) ||
            lstat(folder.c_str(), &info) != 0) {
          return ErrnoError("cannot make the node's ", folder);
        }
        if (!S_ISDIR(info.st_mode) || info.st_uid != view_.user().uid) continue;
        node_path_ = absl::StrCat(folder, "/", place_.relative);
        return MakeDirectories(ParentDirectory(node_path_), 0700);
      }
    }));
    return OpenNodesFile();
  }

  // Gives the job's file what the node's holds, and then its place, if nobody loses by that.
  bool ReplaceNodesFile() const {
    struct stat info = {};
    if (!IsOnlyOpener(file_.get()) || lstat(node_path_.c_str(), &info) != 0 ||
        info.st_ino != InfoOf(file_.get()).st_ino || info.st_nlink != 1) {
      return false;
    }
    const std::string jobs_file = PathOf(place_.found.get());
    const UniqueFd to(open(jobs_file.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    const absl::StatusOr<std::string> earlier = ReadFile(PathOf(file_.get()), kMaxEarlierBytes);
    const std::string temporary = absl::StrCat(node_path_, ".", gettid());
    if (!earlier.ok() || (!earlier->empty() && InfoOf(to.get()).st_size > 0) ||
        !LinkOnNode(temporary)) {
      return false;
    }
    const bool replaced = WriteAll(to.get(), *earlier).ok() &&
                          fchmod(to.get(), info.st_mode & 0777) == 0 &&
                          rename(temporary.c_str(), node_path_.c_str()) == 0;
    if (!replaced) unlink(temporary.c_str());
    return replaced;
  }

  const JobView& view_;
  const int job_root_;
  const Place& place_;
  UniqueFd storage_;  // Not valid() for a directory in memory.
  std::string node_path_;
  UniqueFd file_;
};

absl::StatusOr<UniqueFd> OpenJobRoot(int mount_fd) {
  UniqueFd fd;
  RETURN_IF_ERROR(InMountNamespace(mount_fd, [&] {
    fd.reset(open(kJobRoot, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return fd.valid() ? absl::OkStatus() : ErrnoError("cannot open ", kJobRoot);
  }));
  return fd;
}

// The job's steps take turns, since they may name the same file.
absl::StatusOr<MovedOutputs> ForEachOutput(const JobView& view, const std::set<std::string>& paths,
                                           absl::FunctionRef<absl::Status(Output&)> share) {
  MovedOutputs moved;
  std::set<std::string> hidden;
  {
    ASSIGN_OR_RETURN(const std::vector<Place> places, view.Find(paths));
    for (const Place& place : places) hidden.insert(place.Path());
  }
  if (hidden.empty()) return moved;
  ASSIGN_OR_RETURN(const UniqueFd job_root, OpenJobRoot(view.mount_fd()));
  if (TEMP_FAILURE_RETRY(flock(job_root.get(), LOCK_EX)) != 0) return ErrnoError("flock");
  // Closing would not do: a forked child may share the descriptor.
  const absl::Cleanup unlock = [&job_root] { flock(job_root.get(), LOCK_UN); };
  for (const std::string& path : hidden) {
    ASSIGN_OR_RETURN(const std::vector<Place> places, view.Find({path}));
    for (const Place& place : places) {
      // A pipe of the job's own holds nothing to keep.
      if (place.missing == 0 && !S_ISREG(InfoOf(place.found.get()).st_mode)) continue;
      Output output(view, job_root.get(), place);
      RETURN_IF_ERROR(share(output));
      if (output.node_path() != place.Path()) moved[place.Path()] = output.node_path();
    }
  }
  return moved;
}

absl::Status CopyLateOutput(const JobView& view, const std::string& path,
                            const std::string& folder) {
  ASSIGN_OR_RETURN(const std::vector<Place> places, view.Find({path}));
  if (places.empty() || !S_ISREG(InfoOf(places[0].found.get()).st_mode)) return absl::OkStatus();
  std::string name = path.substr(path.rfind('/') + 1);
  if (view.job().saves_outputs() && folder != ParentDirectory(path)) {
    name = absl::StrCat("slurm-", view.job().job_id(), "-", name);
  }
  const std::string destination = absl::StrCat(folder, "/", name);
  return view.OnNode([&]() -> absl::Status {
    umask(~InfoOf(places[0].found.get()).st_mode & 0177);
    ASSIGN_OR_RETURN(const UniqueFd file, OpenOrCreate(destination));
    if (IsSameFile(file.get(), places[0].found.get())) return absl::OkStatus();
    RETURN_IF_ERROR(MoveContents(places[0], file.get()));
    LogInfo("job ", view.job().job_id(), ": saved its output ", path, " as ", destination);
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<MovedOutputs> ShareOutputs(const JobView& view, const std::set<std::string>& outputs,
                                          bool makes_folders) {
  return ForEachOutput(view, outputs, [&](Output& output) { return output.Share(makes_folders); });
}

absl::StatusOr<MovedOutputs> ShareOpenOutputs(const JobView& view,
                                              const std::set<std::string>& outputs, bool append) {
  return ForEachOutput(view, outputs, [&](Output& output) { return output.ShareOpen(append); });
}

void CopyLateOutputs(const JobRecord& job, int mount_fd) {
  const absl::StatusOr<UniqueFd> job_root = OpenJobRoot(mount_fd);
  if (!job_root.ok()) return;
  const std::vector<std::string> words = absl::StrSplit(LateOutputs(job_root->get()), '\0');
  std::map<std::string, std::string> folders;
  for (size_t i = 0; i + 2 < words.size(); i += 2) folders[words[i]] = words[i + 1];
  const JobView view(job, mount_fd, {.uid = job.uid()});
  for (const auto& [path, folder] : folders) {
    if (const absl::Status status = CopyLateOutput(view, path, folder); !status.ok()) {
      LogError("job ", job.job_id(), ": cannot save its output ", path, ": ", status.message());
    }
  }
}

}  // namespace wireup::cncu
