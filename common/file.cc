#include "common/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "common/status.h"

namespace wireup {
namespace {

absl::Status TooLarge(const std::string& path, size_t max_bytes) {
  return absl::OutOfRangeError(absl::StrCat(path, " is larger than ", max_bytes, " bytes"));
}

absl::Status FillAndSync(int fd, absl::string_view contents, mode_t mode) {
  if (ftruncate(fd, 0) != 0) return ErrnoError("truncate");
  if (fchmod(fd, mode) != 0) return ErrnoError("chmod");
  RETURN_IF_ERROR(WriteAll(fd, contents));
  if (fsync(fd) != 0) return ErrnoError("fsync");
  return absl::OkStatus();
}

absl::Status SyncDirectory(const std::string& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // EINVAL: this file system does not sync directories.
  if (!fd.valid() || (fsync(fd.get()) != 0 && errno != EINVAL)) {
    return ErrnoError("cannot sync ", path);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes) {
  // O_NONBLOCK, so that a FIFO is refused and not waited for.
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat info = {};
  if (!fd.valid() && errno == ENOENT) return ErrnoError("cannot read ", path);
  if (!fd.valid() || fstat(fd.get(), &info) != 0) {
    const absl::Status status = ErrnoError("cannot read ", path);
    return absl::IsNotFound(status) ? absl::UnavailableError(status.message()) : status;
  }
  if (!S_ISREG(info.st_mode)) {
    return absl::FailedPreconditionError(absl::StrCat(path, " is not a regular file"));
  }
  if (static_cast<size_t>(info.st_size) > max_bytes) return TooLarge(path, max_bytes);

  std::string contents;
  contents.reserve(info.st_size);
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd.get(), buffer.data(), buffer.size()));
    if (count < 0) return ErrnoError("cannot read ", path);
    if (count == 0) return contents;
    if (contents.size() + count > max_bytes) return TooLarge(path, max_bytes);
    contents.append(buffer.data(), count);
  }
}

absl::Status WriteAll(int fd, absl::string_view data) {
  while (!data.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, data.data(), data.size()));
    if (count < 0) return ErrnoError("write");
    data.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status ReplaceFile(const std::string& path, absl::string_view contents, mode_t mode) {
  // One fixed name, so that killed writers cannot pile up temporary files.
  const std::string temporary = path + ".new";
  ASSIGN_OR_RETURN(const FileLock lock, FileLock::Acquire(temporary));
  absl::Status status = FillAndSync(lock.fd(), contents, mode);
  if (status.ok() && rename(temporary.c_str(), path.c_str()) != 0) status = ErrnoError("rename");
  if (!status.ok()) {
    unlink(temporary.c_str());
    return WithContext(status, "cannot save ", path);
  }
  return SyncDirectory(ParentDirectory(path));
}

absl::Status RemoveFile(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) return ErrnoError("cannot remove ", path);
  return absl::OkStatus();
}

absl::Status MakeDirectories(const std::string& path, mode_t mode) {
  struct stat info = {};
  if (stat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode)) return absl::OkStatus();
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string prefix = path.substr(0, end);
    if (mkdir(prefix.c_str(), mode) == 0) {
      if (chmod(prefix.c_str(), mode) != 0) return ErrnoError("cannot set the mode of ", prefix);
      continue;
    }
    const absl::Status failure = ErrnoError("cannot make the directory ", prefix);
    if (stat(prefix.c_str(), &info) != 0 || !S_ISDIR(info.st_mode)) return failure;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ListDirectory(const std::string& path) {
  const auto close_directory = [](DIR* directory) { closedir(directory); };
  const std::unique_ptr<DIR, decltype(close_directory)> directory(opendir(path.c_str()));
  if (directory == nullptr) return ErrnoError("cannot list ", path);
  std::vector<std::string> names;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(directory.get());
    if (entry == nullptr) break;
    const absl::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) return ErrnoError("cannot list ", path);
  std::sort(names.begin(), names.end());
  return names;
}

absl::StatusOr<std::string> ResolvePath(const std::string& path) {
  std::array<char, PATH_MAX> resolved = {};
  if (realpath(path.c_str(), resolved.data()) == nullptr) return ErrnoError("cannot find ", path);
  return std::string(resolved.data());
}

std::string ReadLink(const std::string& path, int directory) {
  char target[PATH_MAX];
  const ssize_t size = readlinkat(directory, path.c_str(), target, sizeof target);
  return size < 0 ? "" : std::string(target, size);
}

std::string ParentDirectory(absl::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == absl::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

absl::StatusOr<FileLock> FileLock::Acquire(const std::string& path) { return Lock(path, LOCK_EX); }

absl::StatusOr<FileLock> FileLock::TryAcquire(const std::string& path) {
  return Lock(path, LOCK_EX | LOCK_NB);
}

absl::StatusOr<FileLock> FileLock::Lock(const std::string& path, int operation) {
  while (true) {
    UniqueFd fd(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!fd.valid()) return ErrnoError("cannot open ", path);
    if (TEMP_FAILURE_RETRY(flock(fd.get(), operation)) != 0) {
      return ErrnoError("cannot lock ", path);
    }
    FileLock lock(std::move(fd));
    struct stat locked = {};
    struct stat named = {};
    if (fstat(lock.fd(), &locked) != 0 || lstat(path.c_str(), &named) != 0) {
      if (errno == ENOENT) continue;
      return ErrnoError("cannot lock ", path);
    }
    if (locked.st_dev == named.st_dev && locked.st_ino == named.st_ino) return lock;
  }
}

FileLock::~FileLock() {
  // Unlock explicitly: a child that another thread forked may keep the descriptor open.
  if (fd_.valid()) flock(fd_.get(), LOCK_UN);
}

}  // namespace wireup
