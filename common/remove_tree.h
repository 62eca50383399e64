// Removes, as root, a tree that an untrusted user made and may still be changing. Thread-safe.
//
// The walk goes by descriptor. It follows no symbolic link, enters no mount, and needs two
// descriptors and no stack however deep the tree is. The directories above `path` are trusted.

#ifndef WIREUP_COMMON_REMOVE_TREE_H_
#define WIREUP_COMMON_REMOVE_TREE_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace wireup {

// To measure a file slows its removal by a seventh, so one call measures no more than these.
inline constexpr uint64_t kMaxMeasuredFiles = 10'000;

struct RemovedCounts {
  uint64_t files = 0;  // All that is not a directory.
  uint64_t directories = 0;
  uint64_t bytes = 0;  // Of the measured files whose last link was removed.
  uint64_t unmeasured_files = 0;
};

// Removes `path` and all below it, and adds that to `counts`. A missing `path` is no error.
// What cannot be removed, such as a mount point, stays: the rest goes, and the error names it.
absl::Status RemoveTree(const std::string& path, RemovedCounts* counts = nullptr);

// The same for what is inside an open directory, which itself stays and may be a mount's root.
// It counts no bytes, which is faster: the caller can ask the file system.
absl::Status EmptyDirectory(int directory_fd, RemovedCounts* counts = nullptr);

}  // namespace wireup

#endif  // WIREUP_COMMON_REMOVE_TREE_H_
