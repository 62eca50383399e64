#include "drivers/aries/linux/backend.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/file.h"
#include "common/hostlist.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/aries/linux/gateway.h"
#include "drivers/aries/linux/job_network.h"
#include "drivers/aries/linux/launchers.h"
#include "drivers/aries/linux/network_ids.h"
#include "drivers/aries/linux/node_networks.h"
#include "drivers/aries/linux/port_relay.h"
#include "drivers/aries/node.h"

namespace wireup::aries {
namespace {

constexpr uint32_t kFirstX11Port = 6000;

std::optional<uint16_t> ListeningPort(int fd) {
  int listening = 0;
  socklen_t option_size = sizeof(listening);
  sockaddr_in address = {};
  socklen_t address_size = sizeof(address);
  if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &option_size) != 0 || listening == 0 ||
      getsockname(fd, reinterpret_cast<sockaddr*>(&address), &address_size) != 0 ||
      address.sin_family != AF_INET ||
      !net::IpAddress::FromIpv4(ntohl(address.sin_addr.s_addr)).is_loopback()) {
    return std::nullopt;
  }
  return ntohs(address.sin_port);
}

// The TCP ports outside the job's network that the step's tasks are meant to use: those of this
// process on the node's loopback, such as PMIx's, and those of an X11 display and of mpiexec.
std::set<uint16_t> StepServices(const NodeStep& step) {
  std::set<uint16_t> ports;
  for (const std::string& name :
       ListDirectory("/proc/self/fd").value_or(std::vector<std::string>())) {
    int fd = -1;
    if (!absl::SimpleAtoi(name, &fd)) continue;
    if (const std::optional<uint16_t> port = ListeningPort(fd)) ports.insert(*port);
  }
  // The user chooses the next two, and gains only what any process on the node has.
  if (const std::optional<uint16_t> port = HydraControlPort(step)) ports.insert(*port);
  absl::string_view display = Variable(step, "DISPLAY");
  uint32_t number = 0;
  if (absl::ConsumePrefix(&display, "localhost:") &&
      absl::SimpleAtoi(display.substr(0, display.find('.')), &number) &&
      number < UINT16_MAX - kFirstX11Port) {
    ports.insert(kFirstX11Port + number);
  }
  return ports;
}

class LinuxStep final : public SwitchStep {
 public:
  // An open step has no network.
  LinuxStep(Options options, NodeStep step, Cookies cookies, std::unique_ptr<NetworkHold> network)
      : options_(std::move(options)),
        step_(std::move(step)),
        cookies_(std::move(cookies)),
        network_(std::move(network)) {}

  absl::Status Publish(const std::vector<NumberRange>& ports) {
    if (ports.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(relay_, PortRelay::Start(NetworkNamespace(), ports));
    return absl::OkStatus();
  }

  Environment TaskEnvironment() const override {
    Environment environment = CrayEnvironment(step_, cookies_);
    environment[kNetworkVariable] = network_ != nullptr ? "isolated" : "open";
    return environment;
  }

  int NetworkNamespace() const override {
    return network_ != nullptr ? network_->namespace_fd() : -1;
  }

  absl::Status BeforeTasks() override {
    for (const uint16_t port : StepServices(step_)) {
      ASSIGN_OR_RETURN(UniqueFd reservation, AddHostPort(NetworkNamespace(), port));
      host_ports_.emplace(port, std::move(reservation));
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    relay_.reset();
    absl::Status status;
    for (const auto& [port, reservation] : std::exchange(host_ports_, {})) {
      status.Update(RemoveHostPort(NetworkNamespace(), port));
    }
    if (network_ != nullptr) status.Update(network_->Leave());
    if (options_.drop_page_cache.value_or(false)) DropPageCache(options_.paths);
    return status;
  }

 private:
  Options options_;
  NodeStep step_;
  Cookies cookies_;
  std::unique_ptr<NetworkHold> network_;
  std::unique_ptr<PortRelay> relay_;
  std::map<uint16_t, UniqueFd> host_ports_;
};

// Both slurmctld and the nodes check this. A node may lack the settings, and srun can alter job
// info.
absl::Status CheckOpenings(const Options& options, bool open,
                           const std::vector<NumberRange>& published) {
  if (!options.allow_open && (open || !published.empty())) {
    return absl::PermissionDeniedError(absl::StrCat(
        "--network=", open ? "open" : "publish",
        " is forbidden here (AriesAllowOpen is no, or a bad line of wireup.conf may mean that)"));
  }
  for (const NumberRange& range : published) {
    for (const NumberRange& taken : options.host_ports) {
      if (range.first > taken.last || taken.first > range.last) continue;
      return absl::InvalidArgumentError("a port of AriesHostPorts cannot be published");
    }
  }
  return absl::OkStatus();
}

// Slurm tells a node where the dynamic nodes of its own component are, but not those of the others.
SwitchHost WithAddresses(SwitchHost host, const NetworkChoice& choice) {
  host.node_address = [&choice, ask_slurm = host.node_address](const std::string& node) {
    absl::StatusOr<std::string> address = ask_slurm(node);
    if (!address.ok() && choice.addresses.contains(node)) address = choice.addresses.at(node);
    return address;
  };
  return host;
}

absl::StatusOr<Membership> MembershipOf(const NodeStep& step, const NetworkChoice& choice,
                                        const Options& options) {
  Membership membership = {.network_id = choice.network_id, .nodes = step.job_nodes};
  for (const auto* more : {&step.layout.nodes, &choice.heterogeneous_nodes}) {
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
  absl::StatusOr<std::unique_ptr<CookieSource>> StartController(const SwitchHost& host,
                                                                const Options& options,
                                                                bool recover) const override {
    return OpenNetworkIds(host.state_directory, options, recover);
  }

  absl::Status StartNode(const Options& options) const override {
    RETURN_IF_ERROR(StartGatewayKeeper());
    return SweepNetworks(options);
  }

  absl::Status CheckRequest(const Options& options, const StepRequest& request) const override {
    ASSIGN_OR_RETURN(const auto published, PublishedPorts(request.network));
    return CheckOpenings(options, HasWord(request.network, "open"), published);
  }

  absl::Status AddStepDetails(const StepRequest& request, Cookies& cookies) const override {
    ASSIGN_OR_RETURN(NetworkChoice choice, ReadNetworkChoice(cookies));
    ASSIGN_OR_RETURN(choice.published_ports, PublishedPorts(request.network));
    choice.addresses.clear();
    for (const auto& [node, address] : request.dynamic_addresses) {
      if (!choice.heterogeneous_nodes.empty() && net::IpAddress::Parse(address).ok()) {
        choice.addresses.emplace(node, address);
      }
    }
    cookies = CookiesFor(choice);
    return WithContext(CheckCookies(cookies), "the job's list of nodes is too long");
  }

  absl::StatusOr<std::unique_ptr<SwitchStep>> StartStep(
      const SwitchHost& host, const Options& options, const NodeStep& step,
      const std::optional<StepCookies>& info) const override {
    const Cookies cookies = info ? info->cookies : Cookies();
    NetworkChoice choice;
    if (step.allocated) {
      ASSIGN_OR_RETURN(choice, ReadNetworkChoice(cookies));
      RETURN_IF_ERROR(CheckOpenings(options, choice.network_id == 0, choice.published_ports));
    }
    if (choice.network_id == 0) {
      if (const absl::Status swept = SweepNetworks(options); !swept.ok()) LogError(swept.message());
      return std::make_unique<LinuxStep>(options, step, cookies, nullptr);
    }

    RETURN_IF_ERROR(CheckMpiLauncher(host, step));
    ASSIGN_OR_RETURN(const Membership membership, MembershipOf(step, choice, options));
    auto network = NetworkHold::Join(WithAddresses(host, choice), options, step, membership);
    RETURN_IF_ERROR(WithContext(network.status(), "cannot isolate the step"));
    auto started = std::make_unique<LinuxStep>(options, step, cookies, *std::move(network));
    const absl::Status published = started->Publish(choice.published_ports);
    if (published.ok()) return started;
    if (const absl::Status undone = started->Finish(); !undone.ok()) LogError(undone.message());
    return published;
  }
};

}  // namespace

std::unique_ptr<Backend> NewLinuxBackend() { return std::make_unique<Linux>(); }

absl::Status CheckLauncherIsReachable() {
  if (if_nametoindex(kExitName) == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "srun cannot run inside an isolated task, where no node can reach it: start the outer step "
      "with --network=open. A site that needs this can use switch/job_firewall");
}

}  // namespace wireup::aries
