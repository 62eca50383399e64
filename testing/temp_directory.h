#ifndef WIREUP_TESTING_TEMP_DIRECTORY_H_
#define WIREUP_TESTING_TEMP_DIRECTORY_H_

#include <string>

#include "absl/strings/string_view.h"

namespace wireup {

// A fresh directory (mode 0755) under $TEST_TMPDIR or /tmp, removed with its contents on
// destruction. Aborts if it cannot do as asked.
class TempDirectory {
 public:
  TempDirectory();
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;
  ~TempDirectory();

  const std::string& path() const { return path_; }

  // The path of `name` inside.
  std::string Path(absl::string_view name) const;

  // Writes the file `name` (mode 0644), with the directories above it, and returns its path.
  std::string Write(absl::string_view name, absl::string_view contents) const;

 private:
  std::string path_;
};

}  // namespace wireup

#endif  // WIREUP_TESTING_TEMP_DIRECTORY_H_
