// Whole-file reading, durable writing and locking. Thread-safe. Every error names its path, and
// its code is NotFound only when the path does not exist.

#ifndef WIREUP_COMMON_FILE_H_
#define WIREUP_COMMON_FILE_H_

#include <fcntl.h>
#include <sys/types.h>

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/unique_fd.h"

namespace wireup {

// The contents of a regular file, which may be one of /proc's. OutOfRange beyond `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes);

// Writes all of `data` to a blocking descriptor.
absl::Status WriteAll(int fd, absl::string_view data);

// Makes `contents` the file at `path`. After a crash at any point, `path` is the old file or the
// new; after success the new one is on disk. Concurrent writers lock `path`.new in turn.
absl::Status ReplaceFile(const std::string& path, absl::string_view contents, mode_t mode = 0600);

// Unlinks a file. One that is already gone is no error.
absl::Status RemoveFile(const std::string& path);

// As `mkdir -p`. Each directory that it makes gets exactly `mode`, whatever the umask.
absl::Status MakeDirectories(const std::string& path, mode_t mode = 0755);

// The names in a directory, sorted, without "." and "..".
absl::StatusOr<std::vector<std::string>> ListDirectory(const std::string& path);

// The absolute form of `path`, without symbolic links.
absl::StatusOr<std::string> ResolvePath(const std::string& path);

// Where a symbolic link points, or else nothing. `path` may be relative to `directory`.
std::string ReadLink(const std::string& path, int directory = AT_FDCWD);

// "/a" for "/a/b", "/" for "/a", and "." for "a".
std::string ParentDirectory(absl::string_view path);

// An exclusive lock between threads and processes, released on destruction or when its holder
// dies. The holder may unlink or rename the file: those who wait then lock a fresh one.
class FileLock {
 public:
  // Creates `path` (mode 0600) if need be, and waits for the lock.
  static absl::StatusOr<FileLock> Acquire(const std::string& path);

  // The same, but Unavailable if another holds it.
  static absl::StatusOr<FileLock> TryAcquire(const std::string& path);

  FileLock(FileLock&&) = default;
  FileLock& operator=(FileLock&&) = delete;
  ~FileLock();

  // Open for reading and writing.
  int fd() const { return fd_.get(); }

 private:
  explicit FileLock(UniqueFd fd) : fd_(std::move(fd)) {}
  static absl::StatusOr<FileLock> Lock(const std::string& path, int operation);

  UniqueFd fd_;
};

}  // namespace wireup

#endif  // WIREUP_COMMON_FILE_H_
