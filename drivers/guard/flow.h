// The two ends of a TCP connection, or of a run of UDP datagrams. Thread-safe.

#ifndef WIREUP_DRIVERS_GUARD_FLOW_H_
#define WIREUP_DRIVERS_GUARD_FLOW_H_

#include <netinet/in.h>

#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "common/net/address.h"
#include "drivers/guard/guard.pb.h"

namespace wireup::guard {

using Time = std::chrono::steady_clock::time_point;
inline Time Now() { return std::chrono::steady_clock::now(); }

struct Flow {
  uint8_t protocol = IPPROTO_UDP;
  net::Endpoint source;
  net::Endpoint destination;

  bool is_udp() const { return protocol == IPPROTO_UDP; }
  Flow Reversed() const { return {protocol, destination, source}; }

  auto operator<=>(const Flow&) const = default;
};

// Reads the start of an IP packet. nullopt unless that has the ports of TCP or UDP.
std::optional<Flow> ParsePacket(absl::string_view packet);

proto::Flow ToProto(const Flow& flow);
std::optional<Flow> FromProto(const proto::Flow& flow);

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_FLOW_H_
