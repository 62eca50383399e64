#include "pmi2/pmix/step_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/file.h"
#include "common/remove_tree.h"
#include "common/status.h"
#include "pmi2/io/sockets.h"

namespace wireup::pmi {
namespace {

constexpr char kSharedMemory[] = "/dev/shm/";
constexpr size_t kMaxSharedMemoryNames = 65536;

UniqueFd OpenDirectory(const char* path) {
  return UniqueFd(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

// The user may own `parent`, and put a link to any file in the folder's place.
absl::Status MakeUsersDirectory(int parent, const std::string& path, const PmixOptions& options) {
  if (mkdirat(parent, path.c_str(), 0700) != 0) return ErrnoError("cannot make ", path);
  const UniqueFd made(openat(parent, path.c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!made.valid() || fchown(made.get(), options.user, options.group) != 0) {
    return ErrnoError("cannot give ", path, " to the job's user");
  }
  return absl::OkStatus();
}

}  // namespace

StepFiles::StepFiles(const PmixOptions& options, int first_rank) : options_(options) {
  if (options.server_directory.empty()) return;
  host_directory_ = absl::StrCat(options.server_directory, "/", first_rank);
}

StepFiles::~StepFiles() {
  for (const std::string& name : shared_memory_names_) {
    struct stat file = {};
    if (fstatat(shared_memory_.get(), name.c_str(), &file, AT_SYMLINK_NOFOLLOW) == 0 &&
        file.st_uid == options_.user) {
      unlinkat(shared_memory_.get(), name.c_str(), 0);
    }
  }
  if (!directory_name_.empty()) {
    RemoveTree(absl::StrCat("/proc/self/fd/", temporary_.get(), "/", directory_name_))
        .IgnoreError();
  }
  if (host_directory_.empty()) return;
  RemoveTree(host_directory_).IgnoreError();
  rmdir(options_.server_directory.c_str());
}

absl::Status StepFiles::Open() {
  ASSIGN_OR_RETURN(std::tie(from_task_, task_end_), SocketPair(SOCK_SEQPACKET));
  if (host_directory_.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(MakeDirectories(options_.server_directory));
  RETURN_IF_ERROR(RemoveTree(host_directory_));  // A requeued job has the same number.
  return MakeUsersDirectory(AT_FDCWD, host_directory_, options_);
}

void StepFiles::ShareTaskView() const {
  for (const char* path : {options_.temporary_directory.c_str(), kSharedMemory}) {
    SendWithDescriptor(task_end_.get(), "d", OpenDirectory(path).get(), MSG_DONTWAIT);
  }
}

std::string StepFiles::MakeDirectory() {
  char byte[1];
  ReceiveWithDescriptor(from_task_.get(), byte, temporary_);
  ReceiveWithDescriptor(from_task_.get(), byte, shared_memory_);
  uint64_t random = 0;
  if (getentropy(&random, sizeof random) != 0) return "";
  const std::string name = absl::StrCat("wireup.", absl::Hex(random, absl::kZeroPad16));
  if (!MakeUsersDirectory(temporary_.get(), name, options_).ok()) return "";
  directory_name_ = name;
  return absl::StrCat(options_.temporary_directory, "/", name);
}

void StepFiles::RemoveLater(absl::string_view path) {
  if (absl::ConsumePrefix(&path, kSharedMemory) && !absl::StrContains(path, '/') &&
      path.size() <= NAME_MAX && shared_memory_names_.size() < kMaxSharedMemoryNames) {
    shared_memory_names_.emplace(path);
  }
}

}  // namespace wireup::pmi
