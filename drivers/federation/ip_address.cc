#include "drivers/federation/ip_address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace wireup::federation {

absl::StatusOr<IpAddress> IpAddress::Parse(absl::string_view text) {
  IpAddress address;
  address.is_ipv6_ = absl::StrContains(text, ':');
  const int family = address.is_ipv6_ ? AF_INET6 : AF_INET;
  if (inet_pton(family, std::string(text).c_str(), address.bytes_.data()) != 1) {
    return absl::InvalidArgumentError(absl::StrCat("\"", text, "\" is not an IP address"));
  }
  return address;
}

std::optional<IpAddress> IpAddress::FromSocketAddress(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  IpAddress result;
  if (address->sa_family == AF_INET) {
    const in_addr& bytes = reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
    std::memcpy(result.bytes_.data(), &bytes, sizeof(bytes));
  } else if (address->sa_family == AF_INET6) {
    const in6_addr& bytes = reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
    std::memcpy(result.bytes_.data(), &bytes, sizeof(bytes));
    result.is_ipv6_ = true;
  } else {
    return std::nullopt;
  }
  return result;
}

bool IpAddress::IsLinkLocal() const {
  return is_ipv6_ && bytes_[0] == 0xfe && (bytes_[1] & 0xc0) == 0x80;
}

IpAddress IpAddress::WithHostPart(const IpAddress& host, const IpAddress& mask) const {
  IpAddress result = *this;
  for (size_t i = 0; i < (is_ipv6_ ? sizeof(in6_addr) : sizeof(in_addr)); ++i) {
    result.bytes_[i] = (bytes_[i] & mask.bytes_[i]) | (host.bytes_[i] & ~mask.bytes_[i]);
  }
  return result;
}

bool IpAddress::InSameNetwork(const IpAddress& other, const IpAddress& mask) const {
  return WithHostPart(other, mask) == other;
}

std::string IpAddress::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> text = {};
  inet_ntop(is_ipv6_ ? AF_INET6 : AF_INET, bytes_.data(), text.data(), text.size());
  return text.data();
}

}  // namespace wireup::federation
