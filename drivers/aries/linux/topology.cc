#include "drivers/aries/linux/topology.h"

#include <netinet/in.h>

#include <algorithm>

#include "common/status.h"
#include "drivers/net/rtnetlink.h"

namespace wireup::aries {
namespace {

using net::InterfaceAddress;
using net::Ipv4;

absl::StatusOr<Ipv4> SlurmAddress(const SwitchHost& host, const std::string& node) {
  ASSIGN_OR_RETURN(const std::string text, host.node_address(node));
  std::optional<Ipv4> address = Ipv4::Parse(text);
  if (!address) address = Ipv4::Resolve(node);
  if (address) return *address;
  return absl::FailedPreconditionError(absl::StrCat("node ", node, " has only the IPv6 address ",
                                                    text, ", and isolation needs IPv4"));
}

std::optional<Ipv4> Alias(const std::string& node, Ipv4 address) {
  const std::optional<Ipv4> alias = Ipv4::Resolve(node);
  if (!alias || alias == address || alias->is_loopback()) return std::nullopt;
  return alias;
}

// Debian's /etc/hosts gives a machine 127.0.1.1 as its own address.
Ipv4 OutwardAddress(const std::vector<NodeAddresses>& peers,
                    const std::vector<InterfaceAddress>& local) {
  if (!peers.empty()) {
    if (const auto source = net::SourceAddressFor(peers.front().address)) return *source;
  }
  for (const InterfaceAddress& entry : local) {
    if (!entry.address.is_loopback()) return entry.address;
  }
  return {INADDR_LOOPBACK};
}

}  // namespace

absl::StatusOr<Topology> FindTopology(const SwitchHost& host,
                                      const std::vector<std::string>& nodes) {
  ASSIGN_OR_RETURN(const std::vector<InterfaceAddress> local, net::ListAddresses());
  const auto find_local = [&](Ipv4 address) {
    return std::ranges::find(local, address, &InterfaceAddress::address);
  };

  Topology topology;
  ASSIGN_OR_RETURN(topology.self.address, SlurmAddress(host, host.node_name));
  topology.self.alias = Alias(host.node_name, topology.self.address);
  for (const std::string& node : nodes) {
    if (node == host.node_name) continue;
    ASSIGN_OR_RETURN(const Ipv4 address, SlurmAddress(host, node));
    if (address.is_loopback() || find_local(address) != local.end()) continue;
    // If our own name has no second address, a lookup for every peer is not worth its time.
    topology.peers.push_back(
        {.address = address, .alias = topology.self.alias ? Alias(node, address) : std::nullopt});
  }

  if (topology.self.address.is_loopback()) {
    topology.self.address = OutwardAddress(topology.peers, local);
    if (topology.self.alias == topology.self.address) topology.self.alias.reset();
  }
  const auto own = find_local(topology.self.address);
  if (own == local.end()) {
    return absl::FailedPreconditionError(
        absl::StrCat("no interface has ", topology.self.address.text(), ", the address of node ",
                     host.node_name, ": correct its NodeAddr"));
  }
  topology.interface = own->interface == "lo" ? "eth0" : own->interface;
  topology.prefix_length = own->prefix_length;
  if (own->interface != "lo") {
    ASSIGN_OR_RETURN(net::RouteSocket socket, net::RouteSocket::Open());
    ASSIGN_OR_RETURN(const net::Link link, socket.FindLink(own->interface));
    topology.mtu = link.mtu;
  }
  return topology;
}

}  // namespace wireup::aries
