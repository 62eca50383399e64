#include "common/remove_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "common/file.h"
#include "common/status.h"
#include "common/unique_fd.h"

namespace wireup {
namespace {

constexpr int kOpenDirectory = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
constexpr uint64_t kBlockBytes = 512;

// One depth-first removal. Only the current directory is open; the way back is "..", checked
// against the inode that the walk came from.
class Remover {
 public:
  Remover(RemovedCounts* counts, bool count_bytes)
      : counts_(counts != nullptr ? counts : &uncounted_), count_bytes_(count_bytes) {}

  // Removes the entry `only` of `top`, or all its entries if that is null.
  absl::Status Run(UniqueFd top, const char* only) {
    struct stat info = {};
    if (!top.valid() || fstat(top.get(), &info) != 0) return ErrnoError("cannot open directory");
    current_ = std::move(top);
    device_ = info.st_dev;
    levels_.push_back({.inode = info.st_ino});
    if (only != nullptr) {
      RemoveOrQueue(only, DT_UNKNOWN);
    } else {
      Sweep();
    }
    while (true) {
      if (!levels_.back().queued.empty()) {
        Descend();
      } else if (levels_.size() > 1) {
        RETURN_IF_ERROR(Ascend());
      } else {
        return first_error_;
      }
    }
  }

 private:
  struct Level {
    ino_t inode = 0;
    std::vector<std::string> queued;  // Subdirectories to empty. The walk is inside the last.
  };

  void Sweep() {
    while (true) {
      const ssize_t size = getdents64(current_.get(), buffer_.data(), buffer_.size());
      if (size < 0) NoteFailure(".");
      if (size <= 0) return;
      std::vector<const dirent64*> entries;
      for (ssize_t offset = 0; offset < size; offset += entries.back()->d_reclen) {
        entries.push_back(reinterpret_cast<const dirent64*>(&buffer_[offset]));
      }
      // On a disk this is the faster order.
      std::ranges::sort(entries, {}, &dirent64::d_ino);
      for (const dirent64* entry : entries) {
        const absl::string_view name = entry->d_name;
        if (name != "." && name != "..") RemoveOrQueue(entry->d_name, entry->d_type);
      }
    }
  }

  void RemoveOrQueue(const char* name, unsigned char type) {
    // Skip stat for a known directory: it may be the mount point of a server that hangs.
    if (type != DT_DIR) {
      struct stat info = {};
      const bool measures = count_bytes_ && measured_ < kMaxMeasuredFiles;
      if ((measures || type == DT_UNKNOWN) &&
          fstatat(current_.get(), name, &info, AT_SYMLINK_NOFOLLOW) != 0) {
        return NoteFailure(name);
      }
      if (!S_ISDIR(info.st_mode)) {
        if (unlinkat(current_.get(), name, 0) != 0) return NoteFailure(name);
        ++counts_->files;
        if (count_bytes_) ++(measures ? measured_ : counts_->unmeasured_files);
        if (measures && info.st_nlink == 1) counts_->bytes += info.st_blocks * kBlockBytes;
        return;
      }
    }
    // This also finds mount points, bind mounts of the same device included: they give EBUSY.
    if (RemoveEmptyDirectory(name)) return;
    if (errno != ENOTEMPTY && errno != EEXIST) return NoteFailure(name);
    levels_.back().queued.emplace_back(name);
  }

  bool RemoveEmptyDirectory(const char* name) {
    if (unlinkat(current_.get(), name, AT_REMOVEDIR) != 0) return false;
    ++counts_->directories;
    return true;
  }

  void Descend() {
    const std::string& name = levels_.back().queued.back();
    UniqueFd child(openat(current_.get(), name.c_str(), kOpenDirectory));
    struct stat info = {};
    if (child.valid() && fstat(child.get(), &info) == 0) {
      if (info.st_dev == device_) {
        current_ = std::move(child);
        levels_.push_back({.inode = info.st_ino});
        return Sweep();
      }
      errno = EXDEV;
    }
    NoteFailure(name);
    levels_.back().queued.pop_back();
  }

  absl::Status Ascend() {
    levels_.pop_back();
    current_.reset(openat(current_.get(), "..", kOpenDirectory));
    struct stat info = {};
    if (!current_.valid() || fstat(current_.get(), &info) != 0) {
      return ErrnoError("cannot return to a directory");
    }
    if (info.st_dev != device_ || info.st_ino != levels_.back().inode) {
      return absl::AbortedError("a directory was moved while it was being removed");
    }
    const std::string& name = levels_.back().queued.back();
    if (!RemoveEmptyDirectory(name.c_str())) NoteFailure(name);
    levels_.back().queued.pop_back();
    return absl::OkStatus();
  }

  // Keeps the first cause: the directories above it then fail only because of it.
  void NoteFailure(absl::string_view name) {
    const int error = errno;
    if (error == ENOENT || !first_error_.ok()) return;
    const std::string quoted = absl::StrCat("\"", absl::CHexEscape(name), "\"");
    first_error_ = error == EBUSY || error == EXDEV
                       ? absl::FailedPreconditionError(quoted + " is a mount point")
                       : absl::ErrnoToStatus(error, quoted);
  }

  RemovedCounts uncounted_;
  RemovedCounts* counts_;
  bool count_bytes_;
  uint64_t measured_ = 0;
  UniqueFd current_;
  dev_t device_ = 0;
  std::vector<Level> levels_;
  std::vector<char> buffer_ = std::vector<char>(65536);
  absl::Status first_error_;
};

}  // namespace

absl::Status RemoveTree(const std::string& path, RemovedCounts* counts) {
  absl::string_view trimmed = path;
  while (absl::ConsumeSuffix(&trimmed, "/")) {
  }
  const std::string name(trimmed.substr(trimmed.rfind('/') + 1));
  if (name.empty() || name == "." || name == "..") {
    return absl::InvalidArgumentError(absl::StrCat("refusing to remove \"", path, "\""));
  }
  UniqueFd parent(open(ParentDirectory(trimmed).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!parent.valid() && errno == ENOENT) return absl::OkStatus();
  if (!parent.valid()) return ErrnoError("cannot remove ", path);
  Remover remover(counts, /*count_bytes=*/counts != nullptr);
  return WithContext(remover.Run(std::move(parent), name.c_str()), "cannot remove ", path);
}

absl::Status EmptyDirectory(int directory_fd, RemovedCounts* counts) {
  return Remover(counts, /*count_bytes=*/false)
      .Run(UniqueFd(openat(directory_fd, ".", kOpenDirectory)), nullptr);
}

}  // namespace wireup
