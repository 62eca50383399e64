#include "drivers/aries/linux/diagnose.h"

#include <unistd.h>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/file.h"
#include "common/status.h"
#include "drivers/aries/linux/gateway.h"
#include "drivers/aries/linux/job_network.h"
#include "drivers/net/nftables.h"
#include "drivers/net/rtnetlink.h"

namespace wireup::aries {
namespace {

// Does all that a step on two nodes does, in a namespace that stands in for the node.
absl::Status TryNetwork(const Options& options) {
  ASSIGN_OR_RETURN(const UniqueFd node, net::NewNamespace());
  ASSIGN_OR_RETURN(const UniqueFd job, net::NewNamespace());
  return net::InNamespace(node.get(), [&] {
    // These addresses are set aside for documentation.
    const Topology topology = {.self = {.address = *net::IpAddress::Parse("192.0.2.1")},
                               .interface = "eth0",
                               .peers = {{.address = *net::IpAddress::Parse("192.0.2.2")}}};
    ASSIGN_OR_RETURN(net::RouteSocket socket, net::RouteSocket::Open());
    RETURN_IF_ERROR(
        socket.AddVeth({.name = topology.interface, .mac = {2}}, {.name = "cable", .mac = {2}}));
    ASSIGN_OR_RETURN(const int link, socket.BringUp(topology.interface));
    RETURN_IF_ERROR(socket.AddAddress(link, topology.self.address, 24));

    const JobNetwork network = {.namespace_fd = job.get(), .id = 1};
    ASSIGN_OR_RETURN(const UniqueFd owner, net::OpenNetlink(NETLINK_NETFILTER));
    RETURN_IF_ERROR(OpenGateway(owner.get(), options.tunnel_port, {topology.interface}));
    RETURN_IF_ERROR(BuildNetwork(network, topology, options.tunnel_port, {{22, 22}}));
    RETURN_IF_ERROR(ConnectPeers(network, topology));
    RETURN_IF_ERROR(LimitNetwork(job.get(), options.link_megabits));
    RETURN_IF_ERROR(DismantleNetwork(network.id));
    return CloseGateway(owner.get(), {topology.interface});
  });
}

absl::Status CheckFirewall() {
  ASSIGN_OR_RETURN(const std::string chains, net::ListNftables("chains"));
  for (const absl::string_view line : absl::StrSplit(chains, '\n')) {
    if (absl::StrContains(line, "hook forward") && absl::StrContains(line, "policy drop")) {
      // Whether a rule in it makes an exception for us is more than a listing can tell.
      return absl::UnknownError(
          absl::StrCat("a forward chain drops by default, so tasks may not get off the node; it "
                       "needs: iifname \"",
                       kNodeEndPrefix, "*\" accept; oifname \"", kNodeEndPrefix, "*\" accept"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckIpv4() {
  ASSIGN_OR_RETURN(const auto addresses, net::ListAddresses(AF_INET));
  for (const net::InterfaceAddress& each : addresses) {
    if (!each.address.is_loopback()) return absl::OkStatus();
  }
  return WithFix(absl::FailedPreconditionError("this node has only IPv6, and isolation needs IPv4"),
                 "SwitchType=switch/job_firewall");
}

// systemd's stub answers only on the node's loopback interface. Its NSS module needs no network.
absl::Status CheckResolver() {
  const auto has_line = [](const std::string& path, absl::string_view key, absl::string_view word) {
    const std::string text = ReadFile(path, 1 << 20).value_or("");
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      if (absl::StartsWith(line, key) && absl::StrContains(line, word)) return true;
    }
    return false;
  };
  if (!has_line("/etc/resolv.conf", "nameserver", "127.0.0.53") || ServerBehindDnsStub() ||
      has_line("/etc/nsswitch.conf", "hosts:", "resolve")) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      "tasks cannot reach systemd's DNS stub, and it has no IPv4 server that they could ask in its "
      "place; install libnss-resolve, or use switch/job_firewall");
}

}  // namespace

std::vector<Diagnosis::Check> DiagnoseLinux(const Options& options) {
  std::vector<Diagnosis::Check> checks = {{"an IPv4 address", CheckIpv4()},
                                          {"privileged ports", CheckPrivilegedPorts()},
                                          {"name resolution in tasks", CheckResolver()}};
  constexpr char kKernel[] = "network namespaces, veth, VXLAN and nftables with NAT";
  if (geteuid() != 0) {
    checks.push_back({kKernel, absl::PermissionDeniedError("only root can try these")});
    return checks;
  }
  checks.push_back({kKernel, WithFix(TryNetwork(options),
                                     "install libnftables1, and run: modprobe -a veth vxlan "
                                     "nft_chain_nat nft_nat nft_masq nft_ct sch_tbf")});
  checks.push_back({"forwarding through the firewall", CheckFirewall()});
  return checks;
}

}  // namespace wireup::aries
