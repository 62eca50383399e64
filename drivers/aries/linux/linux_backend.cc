#include "drivers/aries/linux/linux_backend.h"

#include <net/if.h>

#include <map>

#include "common/hostlist.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/aries/environment.h"
#include "drivers/aries/linux/cookie.h"
#include "drivers/aries/linux/diagnose.h"
#include "drivers/aries/linux/job_network.h"
#include "drivers/aries/linux/loopback_services.h"
#include "drivers/aries/linux/network_ids.h"
#include "drivers/aries/linux/node_networks.h"
#include "drivers/aries/resources.h"

namespace wireup::aries {
namespace {

class LinuxStep final : public SwitchStep {
 public:
  // An open step has no namespace.
  LinuxStep(Options options, NodeStep step, Cookies cookies, UniqueFd namespace_fd)
      : options_(std::move(options)),
        step_(std::move(step)),
        cookies_(std::move(cookies)),
        namespace_(std::move(namespace_fd)) {}

  Environment TaskEnvironment() const override {
    Environment environment = CrayEnvironment(step_, cookies_);
    environment[kNetworkVariable] = namespace_.valid() ? "isolated" : "open";
    return environment;
  }

  int NetworkNamespace() const override { return namespace_.get(); }

  absl::Status BeforeTasks() override {
    for (const uint16_t port : LoopbackServices(step_)) {
      ASSIGN_OR_RETURN(UniqueFd reservation, AddHostPort(namespace_.get(), port));
      host_ports_.emplace(port, std::move(reservation));
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    absl::Status status;
    for (const auto& [port, reservation] : std::exchange(host_ports_, {})) {
      status.Update(RemoveHostPort(namespace_.get(), port));
    }
    if (namespace_.valid()) status.Update(LeaveNetwork(options_, std::move(namespace_)));
    if (options_.drop_page_cache.value_or(false)) DropPageCache(options_.paths);
    return status;
  }

 private:
  Options options_;
  NodeStep step_;
  Cookies cookies_;
  UniqueFd namespace_;
  std::map<uint16_t, UniqueFd> host_ports_;
};

absl::StatusOr<Membership> MembershipOf(const NodeStep& step, const Admission& admission,
                                        const Options& options) {
  Membership membership = {.network_id = admission.network_id, .nodes = step.job_nodes};
  for (const auto* more : {&step.layout.nodes, &admission.heterogeneous_nodes}) {
    membership.nodes.insert(membership.nodes.end(), more->begin(), more->end());
  }
  UniqHosts(membership.nodes);
  if (options.link_megabits != 0 && !options.exclusive) {
    ASSIGN_OR_RETURN(const int percent, CpuPercent(step, options));
    membership.bytes_per_second = options.link_megabits * (1'000'000 / 8 / 100) * percent;
  }
  return membership;
}

class Linux final : public Backend {
 public:
  absl::string_view name() const override { return "linux"; }

  absl::StatusOr<std::unique_ptr<CookieSource>> StartController(const SwitchHost& host,
                                                                const Options& options,
                                                                bool recover) const override {
    return OpenNetworkIds(host.state_directory, options, recover);
  }

  absl::Status StartNode(const Options& options) const override { return SweepNetworks(options); }

  absl::StatusOr<std::unique_ptr<SwitchStep>> StartStep(
      const SwitchHost& host, const Options& options, const NodeStep& step,
      const std::optional<JobInfo>& info) const override {
    const Cookies cookies = info ? info->cookies : Cookies();
    Admission admission;
    if (step.allocated) {
      ASSIGN_OR_RETURN(admission, ReadAdmission(cookies));
    }

    UniqueFd namespace_fd;
    if (admission.network_id != 0) {
      ASSIGN_OR_RETURN(const Membership membership, MembershipOf(step, admission, options));
      absl::StatusOr<UniqueFd> joined = JoinNetwork(host, options, step, membership);
      RETURN_IF_ERROR(WithContext(joined.status(), "cannot isolate the step"));
      namespace_fd = *std::move(joined);
    } else if (step.allocated && !options.allow_open) {
      return absl::PermissionDeniedError("--network=open is forbidden here (AriesAllowOpen=no)");
    } else if (const absl::Status swept = SweepNetworks(options); !swept.ok()) {
      LogError(swept.message());
    }
    return std::make_unique<LinuxStep>(options, step, cookies, std::move(namespace_fd));
  }

  std::vector<Diagnosis::Check> Diagnose(const Options& options) const override {
    return DiagnoseLinux(options);
  }
};

}  // namespace

const Backend& LinuxBackend() {
  static const auto* const backend = new Linux;
  return *backend;
}

absl::Status CheckLauncherIsReachable() {
  if (if_nametoindex(kExitName) == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "srun cannot run inside an isolated task, where no node can reach it: start the outer step "
      "with --network=open");
}

}  // namespace wireup::aries
