#include "pmi2/io/sockets.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "common/net/address.h"
#include "common/status.h"

namespace wireup::pmi {
namespace {

constexpr int kStream = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr int kWeekMilliseconds = 7 * 24 * 3600 * 1000;

void SetOption(int fd, int level, int name, int value) {
  setsockopt(fd, level, name, &value, sizeof value);
}

void SetKeepAlive(int fd, int timeout_seconds) {
  SetOption(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(fd, IPPROTO_TCP, TCP_KEEPIDLE, std::max(timeout_seconds / 2, 1));
  SetOption(fd, IPPROTO_TCP, TCP_KEEPINTVL, std::max(timeout_seconds / 10, 1));
}

absl::StatusOr<Listener> Bind(uint16_t port, bool reuses_address) {
  sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
  sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
  UniqueFd fd(socket(AF_INET6, kStream, 0));
  const bool has_ipv6 = fd.valid();
  if (has_ipv6) {
    SetOption(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  } else {
    fd.reset(socket(AF_INET, kStream, 0));
  }
  auto* address =
      has_ipv6 ? reinterpret_cast<sockaddr*>(&ipv6) : reinterpret_cast<sockaddr*>(&ipv4);
  socklen_t size = has_ipv6 ? sizeof ipv6 : sizeof ipv4;
  if (!fd.valid()) return ErrnoError("socket");
  SetOption(fd.get(), SOL_SOCKET, SO_REUSEADDR, reuses_address ? 1 : 0);
  if (bind(fd.get(), address, size) != 0 || getsockname(fd.get(), address, &size) != 0) {
    return ErrnoError("cannot listen");
  }
  return Listener{std::move(fd), ntohs(has_ipv6 ? ipv6.sin6_port : ipv4.sin_port)};
}

absl::StatusOr<Listener> ListenOn(uint16_t port) {
  ASSIGN_OR_RETURN(Listener listener, Bind(port, /*reuses_address=*/true));
  // A caller that connects and says nothing then stays in the kernel's queue.
  SetOption(listener.fd.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, 10);
  if (listen(listener.fd.get(), SOMAXCONN) != 0) return ErrnoError("cannot listen");
  return listener;
}

// A message of one buffer, with room for one descriptor.
struct DescriptorMessage {
  DescriptorMessage(void* bytes, size_t size) : buffer{bytes, size} {}

  iovec buffer;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header = {.msg_iov = &buffer,
                   .msg_iovlen = 1,
                   .msg_control = control,
                   .msg_controllen = sizeof control};
};

}  // namespace

absl::StatusOr<std::vector<Endpoint>> Resolve(const std::string& host, uint32_t port) {
  if (port == 0 || port > UINT16_MAX) {
    return absl::InvalidArgumentError(absl::StrCat(port, " is no port"));
  }
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int result = getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &found);
  if (result != 0) return absl::NotFoundError(gai_strerror(result));
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    endpoints.push_back({.size = entry->ai_addrlen});
    std::memcpy(&endpoints.back().address, entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(found);
  return endpoints;
}

absl::StatusOr<Listener> Listen(PortRange ports) {
  if (ports.first == 0) return ListenOn(0);
  // Steps that start together should not all try the same ports first.
  const uint64_t start = std::chrono::steady_clock::now().time_since_epoch().count();
  absl::StatusOr<Listener> listener = absl::InvalidArgumentError("the range is empty");
  const int count = ports.last - ports.first + 1;
  for (int i = 0; i < count && !listener.ok(); ++i) {
    listener = ListenOn(ports.first + (start + i) % count);
  }
  RETURN_IF_ERROR(
      WithContext(listener.status(), "no port is free in ", ports.first, "-", ports.last));
  return listener;
}

absl::StatusOr<Listener> ReservePort() {
  ASSIGN_OR_RETURN(Listener reserved, Bind(0, /*reuses_address=*/false));
  SetOption(reserved.fd.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  return reserved;
}

absl::StatusOr<UniqueFd> StartConnecting(const Endpoint& endpoint, int timeout_seconds) {
  UniqueFd fd(socket(endpoint.address.ss_family, kStream, 0));
  if (!fd.valid()) return ErrnoError("socket");
  SetKeepAlive(fd.get(), timeout_seconds);
  SetOption(fd.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, timeout_seconds * 1000);
  const auto* address = reinterpret_cast<const sockaddr*>(&endpoint.address);
  if (connect(fd.get(), address, endpoint.size) != 0 && errno != EINPROGRESS) {
    return ErrnoError("connect");
  }
  return fd;
}

void TuneLink(int fd, int timeout_seconds) {
  SetOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  SetKeepAlive(fd, timeout_seconds);
  SetOption(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, kWeekMilliseconds);
}

bool IsSilent(int fd, int seconds) {
  tcp_info info = {};
  socklen_t size = sizeof info;
  return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
         info.tcpi_last_ack_recv / 1000 >= static_cast<uint32_t>(seconds) &&
         (info.tcpi_retransmits > 0 || info.tcpi_probes > 1);
}

absl::StatusOr<std::pair<UniqueFd, UniqueFd>> SocketPair(int type) {
  int fds[2];
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, fds) != 0) return ErrnoError("socketpair");
  return std::pair(UniqueFd(fds[0]), UniqueFd(fds[1]));
}

ssize_t SendWithDescriptor(int fd, absl::string_view bytes, int passed, int flags) {
  if (passed < 0) return send(fd, bytes.data(), bytes.size(), flags | MSG_NOSIGNAL);
  DescriptorMessage message(const_cast<char*>(bytes.data()), bytes.size());
  cmsghdr* control = CMSG_FIRSTHDR(&message.header);
  control->cmsg_len = CMSG_LEN(sizeof passed);
  control->cmsg_level = SOL_SOCKET;
  control->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(control), &passed, sizeof passed);
  const ssize_t sent = sendmsg(fd, &message.header, flags | MSG_NOSIGNAL);
  // The kernel limits how many descriptors a user has under way; the bytes matter more.
  return sent < 0 && errno == ETOOMANYREFS ? SendWithDescriptor(fd, bytes, -1, flags) : sent;
}

ssize_t ReceiveWithDescriptor(int fd, std::span<char> buffer, UniqueFd& passed) {
  DescriptorMessage message(buffer.data(), buffer.size());
  const ssize_t size = recvmsg(fd, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  const cmsghdr* control = size < 0 ? nullptr : CMSG_FIRSTHDR(&message.header);
  if (control != nullptr && control->cmsg_type == SCM_RIGHTS) {
    int received = -1;
    std::memcpy(&received, CMSG_DATA(control), sizeof received);
    passed.reset(received);
  }
  return size;
}

std::string DescribeInterfaces(absl::string_view host) {
  constexpr size_t kMaxBytes = 1023;
  std::string text = absl::StrCat("(", host);
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return text + ")";
  for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
    const auto address = net::IpAddress::FromSocketAddress(entry->ifa_addr);
    if (!address || (entry->ifa_flags & IFF_LOOPBACK) != 0) continue;
    const std::string item = absl::StrCat(
        ",(", entry->ifa_name, address->is_ipv6() ? ",IP_V6," : ",IP_V4,", address->text(), ")");
    if (text.size() + item.size() < kMaxBytes) text += item;
  }
  freeifaddrs(interfaces);
  return text + ")";
}

}  // namespace wireup::pmi
