// Lets nftables see whose socket a datagram is about to reach. Thread-safe.
//
// Any user may bind a free port, and would then receive what peers send to it. The packet filter
// can ask for a socket's user, but it runs before an arriving datagram's socket is looked up. This
// small BPF program looks it up earlier. It drops nothing, and changes no packet's destination.

#ifndef WIREUP_DRIVERS_FEDERATION_LINUX_SOCKET_LOOKUP_H_
#define WIREUP_DRIVERS_FEDERATION_LINUX_SOCKET_LOOKUP_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "common/unique_fd.h"

namespace wireup::federation {

// Does so for UDP to the ports `first` to `last` that arrives on `interface`, until the result is
// closed. Needs Linux 6.6, which takes 64 such programs on an interface.
absl::StatusOr<UniqueFd> LookUpSocketsEarly(const std::string& interface, bool ipv6, uint16_t first,
                                            uint16_t last);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_LINUX_SOCKET_LOOKUP_H_
