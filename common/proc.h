// Reads /proc. A process may end at any moment, and then has nothing to show. Thread-safe.

#ifndef WIREUP_COMMON_PROC_H_
#define WIREUP_COMMON_PROC_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace wireup {

absl::StatusOr<std::vector<pid_t>> ListProcesses();

// `name` is below /proc/PID.
std::string ReadProcFile(pid_t pid, absl::string_view name);

// The path of the program that it runs.
std::string ProgramOf(pid_t pid);

// The rest of the first entry of `text` that starts with `key`.
absl::string_view EntryOf(absl::string_view text, absl::string_view key, char separator = '\n');

// The number that `text` starts with, after any blanks, or 0.
uint32_t LeadingNumber(absl::string_view text, int base = 10);

// What it has open, by descriptor.
std::map<std::string, std::string> OpenFilesOf(pid_t pid);

// A socket goes by its inode's number.
std::set<uint32_t> SocketsOf(pid_t pid);
bool HoldsAny(pid_t pid, const std::set<uint32_t>& sockets);

// The TCP sockets in the network of `pid` that listen on `port`, and those connected to it.
struct PortSockets {
  std::set<uint32_t> listeners;
  std::set<uint32_t> callers;
};
PortSockets SocketsAtPort(pid_t pid, uint16_t port);

}  // namespace wireup

#endif  // WIREUP_COMMON_PROC_H_
