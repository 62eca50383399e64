#include "drivers/net/sockets.h"

#include <libmnl/libmnl.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "common/file.h"
#include "common/log.h"
#include "common/ranges.h"
#include "common/status.h"
#include "common/unique_fd.h"
#include "drivers/net/interfaces.h"

namespace wireup::net {
namespace {

constexpr int kExitWaitMilliseconds = 1000;

// Sends one request of sock_diag(7), and returns the sockets in its answer.
absl::StatusOr<std::vector<inet_diag_msg>> Ask(uint16_t type, uint16_t flags,
                                               const inet_diag_req_v2& request) {
  const std::unique_ptr<mnl_socket, decltype(&mnl_socket_close)> netlink(
      mnl_socket_open2(NETLINK_SOCK_DIAG, SOCK_CLOEXEC), mnl_socket_close);
  std::vector<char> buffer(32768);
  nlmsghdr* header = mnl_nlmsg_put_header(buffer.data());
  header->nlmsg_type = type;
  header->nlmsg_flags = NLM_F_REQUEST | flags;
  std::memcpy(mnl_nlmsg_put_extra_header(header, sizeof(request)), &request, sizeof(request));
  if (netlink == nullptr || mnl_socket_sendto(netlink.get(), header, header->nlmsg_len) < 0) {
    return ErrnoError("sock_diag");
  }
  std::vector<inet_diag_msg> sockets;
  const mnl_cb_t collect = [](const nlmsghdr* message, void* list) {
    static_cast<std::vector<inet_diag_msg>*>(list)->push_back(
        *static_cast<const inet_diag_msg*>(mnl_nlmsg_get_payload(message)));
    return MNL_CB_OK;
  };
  for (int result = MNL_CB_OK; result != MNL_CB_STOP;) {
    const ssize_t size =
        TEMP_FAILURE_RETRY(mnl_socket_recvfrom(netlink.get(), buffer.data(), buffer.size()));
    result = size < 0 ? MNL_CB_ERROR : mnl_cb_run(buffer.data(), size, 0, 0, collect, &sockets);
    if (result == MNL_CB_ERROR) return ErrnoError("sock_diag");
  }
  return sockets;
}

absl::Status List(uint8_t protocol, uint16_t port, std::vector<Socket>& sockets,
                  uint32_t states = UINT32_MAX) {
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    const inet_diag_req_v2 request = {.sdiag_family = family,
                                      .sdiag_protocol = protocol,
                                      .idiag_states = states,
                                      .id = {.idiag_sport = htons(port)}};
    ASSIGN_OR_RETURN(const auto found, Ask(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, request));
    for (const inet_diag_msg& info : found) {
      if (info.id.idiag_sport == htons(port)) sockets.push_back({protocol, info});
    }
  }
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

std::string LinkTarget(const Socket& socket) {
  return absl::StrCat("socket:[", socket.info.idiag_inode, "]");
}

// One of the process's descriptors that lead to any of `link_targets`.
std::optional<int> FindOpen(pid_t pid, const std::set<std::string>& link_targets) {
  const std::string directory = absl::StrCat("/proc/", pid, "/fd/");
  for (const std::string& name : ListDirectory(directory).value_or(std::vector<std::string>())) {
    std::array<char, 32> target = {};
    if (int fd = 0; readlink((directory + name).c_str(), target.data(), target.size() - 1) > 0 &&
                    link_targets.contains(target.data()) && absl::SimpleAtoi(name, &fd)) {
      return fd;
    }
  }
  return std::nullopt;
}

// The ports in one of the kernel's settings. One of them has a tab between the ends of its range.
std::vector<NumberRange> PortsIn(absl::string_view sysctl) {
  const std::string list = absl::StrReplaceAll(ReadSysctl(sysctl).value_or(""), {{"\t", "-"}});
  return ParseRanges(list, 0, UINT16_MAX).value_or(std::vector<NumberRange>());
}

}  // namespace

bool Socket::is_in_time_wait() const {
  return protocol == IPPROTO_TCP && info.idiag_state == TCP_TIME_WAIT;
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

absl::StatusOr<std::vector<Socket>> ListenersOn(uint16_t port) {
  std::vector<Socket> sockets;
  RETURN_IF_ERROR(List(IPPROTO_TCP, port, sockets, 1 << TCP_LISTEN));
  return sockets;
}

std::vector<Descriptor> OwnersDescriptors(const Socket& socket) {
  std::vector<Descriptor> found;
  for (const std::string& name : ListDirectory("/proc").value_or(std::vector<std::string>())) {
    pid_t pid = 0;
    struct stat process = {};
    if (!absl::SimpleAtoi(name, &pid) || stat(("/proc/" + name).c_str(), &process) != 0 ||
        process.st_uid != socket.info.idiag_uid) {
      continue;
    }
    if (const auto fd = FindOpen(pid, {LinkTarget(socket)})) found.push_back({pid, *fd});
  }
  return found;
}

void Abort(const Socket& socket) {
  const inet_diag_req_v2 request = {.sdiag_family = socket.info.idiag_family,
                                    .sdiag_protocol = socket.protocol,
                                    .id = socket.info.id};
  Ask(SOCK_DESTROY, NLM_F_ACK, request).IgnoreError();
}

absl::Status KillHolders(const std::vector<Socket>& sockets) {
  std::set<std::string> targets;
  for (const Socket& socket : sockets) targets.insert(LinkTarget(socket));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory("/proc"));
  std::vector<UniqueFd> killed;
  for (const std::string& name : names) {
    pid_t pid = 0;
    if (!absl::SimpleAtoi(name, &pid) || pid == getpid() || !FindOpen(pid, targets)) continue;
    // Looking again once there is a handle rules out that the number has been reused.
    UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    if (!FindOpen(pid, targets)) continue;
    if (!process.valid()) {
      kill(pid, SIGKILL);  // Before Linux 5.3.
    } else if (syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0) == 0) {
      killed.push_back(std::move(process));
    }
    LogWarning("killed process ", pid, ", which still held port ",
               ntohs(sockets.front().info.id.idiag_sport));
  }
  for (const UniqueFd& process : killed) {
    pollfd exit = {.fd = process.get(), .events = POLLIN};
    poll(&exit, 1, kExitWaitMilliseconds);
  }
  return absl::OkStatus();
}

std::vector<NumberRange> EphemeralPorts() { return PortsIn("ipv4/ip_local_port_range"); }

bool IsEphemeral(uint16_t port) {
  return Contains(EphemeralPorts(), port) &&
         !Contains(PortsIn("ipv4/ip_local_reserved_ports"), port);
}

}  // namespace wireup::net
