// The datagrams that guards, and wireupctl, send each other. Thread-compatible.

#ifndef WIREUP_DRIVERS_GUARD_LINK_H_
#define WIREUP_DRIVERS_GUARD_LINK_H_

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/net/address.h"
#include "common/unique_fd.h"
#include "drivers/guard/guard.pb.h"

namespace wireup::guard {

std::string Encode(const proto::Message& message);
std::optional<proto::Message> Decode(absl::string_view bytes);

// For nonces and tokens. Never 0.
uint64_t Unguessable();

// The way to another host.
struct Route {
  net::Endpoint remote;
  std::optional<net::IpAddress> local;  // Else the kernel chooses.
  uint32_t interface = 0;               // Needed only for a link-local address.

  auto operator<=>(const Route&) const = default;
};

struct Datagram {
  Route route;
  std::optional<proto::Message> message;  // nullopt if it is malformed.
  bool bounced = false;                   // It is our own, and found the remote port closed.
};

class Link {
 public:
  // Port 0 is one of the kernel's choice.
  static absl::StatusOr<Link> Open(uint16_t port);

  // For IPv4 and IPv6. The second is -1 where the kernel has no IPv6.
  std::array<int, 2> fds() const { return {sockets_[0].get(), sockets_[1].get()}; }

  // Never waits, and may lose the datagram.
  void Send(const Route& route, absl::string_view bytes) const;

  // `fd` is one of fds(), for which poll has given `events`. nullopt if there is none now.
  static std::optional<Datagram> Receive(int fd, int events);

 private:
  std::array<UniqueFd, 2> sockets_;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_LINK_H_
