#include "drivers/net/interfaces.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sched.h>

#include <bit>
#include <cstring>
#include <future>
#include <memory>

#include "absl/strings/ascii.h"
#include "common/file.h"
#include "common/status.h"

namespace wireup::net {
namespace {

constexpr absl::string_view kSysctlRoot = "/proc/sys/net/";

Ipv4 AddressIn(const sockaddr* address) {
  sockaddr_in copy;
  std::memcpy(&copy, address, sizeof(copy));
  return {ntohl(copy.sin_addr.s_addr)};
}

}  // namespace

std::optional<Ipv4> Ipv4::Parse(const std::string& text) {
  in_addr address;
  if (inet_pton(AF_INET, text.c_str(), &address) != 1) return std::nullopt;
  return Ipv4{ntohl(address.s_addr)};
}

std::optional<Ipv4> Ipv4::Resolve(const std::string& name) {
  const addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return std::nullopt;
  const Ipv4 address = AddressIn(found->ai_addr);
  freeaddrinfo(found);
  return address;
}

std::string Ipv4::text() const {
  return absl::StrCat(value >> 24, ".", value >> 16 & 255, ".", value >> 8 & 255, ".", value & 255);
}

absl::StatusOr<std::vector<InterfaceAddress>> ListAddresses() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return ErrnoError("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(list, freeifaddrs);
  std::vector<InterfaceAddress> addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET ||
        (entry->ifa_flags & IFF_UP) == 0) {
      continue;
    }
    const absl::string_view label = entry->ifa_name;
    addresses.push_back({.interface = std::string(label.substr(0, label.find(':'))),
                         .address = AddressIn(entry->ifa_addr),
                         .prefix_length = static_cast<uint8_t>(
                             std::popcount(AddressIn(entry->ifa_netmask).value))});
  }
  return addresses;
}

std::optional<Ipv4> SourceAddressFor(Ipv4 destination) {
  const UniqueFd probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(9), .sin_addr = {htonl(destination.value)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (connect(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0) {
    return std::nullopt;
  }
  return AddressIn(generic);
}

absl::StatusOr<std::string> ReadSysctl(absl::string_view name) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(absl::StrCat(kSysctlRoot, name), 65536));
  return std::string(absl::StripAsciiWhitespace(text));
}

absl::Status WriteSysctl(absl::string_view name, absl::string_view value) {
  const std::string path = absl::StrCat(kSysctlRoot, name);
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot set ", path);
  return WithContext(WriteAll(file.get(), value), "cannot set ", path);
}

absl::StatusOr<UniqueFd> NewNamespace() {
  return std::async(std::launch::async,
                    []() -> absl::StatusOr<UniqueFd> {
                      if (unshare(CLONE_NEWNET) != 0)
                        return ErrnoError("cannot make a network namespace");
                      UniqueFd handle(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
                      if (!handle.valid())
                        return ErrnoError("cannot open the new network namespace");
                      return handle;
                    })
      .get();
}

absl::Status InNamespace(int namespace_fd, absl::FunctionRef<absl::Status()> body) {
  return std::async(std::launch::async,
                    [&] {
                      if (setns(namespace_fd, CLONE_NEWNET) == 0) return body();
                      return ErrnoError("cannot enter a network namespace");
                    })
      .get();
}

}  // namespace wireup::net
