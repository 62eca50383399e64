// Asks the kernel about one socket, such as whose it is. That goes by a hash, with no listing.

#ifndef WIREUP_COMMON_NET_SOCKET_TABLE_H_
#define WIREUP_COMMON_NET_SOCKET_TABLE_H_

#include <linux/inet_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/types.h>

#include <cstdint>

#include "absl/status/statusor.h"
#include "common/net/address.h"
#include "common/unique_fd.h"

namespace wireup::net {

struct Socket {
  uint8_t protocol = 0;
  inet_diag_msg info = {};

  // If not, it has been closed, and the kernel is ending its connection.
  bool is_held() const { return info.idiag_inode != 0; }
  // Nothing is left to send.
  bool is_in_time_wait() const {
    return protocol == IPPROTO_TCP && info.idiag_state == TCP_TIME_WAIT;
  }
  // A TCP listener, or a UDP socket that takes datagrams from anyone.
  bool is_unconnected() const { return info.id.idiag_dport == 0; }

  uint16_t port() const { return ntohs(info.id.idiag_sport); }
  uid_t uid() const { return info.idiag_uid; }
  // No other socket ever has it.
  uint64_t cookie() const {
    return uint64_t{info.id.idiag_cookie[1]} << 32 | info.id.idiag_cookie[0];
  }
};

// It sees the sockets of the caller's network namespace, whoever uses it later, and is for one
// thread at a time. Invalid on failure. It may be opened between fork and exec.
UniqueFd OpenSocketTable();

// The open socket that would receive a packet from `remote` that arrives on the interface of that
// index, or NotFound. For TCP that may be a listener, and is one if the remote port is 0.
absl::StatusOr<Socket> FindSocket(const UniqueFd& table, uint8_t protocol, const Endpoint& local,
                                  const Endpoint& remote, uint32_t interface = 0);

}  // namespace wireup::net

#endif  // WIREUP_COMMON_NET_SOCKET_TABLE_H_
