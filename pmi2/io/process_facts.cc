#include "pmi2/io/process_facts.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/file.h"

namespace wireup::pmi {
namespace {

constexpr size_t kMaxFileBytes = size_t{64} << 20;
// Of one task.
constexpr size_t kMaxProcesses = 256;

std::string Read(pid_t pid, absl::string_view name) {
  return ReadFile(absl::StrCat("/proc/", pid, "/", name), kMaxFileBytes).value_or("");
}

std::vector<std::string> List(pid_t pid, absl::string_view folder) {
  return ListDirectory(absl::StrCat("/proc/", pid, "/", folder))
      .value_or(std::vector<std::string>());
}

std::vector<pid_t> Children(pid_t pid) {
  std::vector<pid_t> children;
  for (const std::string& thread : List(pid, "task")) {
    for (const absl::string_view word :
         absl::StrSplit(Read(pid, absl::StrCat("task/", thread, "/children")), ' ')) {
      if (pid_t child = 0; absl::SimpleAtoi(word, &child)) children.push_back(child);
    }
  }
  return children;
}

}  // namespace

pid_t PidOf(const UniqueFd& process) {
  const std::string info =
      ReadFile(absl::StrCat("/proc/self/fdinfo/", process.get()), kMaxFileBytes).value_or("");
  for (absl::string_view line : absl::StrSplit(info, '\n')) {
    pid_t pid = 0;
    if (absl::ConsumePrefix(&line, "Pid:") && absl::SimpleAtoi(line, &pid)) return std::max(pid, 0);
  }
  return 0;
}

pid_t Unwrap(pid_t pid) {
  for (size_t depth = 0; depth < kMaxProcesses && Read(pid, "wchan") == "do_wait"; ++depth) {
    const std::vector<pid_t> children = Children(pid);
    if (children.size() != 1) break;
    pid = children.front();
  }
  return pid;
}

char ProcessState(pid_t pid) {
  constexpr absl::string_view kLabel = "\nState:\t";
  const std::string status = Read(pid, "status");
  const size_t at = status.find(kLabel.data(), 0, kLabel.size());
  return at == std::string::npos ? '?' : status[at + kLabel.size()];
}

std::set<std::string> SocketsAtPort(pid_t pid, uint16_t port) {
  enum Column : uint8_t { kLocal = 1, kRemote = 2, kState = 3, kInode = 9 };
  const std::string suffix = absl::StrFormat(":%04X", port);
  std::set<std::string> sockets;
  for (const absl::string_view line :
       absl::StrSplit(Read(pid, "net/tcp") + Read(pid, "net/tcp6"), '\n')) {
    const std::vector<absl::string_view> row = absl::StrSplit(line, ' ', absl::SkipEmpty());
    int state = 0;
    if (row.size() <= kInode || !absl::SimpleHexAtoi(row[kState], &state)) continue;
    if ((state == TCP_LISTEN && absl::EndsWith(row[kLocal], suffix)) ||
        (state == TCP_ESTABLISHED && absl::EndsWith(row[kRemote], suffix))) {
      sockets.insert(absl::StrCat("socket:[", row[kInode], "]"));
    }
  }
  return sockets;
}

bool HoldsAny(pid_t pid, const std::set<std::string>& sockets) {
  std::vector<pid_t> family = {pid};
  for (size_t i = 0; i < std::min(family.size(), kMaxProcesses) && !sockets.empty(); ++i) {
    for (const std::string& fd : List(family[i], "fd")) {
      std::error_code ignored;
      const std::string path = absl::StrCat("/proc/", family[i], "/fd/", fd);
      if (sockets.contains(std::filesystem::read_symlink(path, ignored))) return true;
    }
    const std::vector<pid_t> children = Children(family[i]);
    family.insert(family.end(), children.begin(), children.end());
  }
  return false;
}

}  // namespace wireup::pmi
