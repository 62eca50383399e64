// Lists and ends the sockets of this network namespace. The functions are thread-safe.

#ifndef WIREUP_DRIVERS_NET_SOCKETS_H_
#define WIREUP_DRIVERS_NET_SOCKETS_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/net/socket_table.h"
#include "common/unique_fd.h"

namespace wireup::net {

// The kernel's news of UDP sockets that have been closed. Needs root. Thread-compatible.
class ClosedUdpSockets {
 public:
  static absl::StatusOr<ClosedUdpSockets> Open();

  // Readable when there is news.
  int fd() const { return netlink_.get(); }

  // The ports that they had, or nullopt if news has been lost.
  std::optional<std::set<uint16_t>> TakePorts() const;

 private:
  explicit ClosedUdpSockets(UniqueFd netlink) : netlink_(std::move(netlink)) {}

  UniqueFd netlink_;
};

// Whether the kernel can list sockets.
absl::Status CheckSocketListing();

// TCP and UDP sockets of either family. Cheap if there are none.
absl::StatusOr<std::vector<Socket>> SocketsOn(uint16_t port);

// Every TCP listener and UDP socket.
absl::StatusOr<std::vector<Socket>> ListReceivers();

// Drops a connection at once, if the kernel can.
void Abort(const Socket& socket);

// Kills every other process that has one of `sockets` open, and waits a moment for it to go.
absl::Status KillHolders(const std::vector<Socket>& sockets);

// Whether the kernel may hand `port` to any program that connects or binds port 0.
bool IsEphemeral(uint16_t port);

}  // namespace wireup::net

#endif  // WIREUP_DRIVERS_NET_SOCKETS_H_
