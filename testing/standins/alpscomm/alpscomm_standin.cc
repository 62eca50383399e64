#include "testing/standins/alpscomm/alpscomm_standin.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/file.h"

namespace wireup {
namespace {

UniqueFd Create(const std::string& path, int flags) {
  UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666));
  if (file.valid()) fchmod(file.get(), 0666);
  return file;
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

void AlpscommStandin::Break(absl::string_view call) const { Create(Path("broken", call), 0); }
void AlpscommStandin::Mend(absl::string_view call) const { unlink(Path("broken", call).c_str()); }
bool AlpscommStandin::IsBroken(absl::string_view call) const {
  return Exists(Path("broken", call));
}

std::vector<std::string> AlpscommStandin::Calls(absl::string_view prefix) const {
  const std::string text = ReadFile(Path("calls", "log"), 1 << 24).value_or("");
  return absl::StrSplit(text, '\n', [&](absl::string_view line) {
    return !line.empty() && absl::StartsWith(line, prefix);
  });
}

void AlpscommStandin::Record(const std::string& call) const {
  WriteAll(Create(Path("calls", "log"), O_APPEND).get(), call + "\n").IgnoreError();
}

int AlpscommStandin::Lease() const {
  int id = 1;
  while (!Create(Path("issued", absl::StrCat(id)), O_EXCL).valid() && errno == EEXIST) ++id;
  return id;
}

bool AlpscommStandin::IsLeased(int id) const {
  return Exists(Path("issued", absl::StrCat(id))) && !Exists(Path("ended", absl::StrCat(id)));
}

void AlpscommStandin::EndLease(int id) const { Create(Path("ended", absl::StrCat(id)), 0); }

std::vector<int> AlpscommStandin::LeasedIds() const {
  std::vector<int> ids;
  for (int id = 1; Exists(Path("issued", absl::StrCat(id))); ++id) {
    if (IsLeased(id)) ids.push_back(id);
  }
  return ids;
}

std::string AlpscommStandin::Path(absl::string_view kind, absl::string_view name) const {
  return absl::StrCat(directory_, "/", kind, ".", name);
}

}  // namespace wireup
