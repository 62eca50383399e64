#include "drivers/job_firewall/diagnose.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <string>

#include "common/status.h"
#include "common/unique_fd.h"
#include "drivers/job_firewall/cgroup.h"
#include "drivers/job_firewall/options.h"
#include "drivers/job_firewall/rules.h"
#include "drivers/net/interfaces.h"
#include "drivers/net/nftables.h"
#include "drivers/net/sockets.h"

namespace wireup::job_firewall {
namespace {

constexpr uint16_t kTrialPort = 5000;

UniqueFd NewSocket() {
  UniqueFd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval timeout = {.tv_sec = 5};
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
  return fd;
}

// A socket stays in the cgroup in which it was made.
absl::Status TryConnections(const Cgroup& outside, const Cgroup& job) {
  const UniqueFd stranger = NewSocket();
  RETURN_IF_ERROR(job.Add(getpid()));
  const UniqueFd listener = NewSocket();
  const UniqueFd member = NewSocket();
  RETURN_IF_ERROR(outside.Add(getpid()));

  ifreq loopback = {.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
  const sockaddr_in port = {
      .sin_family = AF_INET, .sin_port = htons(kTrialPort), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const auto* address = reinterpret_cast<const sockaddr*>(&port);
  if (ioctl(listener.get(), SIOCSIFFLAGS, &loopback) != 0 ||
      bind(listener.get(), address, sizeof(port)) != 0 || listen(listener.get(), 2) != 0) {
    return ErrnoError("cannot listen in a trial network");
  }
  if (connect(member.get(), address, sizeof(port)) != 0) {
    return ErrnoError("the job cannot reach its own port");
  }
  if (connect(stranger.get(), address, sizeof(port)) == 0) {
    return absl::FailedPreconditionError(
        "a stranger got in. Inside a cgroup namespace the firewall needs Linux 6.12");
  }
  return errno == ECONNREFUSED ? absl::OkStatus() : ErrnoError("a stranger got no refusal");
}

absl::Status Try(const Options& options, Diagnosis& diagnosis) {
  const auto check = [&](const char* subject, const absl::Status& result, const char* fix) {
    diagnosis.checks.push_back({.subject = subject, .result = WithFix(result, fix)});
    return result.ok();
  };
  const absl::StatusOr<std::string> path = CgroupOf(getpid());
  const absl::StatusOr<Cgroup> outside = path.ok() ? Cgroup::Open(*path) : path.status();
  const absl::StatusOr<Cgroup> job =
      outside.ok()
          ? Cgroup::Make(absl::StrCat(*path == "/" ? "" : *path, "/wireup_job_trial_", getpid()))
          : outside.status();
  if (!check("cgroup v2", job.status(), "mount it there, writable")) return absl::OkStatus();

  const Site site = {.greeting_port = options.port};
  const Guard guard = {.job_id = 1, .tag = 1, .groups = {*job}};
  if (check("nftables",
            net::ApplyNftables(TableScript(site, /*keep_counters=*/false) +
                               GuardScript(site, guard) + LevelScript(job->level())),
            "install libnftables 1.0, and use Linux 5.13 or later with the modules nft_socket, "
            "nft_tproxy, nft_fib_inet, nft_log, nfnetlink_log and nft_reject_inet")) {
    diagnosis.checks.push_back(
        {.subject = "a trial job reaches its port, and a stranger is refused",
         .result = TryConnections(*outside, *job)});
  }
  check("socket listing", net::ListenersOn(kTrialPort).status(), "try: modprobe tcp_diag");
  return job->Remove();
}

}  // namespace

absl::StatusOr<Diagnosis> Diagnose(const Settings& settings) {
  ASSIGN_OR_RETURN(const Options options, ReadOptions(settings));
  Diagnosis diagnosis = {.backend = "linux"};
  const absl::StatusOr<UniqueFd> network = net::NewNamespace();
  const absl::Status status =
      network.ok() ? net::InNamespace(network->get(), [&] { return Try(options, diagnosis); })
                   : WithFix(network.status(), "run the doctor as root");
  if (!status.ok()) diagnosis.checks.push_back({.subject = "a trial job", .result = status});
  return diagnosis;
}

}  // namespace wireup::job_firewall
