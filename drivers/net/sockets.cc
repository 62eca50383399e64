#include "drivers/net/sockets.h"

#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <optional>
#include <set>
#include <string>

#include "absl/strings/str_replace.h"
#include "common/log.h"
#include "common/pidfd.h"
#include "common/proc.h"
#include "common/ranges.h"
#include "common/status.h"
#include "common/unique_fd.h"
#include "drivers/net/interfaces.h"
#include "drivers/net/netlink.h"

namespace wireup::net {
namespace {

constexpr int kExitWaitMilliseconds = 1000;

const inet_diag_msg& InfoIn(const nlmsghdr* message) {
  return *static_cast<const inet_diag_msg*>(mnl_nlmsg_get_payload(message));
}

// Sends one request of sock_diag(7), and adds the sockets in its answer to `found`.
absl::Status Ask(int netlink, uint16_t type, uint16_t flags, const inet_diag_req_v2& body,
                 std::vector<Socket>& found) {
  NetlinkRequest request;
  std::memcpy(mnl_nlmsg_put_extra_header(request.Add(type, flags), sizeof(body)), &body,
              sizeof(body));
  return request.Exchange(netlink, [&](const nlmsghdr* message) {
    found.push_back({body.sdiag_protocol, InfoIn(message)});
  });
}

// Port 0 stands for all.
absl::Status List(uint8_t protocol, uint16_t port, std::vector<Socket>& sockets,
                  uint32_t states = UINT32_MAX) {
  ASSIGN_OR_RETURN(const UniqueFd netlink, OpenNetlink(NETLINK_SOCK_DIAG));
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    const inet_diag_req_v2 request = {.sdiag_family = family,
                                      .sdiag_protocol = protocol,
                                      .idiag_states = states,
                                      .id = {.idiag_sport = htons(port)}};
    RETURN_IF_ERROR(WithContext(
        Ask(netlink.get(), SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, request, sockets), "sock_diag"));
  }
  std::erase_if(sockets, [port](const Socket& each) { return port != 0 && each.port() != port; });
  return absl::OkStatus();
}

// A quick test of whether the port is free. Listing its sockets would walk every connection.
bool CanBindEverywhere(int type, uint16_t port) {
  if (const UniqueFd probe(socket(AF_INET6, type | SOCK_CLOEXEC, 0)); probe.valid()) {
    const int no = 0;
    const sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    return setsockopt(probe.get(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof(no)) == 0 &&
           bind(probe.get(), reinterpret_cast<const sockaddr*>(&any), sizeof(any)) == 0;
  }
  const UniqueFd probe(socket(AF_INET, type | SOCK_CLOEXEC, 0));
  const sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(port)};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&any), sizeof(any)) == 0;
}

// The ports in one of the kernel's settings. One of them has a tab between the ends of its range.
std::vector<NumberRange> PortsIn(absl::string_view sysctl) {
  const std::string list = absl::StrReplaceAll(ReadSysctl(sysctl).value_or(""), {{"\t", "-"}});
  return ParseRanges(list, 0, UINT16_MAX).value_or(std::vector<NumberRange>());
}

}  // namespace

absl::StatusOr<ClosedUdpSockets> ClosedUdpSockets::Open() {
  ASSIGN_OR_RETURN(UniqueFd netlink, OpenNetlink(NETLINK_SOCK_DIAG));
  const sockaddr_nl groups = {
      .nl_family = AF_NETLINK,
      .nl_groups = 1 << (SKNLGRP_INET_UDP_DESTROY - 1) | 1 << (SKNLGRP_INET6_UDP_DESTROY - 1)};
  const int room = 8 << 20;
  if (bind(netlink.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof(groups)) != 0 ||
      setsockopt(netlink.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)) != 0) {
    return ErrnoError("cannot hear of closed sockets");
  }
  return ClosedUdpSockets(std::move(netlink));
}

std::optional<std::set<uint16_t>> ClosedUdpSockets::TakePorts() const {
  constexpr int kMaxAtOnce = 4096;
  std::set<uint16_t> ports;
  alignas(nlmsghdr) std::array<char, 512> buffer;
  for (int i = 0; i < kMaxAtOnce; ++i) {
    if (recv(fd(), buffer.data(), buffer.size(), 0) < 0) {
      if (errno == EAGAIN) break;
      return std::nullopt;
    }
    ports.insert(ntohs(InfoIn(reinterpret_cast<const nlmsghdr*>(buffer.data())).id.idiag_sport));
  }
  return ports;
}

absl::Status CheckSocketListing() {
  std::vector<Socket> sockets;
  RETURN_IF_ERROR(List(IPPROTO_TCP, 1, sockets));
  return List(IPPROTO_UDP, 1, sockets);
}

absl::StatusOr<std::vector<Socket>> SocketsOn(uint16_t port) {
  std::vector<Socket> sockets;
  if (!CanBindEverywhere(SOCK_STREAM, port)) RETURN_IF_ERROR(List(IPPROTO_TCP, port, sockets));
  if (!CanBindEverywhere(SOCK_DGRAM, port)) RETURN_IF_ERROR(List(IPPROTO_UDP, port, sockets));
  return sockets;
}

absl::StatusOr<std::vector<Socket>> ListReceivers() {
  std::vector<Socket> sockets;
  RETURN_IF_ERROR(List(IPPROTO_TCP, 0, sockets, 1 << TCP_LISTEN));
  RETURN_IF_ERROR(List(IPPROTO_UDP, 0, sockets));
  return sockets;
}

void Abort(const Socket& socket) {
  const inet_diag_req_v2 request = {.sdiag_family = socket.info.idiag_family,
                                    .sdiag_protocol = socket.protocol,
                                    .id = socket.info.id};
  const absl::StatusOr<UniqueFd> netlink = OpenNetlink(NETLINK_SOCK_DIAG);
  std::vector<Socket> none;
  if (netlink.ok()) Ask(netlink->get(), SOCK_DESTROY, 0, request, none).IgnoreError();
}

absl::Status KillHolders(const std::vector<Socket>& sockets) {
  std::set<uint32_t> inodes;
  for (const Socket& socket : sockets) inodes.insert(socket.info.idiag_inode);
  ASSIGN_OR_RETURN(const std::vector<pid_t> pids, ListProcesses());
  std::vector<UniqueFd> killed;
  for (const pid_t pid : pids) {
    if (pid == getpid() || !HoldsAny(pid, inodes)) continue;
    // Looking again once there is a handle rules out that the number has been reused.
    UniqueFd process = OpenProcess(pid);
    if (!process.valid() || !HoldsAny(pid, inodes)) continue;
    SignalProcess(process, SIGKILL);
    killed.push_back(std::move(process));
    LogWarning("killed process ", pid, ", which still held port ", sockets.front().port());
  }
  for (const UniqueFd& process : killed) {
    pollfd exit = {.fd = process.get(), .events = POLLIN};
    poll(&exit, 1, kExitWaitMilliseconds);
  }
  return absl::OkStatus();
}

bool IsEphemeral(uint16_t port) {
  return Contains(PortsIn("ipv4/ip_local_port_range"), port) &&
         !Contains(PortsIn("ipv4/ip_local_reserved_ports"), port);
}

}  // namespace wireup::net
