#include "drivers/federation/linux/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>

#include "common/status.h"

namespace wireup::federation {
namespace {

absl::StatusOr<Interface> FindByAddress(const std::vector<Interface>& interfaces,
                                        const IpAddress& address) {
  for (Interface interface : interfaces) {
    // The loopback interface answers for its whole network.
    if (interface.address == address ||
        (interface.is_loopback && interface.address.InSameNetwork(address, interface.mask))) {
      interface.address = address;
      return interface;
    }
  }
  return absl::NotFoundError(absl::StrCat("no interface that is up has ", address.ToString()));
}

absl::StatusOr<Interface> FindByName(const std::vector<Interface>& interfaces,
                                     absl::string_view name, const IpAddress& slurm_address) {
  absl::StatusOr<Interface> found =
      absl::NotFoundError(absl::StrCat("no interface ", name, " is up and has an address"));
  for (const Interface& interface : interfaces) {
    if (interface.name != name) continue;
    if (interface.address == slurm_address) return interface;
    if (found.ok()) continue;
    if (interface.address.is_ipv6() == slurm_address.is_ipv6() &&
        interface.address.WithHostPart(slurm_address, interface.mask) == interface.address) {
      found = interface;
    } else {
      found = absl::FailedPreconditionError(
          absl::StrCat("the address of ", name, " does not end like the node's Slurm address ",
                       slurm_address.ToString(), ", so it must be declared with Address"));
    }
  }
  return found;
}

}  // namespace

absl::StatusOr<std::vector<Interface>> ListInterfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return ErrnoError("cannot list the network interfaces");
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const auto address = IpAddress::FromSocketAddress(entry->ifa_addr);
    const auto mask = IpAddress::FromSocketAddress(entry->ifa_netmask);
    if ((entry->ifa_flags & IFF_UP) == 0 || !address || !mask || address->IsLinkLocal()) continue;
    interfaces.push_back(
        {entry->ifa_name, *address, *mask, (entry->ifa_flags & IFF_LOOPBACK) != 0});
  }
  freeifaddrs(list);
  return interfaces;
}

absl::StatusOr<Interface> FindInterface(const std::vector<Interface>& interfaces,
                                        const proto::StepNode& node, int table) {
  const proto::Endpoint& endpoint = node.endpoints(table);
  const bool has_address = !endpoint.address().empty();
  ASSIGN_OR_RETURN(const IpAddress address,
                   IpAddress::Parse(has_address ? endpoint.address() : node.slurm_address()));
  if (endpoint.interface().empty()) return FindByAddress(interfaces, address);
  if (!has_address) return FindByName(interfaces, endpoint.interface(), address);
  ASSIGN_OR_RETURN(Interface interface, FindByAddress(interfaces, address));
  if (interface.name != endpoint.interface()) {
    return absl::FailedPreconditionError(absl::StrCat(endpoint.address(), " is on ", interface.name,
                                                      ", not on ", endpoint.interface()));
  }
  return interface;
}

absl::StatusOr<IpAddress> PeerAddress(const Interface& own, const proto::StepNode& self,
                                      const proto::StepNode& peer, int table) {
  const proto::Endpoint& endpoint = peer.endpoints(table);
  const bool has_address = !endpoint.address().empty();
  ASSIGN_OR_RETURN(const IpAddress address,
                   IpAddress::Parse(has_address ? endpoint.address() : peer.slurm_address()));
  if (address.is_ipv6() != own.address.is_ipv6()) {
    return absl::FailedPreconditionError(
        absl::StrCat("node ", peer.name(), " has ", address.ToString(), " and this one ",
                     own.address.ToString(), "; an adapter is either IPv4 or IPv6"));
  }
  if (has_address || endpoint.interface().empty()) return address;

  if (const auto own_slurm_address = IpAddress::Parse(self.slurm_address());
      own_slurm_address.ok()) {
    if (*own_slurm_address == own.address) return address;
    if (!own_slurm_address->InSameNetwork(address, own.mask)) {
      return absl::FailedPreconditionError(
          absl::StrCat("the Slurm address of node ", peer.name(), " is in another network, so its ",
                       endpoint.interface(), " must be declared with Address"));
    }
  }
  return own.address.WithHostPart(address, own.mask);
}

}  // namespace wireup::federation
