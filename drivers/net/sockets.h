// The sockets of this network namespace, and who holds them. The functions are thread-safe.

#ifndef WIREUP_DRIVERS_NET_SOCKETS_H_
#define WIREUP_DRIVERS_NET_SOCKETS_H_

#include <linux/inet_diag.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/unique_fd.h"
#include "drivers/net/address.h"

namespace wireup::net {

struct Socket {
  uint8_t protocol = 0;
  inet_diag_msg info = {};

  // If not, it has been closed, and the kernel is ending its connection.
  bool is_held() const { return info.idiag_inode != 0; }
  // Nothing is left to send.
  bool is_in_time_wait() const;
  // A TCP listener, or a UDP socket that takes datagrams from anyone.
  bool is_unconnected() const { return info.id.idiag_dport == 0; }

  uint16_t port() const;
  uid_t uid() const { return info.idiag_uid; }
  // No other socket ever has it.
  uint64_t cookie() const {
    return uint64_t{info.id.idiag_cookie[1]} << 32 | info.id.idiag_cookie[0];
  }
};

// Finds one socket by the kernel's hash, without a listing. Thread-compatible.
class SocketFinder {
 public:
  static absl::StatusOr<SocketFinder> Open();

  // The socket that would receive a packet from `remote` that arrives on the interface of that
  // index. For TCP, a remote port of 0 finds only a listener.
  std::optional<Socket> Find(uint8_t protocol, const Endpoint& local, const Endpoint& remote,
                             uint32_t interface) const;

 private:
  explicit SocketFinder(UniqueFd netlink) : netlink_(std::move(netlink)) {}

  UniqueFd netlink_;
};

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

// The inode numbers of the sockets that a process has open.
std::set<uint32_t> SocketInodesOf(pid_t pid);

// Drops a connection at once, if the kernel can.
void Abort(const Socket& socket);

// Kills every other process that has one of `sockets` open, and waits a moment for it to go.
absl::Status KillHolders(const std::vector<Socket>& sockets);

// Whether the kernel may hand `port` to any program that connects or binds port 0.
bool IsEphemeral(uint16_t port);

}  // namespace wireup::net

#endif  // WIREUP_DRIVERS_NET_SOCKETS_H_
