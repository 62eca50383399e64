#include "slurm_plugins/container/srun_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "common/proc.h"

namespace wireup::slurm {
namespace {

std::vector<pid_t> Sruns() {
  std::vector<pid_t> sruns = ListProcesses().value_or(std::vector<pid_t>());
  std::erase_if(sruns, [](pid_t pid) { return !absl::StrContains(ProgramOf(pid), "/srun"); });
  return sruns;
}

using OpenFiles = std::map<std::string, std::string>;

// srun opens its outputs to append, whatever --open-mode says.
OpenFiles OutputsOf(pid_t srun) {
  OpenFiles files = OpenFilesOf(srun);
  std::erase_if(files, [srun](const auto& file) {
    const auto& [fd, path] = file;
    return fd == "1" || fd == "2" || !path.starts_with('/') ||
           (LeadingNumber(EntryOf(ReadProcFile(srun, "fdinfo/" + fd), "flags:"), 8) &
            (O_ACCMODE | O_APPEND)) != (O_WRONLY | O_APPEND);
  });
  return files;
}

// A shell's redirection is the job's own file. It is open also in the child that srun forks before
// it opens any.
std::set<std::string> NotInherited(const OpenFiles& files, pid_t srun,
                                   const std::vector<pid_t>& sruns) {
  const auto child = std::ranges::find_if(sruns, [srun](pid_t other) {
    return std::cmp_equal(LeadingNumber(EntryOf(ReadProcFile(other, "status"), "PPid:")), srun);
  });
  OpenFiles inherited = child == sruns.end() ? OpenFiles() : OpenFilesOf(*child);
  std::set<std::string> paths;
  for (const auto& [fd, path] : files) {
    if (inherited[fd] != path) paths.insert(path);
  }
  return paths;
}

}  // namespace

std::optional<OpenOutputs> OutputsOfSrun(const SrunQuestion& question) {
  std::optional<PortSockets> sockets;  // Slow to find, and seldom needed.
  const std::vector<pid_t> sruns = Sruns();
  for (const pid_t srun : sruns) {
    const OpenFiles outputs = OutputsOf(srun);
    if (outputs.empty()) continue;
    if (!sockets.has_value()) sockets = SocketsAtPort(getpid(), question.srun_port());
    if (HoldsAny(srun, sockets->listeners)) {
      return OpenOutputs{srun, question.uid(), NotInherited(outputs, srun, sruns),
                         question.append()};
    }
  }
  return std::nullopt;
}

}  // namespace wireup::slurm
