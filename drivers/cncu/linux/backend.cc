#include "drivers/cncu/linux/backend.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <utility>

#include "common/file.h"
#include "common/log.h"
#include "common/remove_tree.h"
#include "common/status.h"
#include "drivers/cncu/linux/ipc_namespace.h"
#include "drivers/cncu/linux/job_view.h"
#include "drivers/cncu/linux/layout.h"
#include "drivers/cncu/linux/mounts.h"
#include "drivers/cncu/linux/outputs.h"
#include "drivers/cncu/linux/processes.h"
#include "drivers/cncu/linux/scratch_thread.h"

namespace wireup::cncu {
namespace {

// How long End waits for killed processes to exit. A later End deals with those that take longer.
constexpr absl::Duration kKillTimeout = absl::Seconds(5);

struct Reclaimed {
  SystemVCounts system_v;
  RemovedCounts queues;
  RemovedCounts files;
  KillResult processes;

  std::string Summary() const {
    return absl::StrCat(
        system_v.segments + system_v.semaphore_sets + system_v.queues + queues.files,
        " IPC objects (", system_v.segments, " shm, ", system_v.semaphore_sets, " sem, ",
        system_v.queues, " msg, ", queues.files, " mqueue), ", files.files, " files, ",
        system_v.bytes + files.bytes, " bytes, ", processes.killed, " processes",
        files.unmeasured_files == 0
            ? ""
            : absl::StrCat("; the bytes leave out ", files.unmeasured_files, " files"));
  }
};

// What is below kJobRoot. Never the job's /tmp itself, on which a site may have mounted anything.
struct Inside {
  UniqueFd ipc;
  UniqueFd files;
  UniqueFd queues;
};

// A job of root's can unmount these, so each may be missing.
absl::StatusOr<Inside> OpenInside(int mount_fd) {
  Inside inside;
  RETURN_IF_ERROR(InMountNamespace(mount_fd, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(inside.ipc, OpenPinned(kJobIpcNamespace));
    const auto open_below = [](const char* name) {
      return open(absl::StrCat(kJobRoot, "/", name).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    };
    inside.files.reset(open_below(kFilesName));
    inside.queues.reset(open_below(kQueuesName));
    return absl::OkStatus();
  }));
  return inside;
}

absl::Status EmptyNamespaces(const JobRecord& job, int mount_fd, Reclaimed& reclaimed) {
  ASSIGN_OR_RETURN(const Inside inside, OpenInside(mount_fd));
  ASSIGN_OR_RETURN(reclaimed.processes,
                   KillProcessesInside(mount_fd, inside.ipc.get(), kKillTimeout, Clock::Real()));
  CopyLateOutputs(job, mount_fd);
  if (struct statfs memory = {}; fstatfs(inside.files.get(), &memory) == 0) {
    reclaimed.files.bytes += (memory.f_blocks - memory.f_bfree) * memory.f_bsize;
  }
  // What these cannot remove, such as a mount point, is freed with the namespace.
  EmptyDirectory(inside.files.get(), &reclaimed.files).IgnoreError();
  EmptyDirectory(inside.queues.get(), &reclaimed.queues).IgnoreError();
  if (!inside.ipc.valid()) return absl::OkStatus();
  return OnScratchThread(
      [&] { return RemoveSystemVObjects(inside.ipc.get(), reclaimed.system_v); });
}

// systemd-tmpfiles spares a locked directory when it removes old files from /tmp. The lock lasts
// as long as this process.
void LockAgainstCleaners(const std::string& storage) {
  const int fd = open(storage.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd >= 0) flock(fd, LOCK_SH | LOCK_NB);
}

class LinuxBackend final : public Backend, public Isolation {
 public:
  LinuxBackend(std::string directory, std::vector<std::string> visible_paths)
      : directory_(std::move(directory)), visible_paths_(std::move(visible_paths)) {}

  absl::Status Create(const JobRecord& job) override {
    if (job.inherited()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const UniqueFd pinned, OpenPinned(PinPath(job)));
    if (pinned.valid()) return absl::AlreadyExistsError("its namespaces exist");
    ASSIGN_OR_RETURN(const UniqueFd made, MakeNamespaces(job, visible_paths_));
    return Pin(made.get(), PinPath(job));
  }

  absl::StatusOr<Ending> End(const JobRecord& job) override {
    Reclaimed reclaimed;
    ASSIGN_OR_RETURN(UniqueFd pinned, OpenPinned(PinPath(job)));
    const bool existed = pinned.valid();
    if (existed) RETURN_IF_ERROR(EmptyNamespaces(job, pinned.get(), reclaimed));
    pinned.reset();

    const std::set<pid_t>& survivors = reclaimed.processes.survivors;
    // While processes survive the pin stays, because the next End finds them through it.
    absl::Status status = survivors.empty() ? Unpin(PinPath(job)) : absl::OkStatus();
    for (const JobRecord::Directory& directory : job.directories()) {
      if (!directory.storage().empty()) {
        status.Update(RemoveTree(directory.storage(), &reclaimed.files));
      }
    }
    RETURN_IF_ERROR(status);

    Ending ending;
    if (existed || reclaimed.files.files > 0) ending.reclaimed = reclaimed.Summary();
    if (!survivors.empty()) {
      ending.waiting_for =
          absl::StrCat(survivors.size(), " killed processes to exit, such as ", *survivors.begin());
    }
    return ending;
  }

  absl::Status Join(const JobRecord& job, const JoinRequest& /*request*/) override {
    if (access(JobMarker(job.job_id()).c_str(), F_OK) != 0) {
      ASSIGN_OR_RETURN(const UniqueFd mount_fd, OpenNamespace(job));
      if (!mount_fd.valid()) return absl::OkStatus();
      RETURN_IF_ERROR(EnterMountNamespace(mount_fd.get()));
    }
    const UniqueFd ipc(open(kJobIpcNamespace, O_RDONLY | O_CLOEXEC));
    if (!ipc.valid() || setns(ipc.get(), CLONE_NEWIPC) != 0) {
      return ErrnoError("cannot enter the IPC namespace");
    }
    return absl::OkStatus();
  }

  // Each of the step's processes has joined by itself.
  absl::Status Attach(const JobRecord& /*job*/, uint64_t /*process_container*/) override {
    return absl::OkStatus();
  }

  absl::StatusOr<UniqueFd> OpenNamespace(const JobRecord& job) override {
    ASSIGN_OR_RETURN(UniqueFd pinned, OpenPinned(PinPath(job)));
    if (pinned.valid() || job.inherited()) return pinned;
    return absl::NotFoundError(absl::StrCat("no namespace is mounted at ", PinPath(job)));
  }

  bool IsInside(const JobRecord& job, pid_t process) override {
    const absl::StatusOr<UniqueFd> jobs = OpenPinned(PinPath(job));
    const absl::StatusOr<UniqueFd> its = OpenPinned(absl::StrCat("/proc/", process, "/ns/mnt"));
    return jobs.ok() && its.ok() && IsSameFile(jobs->get(), its->get());
  }

  absl::Status PrepareJob(const JobRecord& job, const JobUser& user,
                          const std::string& work_dir) override {
    ASSIGN_OR_RETURN(const UniqueFd mount_fd, OpenNamespace(job));
    const JobView view(job, mount_fd.get(), user);
    RETURN_IF_ERROR(view.ShareStartingDirectory(work_dir));
    const absl::Status shared =
        view.ShareMissing({job.node_paths().begin(), job.node_paths().end()});
    if (!shared.ok()) LogError("job ", job.job_id(), ": ", shared.message());
    for (const JobRecord::Directory& directory : job.directories()) {
      LockAgainstCleaners(directory.storage());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<MovedOutputs> PrepareStep(const JobRecord& job, const StepFiles& files) override {
    ASSIGN_OR_RETURN(const UniqueFd mount_fd, OpenNamespace(job));
    const JobView view(job, mount_fd.get(), files.user);
    RETURN_IF_ERROR(view.ShareMissing({files.work_dir}));
    RETURN_IF_ERROR(view.ShareMissing(files.inputs));
    return ShareOutputs(view, files.outputs, files.makes_folders);
  }

  absl::StatusOr<MovedOutputs> KeepOpenOutputs(const JobRecord& job,
                                               const OpenOutputs& outputs) override {
    ASSIGN_OR_RETURN(const UniqueFd mount_fd, OpenNamespace(job));
    return ShareOpenOutputs(JobView(job, mount_fd.get(), {.uid = job.uid()}), outputs.paths,
                            outputs.append);
  }

  absl::Status EnterFiles(const JobRecord& job) override {
    // Such a record does not say which directories are private, so outputs are opened on the node.
    if (job.inherited()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const UniqueFd mount_fd, OpenNamespace(job));
    // A thread cannot change its mount namespace while it shares its root with other threads.
    if (unshare(CLONE_FS) != 0) return ErrnoError("unshare");
    return EnterMountNamespace(mount_fd.get());
  }

  // The process exits when its Join fails, and the kernel then frees the namespaces.
  void UndoLateEntry(const JobRecord& /*job*/) override {}

  Isolation* isolation() override { return this; }

 private:
  std::string PinPath(const JobRecord& job) const {
    return absl::StrCat(directory_, "/", job.job_id(), ".ns");
  }

  const std::string directory_;
  const std::vector<std::string> visible_paths_;
};

}  // namespace

absl::Status CheckPrivateDirectory(const PrivateDirectory& directory) {
  for (const std::string& path : {directory.path, directory.backing}) {
    struct stat info = {};
    if (!path.empty() && (stat(path.c_str(), &info) != 0 || !S_ISDIR(info.st_mode))) {
      return absl::FailedPreconditionError(
          absl::StrCat(path, " is no directory; change CncuDirectories, or run: mkdir -p ", path));
    }
  }
  return directory.backing.empty() ? absl::OkStatus() : CheckBacking(directory.backing);
}

absl::Status PlanDirectories(const Options& options, JobRecord& job) {
  job.set_memory_size(options.memory_size);
  for (const std::string& path : options.node_paths) job.add_node_paths(path);
  for (PrivateDirectory wanted : options.directories) {
    if (const absl::Status usable = CheckPrivateDirectory(wanted); !usable.ok()) {
      wanted.backing.clear();
      const bool exists = CheckPrivateDirectory(wanted).ok();
      LogError("job ", job.job_id(), exists ? " keeps in memory its " : " gets no private ",
               wanted.path, ": ", usable.message());
      if (!exists) continue;
    }
    JobRecord::Directory& directory = *job.add_directories();
    directory.set_path(wanted.path);
    if (wanted.backing.empty()) continue;
    // The name is unpredictable, so `backing` may be a directory in which anyone can write.
    uint64_t nonce = 0;
    if (getentropy(&nonce, sizeof(nonce)) != 0) return ErrnoError("getentropy");
    directory.set_storage(absl::StrCat(wanted.backing, "/wireup-job-", job.job_id(), ".",
                                       absl::Hex(nonce, absl::kZeroPad16)));
  }
  return absl::OkStatus();
}

std::unique_ptr<Backend> NewLinuxBackend(const std::string& directory,
                                         std::vector<std::string> visible_paths) {
  visible_paths.push_back(ParentDirectory(directory));
  return std::make_unique<LinuxBackend>(directory, std::move(visible_paths));
}

}  // namespace wireup::cncu
