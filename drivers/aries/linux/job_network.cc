#include "drivers/aries/linux/job_network.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <chrono>
#include <map>
#include <memory>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "common/file.h"
#include "common/status.h"
#include "drivers/aries/options.h"
#include "drivers/net/detached.h"
#include "drivers/net/nftables.h"
#include "drivers/net/rtnetlink.h"

namespace wireup::aries {
namespace {

using net::IpAddress;
using net::RouteSocket;

// The tunnel's name until it is in the job's namespace. Linux 6.1 looks for a new link's name in
// the namespace that it is made from, where the node's own interface already has the final one.
constexpr char kNewTunnelName[] = "wireup-tunnel";

constexpr uint32_t kLinkGroup = 1;
constexpr uint32_t kVxlanOverhead = 50;
constexpr uint8_t kExitTable = 100;
constexpr uint32_t kHostPortPriority = 10;
constexpr uint32_t kLocalPriority = 20;

// Both ends have it: without ARP, a link addresses its frames to itself.
constexpr net::MacAddress kExitMac = {0x02, 'w', 'i', 'r', 'e', 0x01};

// Only the exit is tracked, so traffic among the tasks does not pay for it.
constexpr char kExitRules[] = R"(table ip wireup {
  chain sent { type filter hook output priority raw; oifname != "$0" notrack; }
  chain received { type filter hook prerouting priority raw; iifname != "$0" notrack; }
  chain replies_only {
    type filter hook input priority filter
    iifname "$0" ct state established,related accept
    iifname "$0" drop
  }
  chain leave { type nat hook postrouting priority srcnat; oifname "$0" snat to $1; }
})";

// systemd's DNS stub answers only on the node's own loopback interface, so tasks that ask it are
// sent to the server behind it.
constexpr char kResolverRules[] = R"(
table ip wireup {
  chain resolver {
    type nat hook output priority -100
    ip daddr 127.0.0.53 meta l4proto { tcp, udp } th dport 53 dnat to $0
  }
})";

// The settings under /proc/sys/net that sites tune, and that a new namespace does not inherit.
constexpr const char* kTuning[] = {"core/somaxconn",
                                   "ipv4/ip_local_port_range",
                                   "ipv4/tcp_congestion_control",
                                   "ipv4/tcp_fin_timeout",
                                   "ipv4/tcp_keepalive_intvl",
                                   "ipv4/tcp_keepalive_probes",
                                   "ipv4/tcp_keepalive_time",
                                   "ipv4/tcp_max_syn_backlog",
                                   "ipv4/tcp_mtu_probing",
                                   "ipv4/tcp_retries2",
                                   "ipv4/tcp_rmem",
                                   "ipv4/tcp_sack",
                                   "ipv4/tcp_slow_start_after_idle",
                                   "ipv4/tcp_syn_retries",
                                   "ipv4/tcp_timestamps",
                                   "ipv4/tcp_tw_reuse",
                                   "ipv4/tcp_wmem"};

std::string NodeEndName(uint32_t id) { return absl::StrCat(kNodeEndPrefix, id); }

IpAddress ExitAddress(uint32_t id) { return IpAddress::FromIpv4(kExitAddresses + id); }

// A user who forges another's network id still addresses every frame wrongly, since the uid is
// signed by slurmctld.
net::MacAddress TunnelMac(uid_t uid, IpAddress node) {
  const uint64_t sum = uint64_t{uid} + node.ipv4();
  net::MacAddress mac = {0x02};
  for (size_t i = 1; i < mac.size(); ++i) mac[i] = sum >> (8 * (mac.size() - 1 - i));
  return mac;
}

net::Rule HostPortRule(uint8_t protocol, NumberRange ports) {
  return {.priority = kHostPortPriority,
          .table = kExitTable,
          .protocol = protocol,
          .first_port = static_cast<uint16_t>(ports.first),
          .last_port = static_cast<uint16_t>(ports.last)};
}

absl::Status SetInterface(absl::string_view interface, absl::string_view key, bool on) {
  return net::WriteSysctl(absl::StrCat("ipv4/conf/", interface, "/", key), on ? "1" : "0");
}

// Fails only on a kernel without IPv6, where there is nothing to disable.
void DisableIpv6(absl::string_view interface) {
  net::WriteSysctl(absl::StrCat("ipv6/conf/", interface, "/disable_ipv6"), "1").IgnoreError();
}

absl::Status WithSocketIn(int namespace_fd, absl::FunctionRef<absl::Status(RouteSocket&)> body) {
  return net::InNamespace(namespace_fd, [&] {
    ASSIGN_OR_RETURN(RouteSocket socket, RouteSocket::Open());
    return body(socket);
  });
}

absl::Status ConfigureTunnel(RouteSocket& socket, const Topology& topology) {
  DisableIpv6(kNewTunnelName);
  ASSIGN_OR_RETURN(const int tunnel, socket.BringUp(kNewTunnelName, topology.interface));
  RETURN_IF_ERROR(socket.AddAddress(tunnel, topology.self.address, topology.prefix_length));
  for (const std::optional<IpAddress>& alias : topology.self.aliases) {
    if (alias) RETURN_IF_ERROR(socket.AddAddress(tunnel, *alias, 32));
  }
  return absl::OkStatus();
}

absl::Status ConfigureExit(RouteSocket& socket, uint32_t id, IpAddress source) {
  std::string script = absl::Substitute(kExitRules, kExitName, ExitAddress(id).text());
  if (const std::optional<IpAddress> server = ServerBehindDnsStub()) {
    script += absl::Substitute(kResolverRules, server->text());
  }
  RETURN_IF_ERROR(net::ApplyNftables(script));
  // A new namespace starts with the machine's values.
  RETURN_IF_ERROR(SetInterface("all", "forwarding", false));
  RETURN_IF_ERROR(SetInterface("all", "rp_filter", false));
  RETURN_IF_ERROR(SetInterface(kExitName, "rp_filter", false));
  // Replies from the node come from addresses that are the namespace's too.
  RETURN_IF_ERROR(SetInterface(kExitName, "accept_local", true));
  RETURN_IF_ERROR(SetInterface(kExitName, "route_localnet", true));
  DisableIpv6(kExitName);

  ASSIGN_OR_RETURN(const int link, socket.BringUp(kExitName));
  RETURN_IF_ERROR(socket.SetRoute({.link = link, .source = source}));
  RETURN_IF_ERROR(socket.SetRoute({.link = link, .source = source, .table = kExitTable}));
  return socket.SetRoute({.destination = IpAddress::FromIpv4(127U << 24),
                          .prefix_length = 8,
                          .link = link,
                          .source = IpAddress::FromIpv4(INADDR_LOOPBACK),
                          .table = kExitTable});
}

absl::Status RouteHostPorts(RouteSocket& socket, const std::vector<NumberRange>& host_ports) {
  // The rule for local addresses comes first by default. Move it behind those for host ports.
  RETURN_IF_ERROR(socket.AddRule({.priority = kLocalPriority, .table = RT_TABLE_LOCAL}));
  RETURN_IF_ERROR(socket.DeleteRule({.priority = 0, .table = RT_TABLE_LOCAL}));
  std::vector<std::string> reserved;
  for (const NumberRange& ports : host_ports) {
    RETURN_IF_ERROR(socket.AddRule(HostPortRule(IPPROTO_TCP, ports)));
    RETURN_IF_ERROR(socket.AddRule(HostPortRule(IPPROTO_UDP, ports)));
    reserved.push_back(absl::StrCat(ports.first, "-", ports.last));
  }
  // The kernel must not give a task one of these ports: packets for it would leave by the exit.
  return net::WriteSysctl("ipv4/ip_local_reserved_ports", absl::StrJoin(reserved, ",") + "\n");
}

absl::Status ConfigureNodeEnd(RouteSocket& socket, uint32_t id) {
  const std::string name = NodeEndName(id);
  RETURN_IF_ERROR(SetInterface(name, "forwarding", true));
  RETURN_IF_ERROR(SetInterface(name, "route_localnet", true));
  DisableIpv6(name);
  ASSIGN_OR_RETURN(const int link, socket.BringUp(name));
  return socket.SetRoute({.destination = ExitAddress(id), .prefix_length = 32, .link = link});
}

}  // namespace

std::optional<IpAddress> ServerBehindDnsStub() {
  const std::string text = ReadFile("/run/systemd/resolve/resolv.conf", 1 << 20).value_or("");
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::ConsumePrefix(&line, "nameserver")) continue;
    const absl::StatusOr<IpAddress> server = IpAddress::Parse(absl::StripAsciiWhitespace(line));
    if (server.ok() && !server->is_ipv6()) return *server;
  }
  return std::nullopt;
}

absl::Status BuildNetwork(const JobNetwork& network, const Topology& topology, uint16_t tunnel_port,
                          const std::vector<NumberRange>& host_ports) {
  ASSIGN_OR_RETURN(RouteSocket node, RouteSocket::Open());
  // The exit comes first, because DismantleNetwork finds the rest through it.
  RETURN_IF_ERROR(
      node.AddVeth({.name = NodeEndName(network.id), .mac = kExitMac, .mtu = topology.mtu},
                   {.name = kExitName,
                    .mac = kExitMac,
                    .mtu = topology.mtu,
                    .group = kLinkGroup,
                    .namespace_fd = network.namespace_fd}));
  const bool has_tunnel = !topology.self.address.is_loopback();
  if (has_tunnel) {
    // No user can send from these ports, and the node accepts tunnel packets from no others.
    RETURN_IF_ERROR(node.AddVxlan({.name = kNewTunnelName,
                                   .mac = TunnelMac(network.uid, topology.self.address),
                                   .mtu = topology.mtu - kVxlanOverhead,
                                   .group = kLinkGroup,
                                   .namespace_fd = network.namespace_fd},
                                  {.id = network.id,
                                   .local = topology.self.address,
                                   .port = tunnel_port,
                                   .first_source_port = kFirstUserPort / 2,
                                   .last_source_port = kFirstUserPort - 1}));
  }
  std::map<const char*, std::string> tuning;
  for (const char* name : kTuning) tuning[name] = net::ReadSysctl(name).value_or("");
  RETURN_IF_ERROR(WithSocketIn(network.namespace_fd, [&](RouteSocket& inside) {
    // Which of these a namespace may set differs from kernel to kernel.
    for (const auto& [name, value] : tuning) net::WriteSysctl(name, value).IgnoreError();
    RETURN_IF_ERROR(inside.BringUp("lo").status());
    if (has_tunnel) RETURN_IF_ERROR(ConfigureTunnel(inside, topology));
    RETURN_IF_ERROR(ConfigureExit(inside, network.id, topology.self.address));
    return RouteHostPorts(inside, host_ports);
  }));
  return ConfigureNodeEnd(node, network.id);
}

absl::Status ConnectPeers(const JobNetwork& network, const Topology& topology) {
  if (topology.peers.empty()) return absl::OkStatus();
  return WithSocketIn(network.namespace_fd, [&](RouteSocket& socket) {
    ASSIGN_OR_RETURN(const net::Link tunnel, socket.FindLink(topology.interface));
    for (const NodeAddresses& peer : topology.peers) {
      const net::MacAddress mac = TunnelMac(network.uid, peer.address);
      const auto route = [&](IpAddress destination, std::optional<IpAddress> source) {
        RETURN_IF_ERROR(socket.SetNeighbour(tunnel.index, destination, mac));
        return socket.SetRoute({.destination = destination,
                                .prefix_length = 32,
                                .link = tunnel.index,
                                .source = source});
      };
      RETURN_IF_ERROR(socket.SetTunnelPeer(tunnel.index, mac, peer.address));
      RETURN_IF_ERROR(route(peer.address, topology.self.address));
      for (size_t i = 0; i < peer.aliases.size(); ++i) {
        if (peer.aliases[i]) RETURN_IF_ERROR(route(*peer.aliases[i], topology.self.aliases[i]));
      }
    }
    return absl::OkStatus();
  });
}

absl::Status LimitNetwork(int namespace_fd, uint64_t bytes_per_second) {
  return WithSocketIn(namespace_fd, [&](RouteSocket& socket) {
    std::set<std::string> names = {kExitName};
    ASSIGN_OR_RETURN(const auto addresses, net::ListAddresses(AF_INET));
    for (const net::InterfaceAddress& entry : addresses) names.insert(entry.interface);
    names.erase("lo");
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(const net::Link link, socket.FindLink(name));
      RETURN_IF_ERROR(socket.LimitRate(link.index, bytes_per_second));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<UniqueFd> AddHostPort(int namespace_fd, uint16_t port) {
  UniqueFd reservation;
  RETURN_IF_ERROR(WithSocketIn(namespace_fd, [&](RouteSocket& routes) {
    reservation.reset(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    // Another step of the job may have reserved the same port.
    if (bind(reservation.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) !=
            0 &&
        errno != EADDRINUSE) {
      return ErrnoError("cannot reserve port ", port);
    }
    return routes.AddRule(HostPortRule(IPPROTO_TCP, {.first = port, .last = port}));
  }));
  return reservation;
}

absl::Status RemoveHostPort(int namespace_fd, uint16_t port) {
  return WithSocketIn(namespace_fd, [&](RouteSocket& socket) {
    return socket.DeleteRule(HostPortRule(IPPROTO_TCP, {.first = port, .last = port}));
  });
}

absl::StatusOr<bool> AnyNetworkExists() {
  ASSIGN_OR_RETURN(RouteSocket socket, RouteSocket::Open());
  const std::unique_ptr<struct if_nameindex, void (*)(struct if_nameindex*)> links(
      if_nameindex(), if_freenameindex);
  if (links == nullptr) return ErrnoError("cannot list the interfaces");
  for (const auto* link = links.get(); link->if_name != nullptr; ++link) {
    if (!absl::StartsWith(link->if_name, kNodeEndPrefix)) continue;
    const absl::StatusOr<net::Link> end = socket.FindLink(link->if_name);
    if (end.ok() && end->peer_namespace.value_or(-1) >= 0) return true;
  }
  return false;
}

absl::Status DismantleNetwork(uint32_t id) {
  ASSIGN_OR_RETURN(RouteSocket socket, RouteSocket::Open());
  const absl::StatusOr<net::Link> end = socket.FindLink(NodeEndName(id));
  if (absl::IsNotFound(end.status())) return absl::OkStatus();
  RETURN_IF_ERROR(end.status());
  // Once nothing refers to a namespace it has no number, and the kernel is deleting its links.
  if (end->peer_namespace.value_or(-1) < 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(RouteSocket deleter, RouteSocket::Open());
  std::future<absl::Status> deletion =
      net::RunDetached([deleter = std::move(deleter), inside = *end->peer_namespace]() mutable {
        return deleter.DeleteLinkGroup(inside, kLinkGroup);
      });
  // The kernel closes all of the links before any of them vanishes.
  while (deletion.wait_for(std::chrono::microseconds(250)) != std::future_status::ready) {
    if (absl::IsNotFound(socket.FindLink(NodeEndName(id)).status())) return absl::OkStatus();
  }
  const absl::Status status = deletion.get();
  return absl::IsNotFound(status) || absl::IsInvalidArgument(status) ? absl::OkStatus() : status;
}

}  // namespace wireup::aries
