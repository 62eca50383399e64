#ifndef WIREUP_DRIVERS_FEDERATION_IP_ADDRESS_H_
#define WIREUP_DRIVERS_FEDERATION_IP_ADDRESS_H_

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace wireup::federation {

// An IPv4 or IPv6 address, or a netmask. A value type.
class IpAddress {
 public:
  // Takes numbers only, and never asks the resolver.
  static absl::StatusOr<IpAddress> Parse(absl::string_view text);

  // nullopt for null, and for other families.
  static std::optional<IpAddress> FromSocketAddress(const sockaddr* address);

  bool is_ipv6() const { return is_ipv6_; }
  bool IsLinkLocal() const;

  // This address's network under `mask`, with the host part of `host`.
  IpAddress WithHostPart(const IpAddress& host, const IpAddress& mask) const;
  bool InSameNetwork(const IpAddress& other, const IpAddress& mask) const;

  std::string ToString() const;

  bool operator==(const IpAddress&) const = default;

 private:
  bool is_ipv6_ = false;
  std::array<uint8_t, 16> bytes_ = {};
};

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_IP_ADDRESS_H_
