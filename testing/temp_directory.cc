#include "testing/temp_directory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>

#include "common/file.h"
#include "common/log.h"
#include "common/remove_tree.h"
#include "common/status.h"

namespace wireup {
namespace {

void Require(const absl::Status& status) {
  if (status.ok()) return;
  LogError(status.message());
  std::abort();
}

}  // namespace

TempDirectory::TempDirectory() {
  const char* base = std::getenv("TEST_TMPDIR");
  path_ = absl::StrCat(base != nullptr ? base : "/tmp", "/wireup-XXXXXX");
  if (mkdtemp(path_.data()) == nullptr || chmod(path_.c_str(), 0755) != 0) {
    Require(ErrnoError("cannot make ", path_));
  }
}

TempDirectory::~TempDirectory() { Require(RemoveTree(path_)); }

std::string TempDirectory::Path(absl::string_view name) const {
  return absl::StrCat(path_, "/", name);
}

std::string TempDirectory::Write(absl::string_view name, absl::string_view contents) const {
  std::string path = Path(name);
  Require(MakeDirectories(ParentDirectory(path)));
  const UniqueFd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  Require(fd.valid() ? WriteAll(fd.get(), contents) : ErrnoError("cannot write ", path));
  return path;
}

}  // namespace wireup
