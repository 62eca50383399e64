#include "common/net/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace wireup::net {

absl::StatusOr<IpAddress> IpAddress::Parse(absl::string_view text) {
  IpAddress address;
  address.is_ipv6_ = absl::StrContains(text, ':');
  const int family = address.is_ipv6_ ? AF_INET6 : AF_INET;
  if (inet_pton(family, std::string(text).c_str(), address.bytes_.data()) == 1) return address;
  return absl::InvalidArgumentError(absl::StrCat("\"", text, "\" is not an IP address"));
}

std::optional<IpAddress> IpAddress::FromSocketAddress(const sockaddr* address) {
  if (address != nullptr && address->sa_family == AF_INET) {
    return FromIpv4(ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr));
  }
  if (address == nullptr || address->sa_family != AF_INET6) return std::nullopt;
  const in6_addr& number = reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
  const absl::string_view bytes(reinterpret_cast<const char*>(&number), sizeof(number));
  return FromBytes(IN6_IS_ADDR_V4MAPPED(&number) ? bytes.substr(12) : bytes);
}

std::optional<IpAddress> IpAddress::FromBytes(absl::string_view bytes) {
  if (bytes.size() != sizeof(in_addr) && bytes.size() != sizeof(in6_addr)) return std::nullopt;
  IpAddress address;
  address.is_ipv6_ = bytes.size() == sizeof(in6_addr);
  std::ranges::copy(bytes, address.bytes_.begin());
  return address;
}

IpAddress IpAddress::FromIpv4(uint32_t number) {
  IpAddress address;
  for (int i = 0; i < 4; ++i) address.bytes_[i] = number >> (24 - 8 * i);
  return address;
}

uint32_t IpAddress::ipv4() const {
  return uint32_t{bytes_[0]} << 24 | bytes_[1] << 16 | bytes_[2] << 8 | bytes_[3];
}

bool IpAddress::is_loopback() const {
  return is_ipv6_ ? CountOnes() == 1 && bytes_.back() == 1 : bytes_[0] == 127;
}

IpAddress IpAddress::WithHostPart(const IpAddress& host, int prefix_length) const {
  IpAddress result = *this;
  for (int i = 0; i < (is_ipv6_ ? 16 : 4); ++i) {
    const int host_bits = 0xff >> std::clamp(prefix_length - 8 * i, 0, 8);
    result.bytes_[i] = (bytes_[i] & ~host_bits) | (host.bytes_[i] & host_bits);
  }
  return result;
}

int IpAddress::CountOnes() const {
  int ones = 0;
  for (const uint8_t byte : bytes_) ones += std::popcount(byte);
  return ones;
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> text = {};
  inet_ntop(is_ipv6_ ? AF_INET6 : AF_INET, bytes_.data(), text.data(), text.size());
  return text.data();
}

sockaddr_storage Endpoint::ToSocketAddress(uint32_t interface) const {
  sockaddr_storage storage = {};
  if (address.is_ipv6()) {
    sockaddr_in6 ipv6 = {.sin6_family = AF_INET6,
                         .sin6_port = htons(port),
                         .sin6_scope_id = address.is_link_local() ? interface : 0};
    std::memcpy(&ipv6.sin6_addr, address.bytes().data(), sizeof(ipv6.sin6_addr));
    std::memcpy(&storage, &ipv6, sizeof(ipv6));
  } else {
    const sockaddr_in ipv4 = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(address.ipv4())}};
    std::memcpy(&storage, &ipv4, sizeof(ipv4));
  }
  return storage;
}

std::string AddressText(const sockaddr_storage& address) {
  const auto found = IpAddress::FromSocketAddress(reinterpret_cast<const sockaddr*>(&address));
  if (!found || !found->is_link_local()) return found ? found->text() : "";
  return absl::StrCat(found->text(), "%",
                      reinterpret_cast<const sockaddr_in6&>(address).sin6_scope_id);
}

std::vector<IpAddress> Resolve(const std::string& host, int family) {
  const addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_STREAM};
  std::vector<IpAddress> addresses;
  addrinfo* list = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &list) != 0) return addresses;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    if (auto address = IpAddress::FromSocketAddress(entry->ai_addr)) addresses.push_back(*address);
  }
  freeaddrinfo(list);
  return addresses;
}

}  // namespace wireup::net
