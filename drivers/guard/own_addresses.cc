#include "drivers/guard/own_addresses.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <optional>

namespace wireup::guard {

OwnAddresses::OwnAddresses() {
  const net::IpAddress all_ones = net::IpAddress::FromIpv4(UINT32_MAX);
  broadcasts_.insert(all_ones);
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return;
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
    const auto address = net::IpAddress::FromSocketAddress(each->ifa_addr);
    const auto mask = net::IpAddress::FromSocketAddress(each->ifa_netmask);
    if (!address || !mask) continue;
    interfaces_.emplace(*address, if_nametoindex(each->ifa_name));
    if (!address->is_ipv6() && mask->CountOnes() < 31) {
      broadcasts_.insert(address->WithHostPart(all_ones, mask->CountOnes()));
    }
  }
  freeifaddrs(list);
}

uint32_t OwnAddresses::InterfaceOf(const net::IpAddress& address) const {
  const auto found = interfaces_.find(address);
  return found == interfaces_.end() ? kLoopbackInterface : found->second;
}

}  // namespace wireup::guard
