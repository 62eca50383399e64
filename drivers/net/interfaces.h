// The IPv4 interfaces of a network namespace, and the namespaces themselves. Thread-safe. Each call
// acts on the calling thread's namespace.

#ifndef WIREUP_DRIVERS_NET_INTERFACES_H_
#define WIREUP_DRIVERS_NET_INTERFACES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/unique_fd.h"

namespace wireup::net {

struct Ipv4 {
  uint32_t value = 0;  // In the host's byte order.

  static std::optional<Ipv4> Parse(const std::string& text);
  // The first address of a host name. May wait for the resolver.
  static std::optional<Ipv4> Resolve(const std::string& name);

  std::string text() const;
  bool is_loopback() const { return value >> 24 == 127; }
  bool operator==(const Ipv4&) const = default;
};

struct InterfaceAddress {
  std::string interface;
  Ipv4 address;
  uint8_t prefix_length = 32;
};

// Those of the interfaces that are up.
absl::StatusOr<std::vector<InterfaceAddress>> ListAddresses();

// The address from which packets to `destination` would leave. Sends nothing.
std::optional<Ipv4> SourceAddressFor(Ipv4 destination);

// `name` is relative to /proc/sys/net.
absl::StatusOr<std::string> ReadSysctl(absl::string_view name);
absl::Status WriteSysctl(absl::string_view name, absl::string_view value);

// An empty namespace, which lasts while a descriptor or a process refers to it.
absl::StatusOr<UniqueFd> NewNamespace();

// Runs `body` on a thread of its own in that namespace, and waits for it.
absl::Status InNamespace(int namespace_fd, absl::FunctionRef<absl::Status()> body);

}  // namespace wireup::net

#endif  // WIREUP_DRIVERS_NET_INTERFACES_H_
