// The interfaces of a network namespace, and the namespaces themselves. Thread-safe. Each call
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
#include "common/net/address.h"
#include "common/unique_fd.h"

namespace wireup::net {

// One address of an interface that is up.
struct InterfaceAddress {
  std::string interface;
  IpAddress address;
  uint8_t prefix_length = 0;
  std::string label;  // As `interface`, but with an alias such as ":1" if the address has one.
};

// Those of `family`, without IPv6's link-local addresses.
absl::StatusOr<std::vector<InterfaceAddress>> ListAddresses(int family = AF_UNSPEC);

// The address from which packets to the IPv4 `destination` would leave. Sends nothing.
std::optional<IpAddress> SourceAddressFor(const IpAddress& destination);

// `name` is relative to /proc/sys/net.
absl::StatusOr<std::string> ReadSysctl(absl::string_view name);
absl::Status WriteSysctl(absl::string_view name, absl::string_view value);

// An empty namespace, which lasts while a descriptor or a process refers to it.
absl::StatusOr<UniqueFd> NewNamespace();

// Runs `body` on a thread of its own in that namespace, and waits for it.
absl::Status InNamespace(int namespace_fd, absl::FunctionRef<absl::Status()> body);

}  // namespace wireup::net

#endif  // WIREUP_DRIVERS_NET_INTERFACES_H_
