#include "drivers/job_firewall/cgroup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/file.h"
#include "common/status.h"

namespace wireup::job_firewall {
namespace {

constexpr char kOurPrefix[] = "/wireup_job_";

bool IsOurs(absl::string_view path) {
  return absl::StartsWith(path.substr(std::min(path.rfind('/'), path.size())), kOurPrefix);
}

absl::StatusOr<std::string> DirectoryOf(absl::string_view path) {
  // The second is where systemd puts it on a machine that uses cgroup v1.
  for (const char* root : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
    struct statfs system = {};
    if (statfs(root, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC) {
      return absl::StrCat(root, path);
    }
  }
  return absl::FailedPreconditionError(
      "cgroup v2 is mounted at neither /sys/fs/cgroup nor /sys/fs/cgroup/unified");
}

}  // namespace

absl::StatusOr<std::string> CgroupOf(pid_t pid) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(absl::StrCat("/proc/", pid, "/cgroup"), 65536));
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::ConsumePrefix(&line, "0::")) return std::string(line);
  }
  return absl::FailedPreconditionError("cgroup v2 is not mounted");
}

std::optional<std::string> SlurmJobCgroup(absl::string_view path) {
  // The job's own name is no guide: from Slurm 26.05 it is a SLUID.
  const std::vector<absl::string_view> names = absl::StrSplit(path, '/');
  for (size_t i = names.size() - 1; i > 2; --i) {
    if (absl::StartsWith(names[i - 1], "step_") && (names[i] == "slurm" || names[i] == "user")) {
      return absl::StrJoin(absl::MakeConstSpan(names).first(i - 1), "/");
    }
  }
  return std::nullopt;
}

std::string JobCgroup(absl::string_view path, uint32_t job_id, absl::string_view node) {
  const std::string name = absl::StrCat(kOurPrefix, job_id, "_", node);
  absl::ConsumeSuffix(&path, name);
  return SlurmJobCgroup(path).value_or(absl::StrCat(absl::StripSuffix(path, "/"), name));
}

std::string JobOfCgroup(absl::string_view path) {
  if (const std::optional<std::string> group = SlurmJobCgroup(path)) {
    return group->substr(group->rfind('/') + 1);
  }
  const size_t ours = path.rfind(kOurPrefix);
  if (ours == absl::string_view::npos) return "";
  path.remove_prefix(ours + absl::string_view(kOurPrefix).size());
  return std::string(path.substr(0, path.find('_')));
}

std::string JobOfSlurmstepd(absl::string_view path, uint32_t job_id) {
  return SlurmJobCgroup(path) ? JobOfCgroup(path) : absl::StrCat(job_id);
}

absl::StatusOr<Cgroup> Cgroup::Open(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string name, DirectoryOf(path));
  UniqueFd directory(open(name.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  struct stat status = {};
  if (!directory.valid() || fstat(directory.get(), &status) != 0) {
    return ErrnoError("cannot open ", name);
  }
  return Cgroup{.path = path,
                .id = status.st_ino,
                .directory = std::make_shared<const UniqueFd>(std::move(directory))};
}

absl::StatusOr<Cgroup> Cgroup::Make(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string name, DirectoryOf(path));
  if (IsOurs(path) && mkdir(name.c_str(), 0755) != 0 && errno != EEXIST) {
    return ErrnoError("cannot make ", name);
  }
  return Open(path);
}

bool Cgroup::is_ours() const { return IsOurs(path); }

int Cgroup::level() const { return static_cast<int>(std::ranges::count(path, '/')); }

bool Cgroup::Exists() const {
  return faccessat(directory->get(), "cgroup.events", F_OK, 0) == 0 || errno != ENOENT;
}

bool Cgroup::HasProcesses() const {
  const UniqueFd events(openat(directory->get(), "cgroup.events", O_RDONLY | O_CLOEXEC));
  std::array<char, 256> text = {};
  // In doubt the job runs on, and stays guarded.
  if (!events.valid() || read(events.get(), text.data(), text.size() - 1) < 0) return Exists();
  return !absl::StrContains(text.data(), "populated 0");
}

absl::Status Cgroup::Add(pid_t pid) const {
  const UniqueFd processes(openat(directory->get(), "cgroup.procs", O_WRONLY | O_CLOEXEC));
  return WithContext(
      processes.valid() ? WriteAll(processes.get(), absl::StrCat(pid)) : ErrnoError("open"),
      "cannot enter the cgroup ", path);
}

absl::Status Cgroup::Remove() const {
  if (!is_ours() || !Exists()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string name, DirectoryOf(path));
  return rmdir(name.c_str()) == 0 ? absl::OkStatus() : ErrnoError("cannot remove ", name);
}

}  // namespace wireup::job_firewall
