#ifndef WIREUP_COMMON_NET_ADDRESS_H_
#define WIREUP_COMMON_NET_ADDRESS_H_

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace wireup::net {

// An IPv4 or IPv6 address. A value type, whose default is 0.0.0.0.
class IpAddress {
 public:
  // Takes numbers only, and never asks the resolver.
  static absl::StatusOr<IpAddress> Parse(absl::string_view text);
  // In the network's order. nullopt unless there are 4 or 16.
  static std::optional<IpAddress> FromBytes(absl::string_view bytes);
  absl::string_view bytes() const {
    return {reinterpret_cast<const char*>(bytes_.data()), is_ipv6_ ? size_t{16} : 4};
  }

  // nullopt for null, and for other families. An IPv4 address that IPv6 maps is taken as IPv4.
  static std::optional<IpAddress> FromSocketAddress(const sockaddr* address);

  // An IPv4 address as a number, in the host's byte order.
  static IpAddress FromIpv4(uint32_t number);
  uint32_t ipv4() const;

  bool is_ipv6() const { return is_ipv6_; }
  bool is_loopback() const;
  bool is_multicast() const { return is_ipv6_ ? bytes_[0] == 0xff : bytes_[0] >> 4 == 14; }
  bool is_link_local() const { return is_ipv6_ && bytes_[0] == 0xfe && bytes_[1] >> 6 == 2; }

  // The first `prefix_length` bits of this address, followed by the rest of `host`.
  IpAddress WithHostPart(const IpAddress& host, int prefix_length) const;
  bool InSameNetwork(const IpAddress& other, int prefix_length) const {
    return WithHostPart(other, prefix_length) == other;
  }
  // For a netmask, its prefix length.
  int CountOnes() const;

  std::string text() const;

  auto operator<=>(const IpAddress&) const = default;

 private:
  bool is_ipv6_ = false;
  std::array<uint8_t, 16> bytes_ = {};
};

struct Endpoint {
  IpAddress address;
  uint16_t port = 0;

  // `interface` is the index of the link to which a link-local address belongs.
  sockaddr_storage ToSocketAddress(uint32_t interface = 0) const;

  auto operator<=>(const Endpoint&) const = default;
};

// In numbers, as the resolver takes it: with the interface, if it is link-local. Empty for another
// family.
std::string AddressText(const sockaddr_storage& address);

// The addresses of a host name, or none. May wait for the resolver, so hold no lock. Thread-safe.
std::vector<IpAddress> Resolve(const std::string& host, int family = AF_UNSPEC);

}  // namespace wireup::net

#endif  // WIREUP_COMMON_NET_ADDRESS_H_
