#include "pmi2/pmix/peer.h"

#include <sys/socket.h>

#include "common/status.h"

namespace wireup::pmi {
namespace {

net::Endpoint EndOf(int fd, decltype(&getpeername) get) {
  sockaddr_in end = {};
  socklen_t size = sizeof end;
  get(fd, reinterpret_cast<sockaddr*>(&end), &size);
  return {net::IpAddress::FromIpv4(ntohl(end.sin_addr.s_addr)), ntohs(end.sin_port)};
}

}  // namespace

absl::StatusOr<uid_t> FindPeerOwner(const UniqueFd& table, int connection) {
  ASSIGN_OR_RETURN(const net::Socket peer,
                   net::FindSocket(table, IPPROTO_TCP, EndOf(connection, getpeername),
                                   EndOf(connection, getsockname)));
  if (peer.info.idiag_state != TCP_ESTABLISHED) {
    return absl::NotFoundError("the peer has closed its socket");
  }
  return peer.uid();
}

absl::Status CheckSocketTable(const UniqueFd& table, int listener) {
  return WithContext(net::FindSocket(table, IPPROTO_TCP, EndOf(listener, getsockname), {}).status(),
                     "the kernel does not say who owns a socket (is tcp_diag loaded?)");
}

}  // namespace wireup::pmi
