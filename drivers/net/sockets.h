// The sockets on a port of this network namespace, and who holds them. Thread-safe.

#ifndef WIREUP_DRIVERS_NET_SOCKETS_H_
#define WIREUP_DRIVERS_NET_SOCKETS_H_

#include <linux/inet_diag.h>
#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/ranges.h"

namespace wireup::net {

struct Socket {
  uint8_t protocol = 0;
  inet_diag_msg info = {};

  // If not, it has been closed, and the kernel is ending its connection.
  bool is_held() const { return info.idiag_inode != 0; }
  // Nothing is left to send.
  bool is_in_time_wait() const;
  // For a listener: how many connections may wait.
  uint32_t backlog() const { return info.idiag_wqueue; }
};

struct Descriptor {
  pid_t pid = 0;
  int fd = -1;
};

// Whether the kernel can list sockets.
absl::Status CheckSocketListing();

// TCP and UDP sockets of either family. Cheap if there are none.
absl::StatusOr<std::vector<Socket>> SocketsOn(uint16_t port);

// TCP listeners of either family.
absl::StatusOr<std::vector<Socket>> ListenersOn(uint16_t port);

// Where the processes of the socket's owner have it open, once for each.
std::vector<Descriptor> OwnersDescriptors(const Socket& socket);

// Drops a connection at once, if the kernel can.
void Abort(const Socket& socket);

// Kills every other process that has one of `sockets` open, and waits a moment for it to go.
absl::Status KillHolders(const std::vector<Socket>& sockets);

// The range from which the kernel chooses ports, or empty if that cannot be read.
std::vector<NumberRange> EphemeralPorts();

// Whether the kernel may hand `port` to any program that connects or binds port 0.
bool IsEphemeral(uint16_t port);

}  // namespace wireup::net

#endif  // WIREUP_DRIVERS_NET_SOCKETS_H_
