// What the node does for all job networks together: it guards the tunnel's port, and forwards and
// masquerades what leaves by an exit. Needs root. The caller serialises these calls.

#ifndef WIREUP_DRIVERS_ARIES_LINUX_GATEWAY_H_
#define WIREUP_DRIVERS_ARIES_LINUX_GATEWAY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/unique_fd.h"

namespace wireup::aries {

// The socket that the gateway's table belongs to, so that no flush touches that.
absl::StatusOr<UniqueFd> GatewayOwner();

// For slurmd, at any time. A keeper that a step had to start could end with that step.
absl::Status StartGatewayKeeper();

// The interfaces on which replies could arrive, but that do not forward.
absl::StatusOr<std::vector<std::string>> InterfacesThatDoNotForward();

// Fails if users may bind low ports, on which the guard relies.
absl::Status CheckPrivilegedPorts();

// Turns forwarding on for the interfaces `forwarding_enabled`, towards jobs only. Adds to what
// earlier calls did.
absl::Status OpenGateway(int owner, uint16_t tunnel_port,
                         const std::vector<std::string>& forwarding_enabled);

// Undoes all calls of OpenGateway, even one that failed.
absl::Status CloseGateway(int owner, const std::vector<std::string>& forwarding_enabled);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_LINUX_GATEWAY_H_
