#include "drivers/job_firewall/slurm_listener.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/file.h"
#include "common/ranges.h"
#include "drivers/net/interfaces.h"

namespace wireup::job_firewall {
namespace {

constexpr uint64_t kSlurmsBacklog = 4096;
constexpr size_t kMaxProcFileBytes = 64 << 20;

std::string ReadProc(pid_t pid, absl::string_view name) {
  return ReadFile(absl::StrCat("/proc/", pid, "/", name), kMaxProcFileBytes).value_or("");
}

bool IsSlurmCommand(pid_t pid) {
  std::error_code error;
  const auto program = std::filesystem::read_symlink(absl::StrCat("/proc/", pid, "/exe"), error);
  const auto name = program.filename();
  return name == "srun" || name == "salloc" || name == "sattach";
}

bool Blocks(const net::Descriptor& descriptor) {
  constexpr std::string_view kFlags = "flags:";
  const std::string info = ReadProc(descriptor.pid, absl::StrCat("fdinfo/", descriptor.fd));
  const size_t flags = info.find(kFlags);
  return flags != std::string::npos &&
         (std::strtol(&info[flags + kFlags.size()], nullptr, 8) & O_NONBLOCK) == 0;
}

// The listeners of an MPI library in the same process do not block.
bool IsLibpmis(const net::Descriptor& descriptor) {
  return Blocks(descriptor) &&
         absl::StrContains(ReadProc(descriptor.pid, "maps"), "/libslurm_pmi.so");
}

}  // namespace

bool HasSlurmsBacklog(const net::Socket& listener) {
  const auto limit = ParseDecimal(net::ReadSysctl("core/somaxconn").value_or(""));
  return listener.backlog() == std::min(kSlurmsBacklog, limit.value_or(kSlurmsBacklog));
}

bool IsHeldBySlurm(const net::Socket& listener) {
  return std::ranges::any_of(net::OwnersDescriptors(listener), [](const net::Descriptor& held) {
    return IsSlurmCommand(held.pid) || IsLibpmis(held);
  });
}

}  // namespace wireup::job_firewall
