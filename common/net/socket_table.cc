#include "common/net/socket_table.h"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <cstring>

#include "common/status.h"

namespace wireup::net {

UniqueFd OpenSocketTable() {
  return UniqueFd(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
}

absl::StatusOr<Socket> FindSocket(const UniqueFd& table, uint8_t protocol, const Endpoint& local,
                                  const Endpoint& remote, uint32_t interface) {
  // udp_diag takes the two ends the other way round.
  const Endpoint& source = protocol == IPPROTO_UDP ? remote : local;
  const Endpoint& destination = protocol == IPPROTO_UDP ? local : remote;
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request = {{.nlmsg_len = sizeof request,
                .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                .nlmsg_flags = NLM_F_REQUEST},
               {.sdiag_family = static_cast<uint8_t>(local.address.is_ipv6() ? AF_INET6 : AF_INET),
                .sdiag_protocol = protocol,
                .idiag_states = UINT32_MAX,
                .id = {.idiag_sport = htons(source.port),
                       .idiag_dport = htons(destination.port),
                       .idiag_if = interface,
                       .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  inet_diag_sockid& id = request.body.id;
  source.address.bytes().copy(reinterpret_cast<char*>(id.idiag_src), sizeof id.idiag_src);
  destination.address.bytes().copy(reinterpret_cast<char*>(id.idiag_dst), sizeof id.idiag_dst);
  // The kernel answers before send returns. What follows the first record is dropped.
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply = {};
  if (send(table.get(), &request, sizeof request, MSG_DONTWAIT) < 0 ||
      recv(table.get(), &reply, sizeof reply, MSG_DONTWAIT) < 0) {
    return ErrnoError("sock_diag");
  }
  if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    int error = 0;
    std::memcpy(&error, &reply.body, sizeof error);
    errno = -error;
    return ErrnoError("sock_diag");
  }
  const Socket found = {protocol, reply.body};
  // One that has been closed says that it is root's.
  if (!found.is_held()) return absl::NotFoundError("the socket has been closed");
  return found;
}

}  // namespace wireup::net
