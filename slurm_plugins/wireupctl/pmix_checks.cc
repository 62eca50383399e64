#include "slurm_plugins/wireupctl/pmix_checks.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/strings/str_split.h"
#include "common/file.h"
#include "common/spawn.h"
#include "common/status.h"
#include "common/unique_fd.h"
#include "pmi2/launch/mpi_libraries.h"
#include "pmi2/pmix/peer.h"

namespace wireup::wireupctl {
namespace {

// The first line that `program --trial` prints, which names libpmix. If it fails, that line is the
// error. As slurmstepd does, this gives the program none of the administrator's variables.
absl::StatusOr<std::string> RunTrial(const std::string& program) {
  const absl::StatusOr<std::string> output = OutputOf({program, {program, "--trial"}});
  const std::vector<std::string> lines =
      absl::StrSplit(output.ok() ? absl::string_view(*output) : output.status().message(), '\n');
  if (output.ok()) return lines[0];
  if (!absl::IsFailedPrecondition(output.status())) return output;
  return absl::FailedPreconditionError(absl::StrCat(program, " --trial fails: ", lines[0]));
}

absl::Status TrySocketTable() {
  const UniqueFd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback) != 0 ||
      listen(listener.get(), 1) != 0) {
    return ErrnoError("cannot listen on 127.0.0.1");
  }
  return pmi::CheckSocketTable(net::OpenSocketTable(), listener.get());
}

}  // namespace

void CheckPmix(const std::string& plugin, Findings& findings) {
  constexpr char kOtherwise[] = "; or put PmiServePmix=no in wireup.conf";
  const std::string program = absl::StrCat(ParentDirectory(plugin), "/", pmi::kPmixHostName);
  if (const absl::StatusOr<std::string> version = RunTrial(program); version.ok()) {
    findings.Ok("PMIx will be served with " + *version);
  } else {
    findings.Fault(
        absl::StrCat("PMIx: ", version.status().message()),
        absl::StrCat("install libpmix, and ", pmi::kPmixHostName, " beside ", plugin, kOtherwise));
  }
  if (const absl::Status table = TrySocketTable(); table.ok()) {
    findings.Ok("the kernel says who owns a socket");
  } else {
    findings.Fault(absl::StrCat("PMIx: ", table.message()),
                   absl::StrCat("modprobe tcp_diag", kOtherwise));
  }
}

void CheckEnroot(Findings& findings) {
  const char* chosen = std::getenv("ENROOT_SYSCONF_PATH");
  const std::string hooks = absl::StrCat(chosen != nullptr ? chosen : "/etc/enroot", "/hooks.d");
  const auto runs = [&](const char* hook) { return access((hooks + hook).c_str(), X_OK) == 0; };
  if (!runs("/50-slurm-pmi.sh") || runs("/60-wireup.sh")) return;
  findings.Fault("under enroot and --mpi=pmi2, each rank of Open MPI would run as a job of its own",
                 "copy share/wireup/60-wireup.sh to " + hooks);
}

}  // namespace wireup::wireupctl
