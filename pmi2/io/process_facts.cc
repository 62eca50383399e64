#include "pmi2/io/process_facts.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/file.h"
#include "common/proc.h"

namespace wireup::pmi {
namespace {

// Of one task.
constexpr size_t kMaxProcesses = 256;

std::vector<pid_t> Children(pid_t pid) {
  std::vector<pid_t> children;
  for (const std::string& thread :
       ListDirectory(absl::StrCat("/proc/", pid, "/task")).value_or(std::vector<std::string>())) {
    for (const absl::string_view word :
         absl::StrSplit(ReadProcFile(pid, absl::StrCat("task/", thread, "/children")), ' ')) {
      if (pid_t child = 0; absl::SimpleAtoi(word, &child)) children.push_back(child);
    }
  }
  return children;
}

}  // namespace

pid_t PidOf(const UniqueFd& process) {
  const std::string info = ReadProcFile(getpid(), absl::StrCat("fdinfo/", process.get()));
  return static_cast<pid_t>(LeadingNumber(EntryOf(info, "Pid:")));
}

pid_t Unwrap(pid_t pid) {
  for (size_t depth = 0; depth < kMaxProcesses && ReadProcFile(pid, "wchan") == "do_wait";
       ++depth) {
    const std::vector<pid_t> children = Children(pid);
    if (children.size() != 1) break;
    pid = children.front();
  }
  return pid;
}

char ProcessState(pid_t pid) {
  const std::string status = ReadProcFile(pid, "status");
  const absl::string_view state = EntryOf(status, "State:\t");
  return state.empty() ? '?' : state.front();
}

bool FamilyHoldsAny(pid_t pid, const std::set<uint32_t>& sockets) {
  std::vector<pid_t> family = {pid};
  for (size_t i = 0; i < std::min(family.size(), kMaxProcesses) && !sockets.empty(); ++i) {
    if (HoldsAny(family[i], sockets)) return true;
    const std::vector<pid_t> children = Children(family[i]);
    family.insert(family.end(), children.begin(), children.end());
  }
  return false;
}

}  // namespace wireup::pmi
