#include "common/proc.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/file.h"
#include "common/status.h"

namespace wireup {

absl::StatusOr<std::vector<pid_t>> ListProcesses() {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory("/proc"));
  std::vector<pid_t> pids;
  for (const std::string& name : names) {
    if (const uint32_t pid = LeadingNumber(name); pid != 0) pids.push_back(static_cast<pid_t>(pid));
  }
  return pids;
}

std::string ReadProcFile(pid_t pid, absl::string_view name) {
  return ReadFile(absl::StrCat("/proc/", pid, "/", name), size_t{64} << 20).value_or("");
}

std::string ProgramOf(pid_t pid) { return ReadLink(absl::StrCat("/proc/", pid, "/exe")); }

absl::string_view EntryOf(absl::string_view text, absl::string_view key, char separator) {
  for (absl::string_view entry : absl::StrSplit(text, separator)) {
    if (absl::ConsumePrefix(&entry, key)) return entry;
  }
  return "";
}

uint32_t LeadingNumber(absl::string_view text, int base) {
  const uint64_t number = std::strtoull(std::string(text.substr(0, 32)).c_str(), nullptr, base);
  return number > UINT32_MAX ? 0 : number;
}

std::map<std::string, std::string> OpenFilesOf(pid_t pid) {
  const std::string directory = absl::StrCat("/proc/", pid, "/fd/");
  std::map<std::string, std::string> files;
  for (const std::string& fd : ListDirectory(directory).value_or(std::vector<std::string>())) {
    files[fd] = ReadLink(directory + fd);
  }
  return files;
}

std::set<uint32_t> SocketsOf(pid_t pid) {
  std::set<uint32_t> sockets;
  for (const auto& [fd, path] : OpenFilesOf(pid)) {
    absl::string_view rest = path;
    if (absl::ConsumePrefix(&rest, "socket:[")) sockets.insert(LeadingNumber(rest));
  }
  return sockets;
}

bool HoldsAny(pid_t pid, const std::set<uint32_t>& sockets) {
  return std::ranges::any_of(SocketsOf(pid), [&](uint32_t held) { return sockets.contains(held); });
}

PortSockets SocketsAtPort(pid_t pid, uint16_t port) {
  enum Column : uint8_t { kLocal = 1, kRemote = 2, kState = 3, kInode = 9 };
  const std::string suffix = absl::StrFormat(":%04X", port);
  PortSockets sockets;
  for (const absl::string_view line :
       absl::StrSplit(ReadProcFile(pid, "net/tcp") + ReadProcFile(pid, "net/tcp6"), '\n')) {
    const std::vector<absl::string_view> row = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (row.size() <= kInode) continue;
    const uint32_t state = LeadingNumber(row[kState], 16);
    if (state == TCP_LISTEN && absl::EndsWith(row[kLocal], suffix)) {
      sockets.listeners.insert(LeadingNumber(row[kInode]));
    } else if (state == TCP_ESTABLISHED && absl::EndsWith(row[kRemote], suffix)) {
      sockets.callers.insert(LeadingNumber(row[kInode]));
    }
  }
  return sockets;
}

}  // namespace wireup
