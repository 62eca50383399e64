#include "drivers/guard/link.h"

#include <linux/errqueue.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>

#include <cstring>
#include <utility>

#include "absl/strings/strip.h"
#include "common/status.h"

namespace wireup::guard {
namespace {

constexpr absl::string_view kMagic = "WG\1";
constexpr int kBufferBytes = 16 << 20;

union Control {
  cmsghdr header;
  std::array<char, 256> bytes;
};

UniqueFd Bind(bool ipv6, uint16_t port) {
  UniqueFd fd(socket(ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid()) return fd;
  const auto set = [&](int level, int name, int value = 1) {
    setsockopt(fd.get(), level, name, &value, sizeof(value));
  };
  // Only root gets the larger buffers.
  for (const int name : {SO_RCVBUF, SO_RCVBUFFORCE, SO_SNDBUFFORCE}) {
    set(SOL_SOCKET, name, kBufferBytes);
  }
  if (ipv6) {
    for (const int name : {IPV6_V6ONLY, IPV6_RECVPKTINFO, IPV6_RECVERR}) set(SOL_IPV6, name);
  } else {
    for (const int name : {IP_PKTINFO, IP_RECVERR}) set(SOL_IP, name);
  }
  const sockaddr_storage any =
      net::Endpoint{*net::IpAddress::Parse(ipv6 ? "::" : "0.0.0.0"), port}.ToSocketAddress();
  if (bind(fd.get(), reinterpret_cast<const sockaddr*>(&any), sizeof(any)) != 0) fd.reset();
  return fd;
}

template <typename Value>
Value Read(const cmsghdr* control) {
  Value value;
  std::memcpy(&value, CMSG_DATA(control), sizeof(value));
  return value;
}

template <typename Value>
size_t Write(Control& control, int level, int type, const Value& value) {
  control.header = {.cmsg_len = CMSG_LEN(sizeof(value)), .cmsg_level = level, .cmsg_type = type};
  std::memcpy(CMSG_DATA(&control.header), &value, sizeof(value));
  return CMSG_SPACE(sizeof(value));
}

void ReadControl(const cmsghdr* control, Datagram& datagram) {
  const std::pair kind = {control->cmsg_level, control->cmsg_type};
  if (kind == std::pair<int, int>(SOL_IP, IP_PKTINFO)) {
    const auto info = Read<in_pktinfo>(control);
    datagram.route.local = net::IpAddress::FromIpv4(ntohl(info.ipi_addr.s_addr));
    datagram.route.interface = info.ipi_ifindex;
  } else if (kind == std::pair<int, int>(SOL_IPV6, IPV6_PKTINFO)) {
    const auto info = Read<in6_pktinfo>(control);
    datagram.route.local = net::IpAddress::FromBytes(
        {reinterpret_cast<const char*>(&info.ipi6_addr), sizeof(info.ipi6_addr)});
    datagram.route.interface = info.ipi6_ifindex;
  } else if (kind == std::pair<int, int>(SOL_IP, IP_RECVERR) ||
             kind == std::pair<int, int>(SOL_IPV6, IPV6_RECVERR)) {
    datagram.bounced = Read<sock_extended_err>(control).ee_errno == ECONNREFUSED;
  }
}

std::optional<Datagram> ReceiveWith(int fd, int flags) {
  std::array<char, 65536> bytes;
  iovec data = {bytes.data(), bytes.size()};
  sockaddr_in6 from = {};  // IPv4 has its port in the same place.
  Control control;
  msghdr header = {&from, sizeof(from), &data, 1, &control, sizeof(control)};
  const ssize_t size = recvmsg(fd, &header, flags);
  const auto address = net::IpAddress::FromSocketAddress(reinterpret_cast<sockaddr*>(&from));
  if (size < 0 || !address) return std::nullopt;
  Datagram datagram = {.route = {.remote = {*address, ntohs(from.sin6_port)}},
                       .message = Decode({bytes.data(), static_cast<size_t>(size)})};
  for (cmsghdr* each = CMSG_FIRSTHDR(&header); each != nullptr; each = CMSG_NXTHDR(&header, each)) {
    ReadControl(each, datagram);
  }
  return datagram;
}

}  // namespace

std::string Encode(const proto::Message& message) {
  std::string bytes(kMagic);
  message.AppendToString(&bytes);
  return bytes;
}

std::optional<proto::Message> Decode(absl::string_view bytes) {
  proto::Message message;
  if (!absl::ConsumePrefix(&bytes, kMagic) ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      message.body_case() == proto::Message::BODY_NOT_SET) {
    return std::nullopt;
  }
  return message;
}

uint64_t Unguessable() {
  uint64_t number = 0;
  while (getrandom(&number, sizeof(number), 0) != sizeof(number) || number == 0) continue;
  return number;
}

absl::StatusOr<Link> Link::Open(uint16_t port) {
  Link link;
  for (const bool ipv6 : {false, true}) {
    link.sockets_[ipv6] = Bind(ipv6, port);
    if (!link.sockets_[ipv6].valid() && errno != EAFNOSUPPORT) {
      return ErrnoError("cannot take UDP port ", port);
    }
  }
  return link;
}

void Link::Send(const Route& route, absl::string_view bytes) const {
  sockaddr_storage to = route.remote.ToSocketAddress(route.interface);
  iovec data = {const_cast<char*>(bytes.data()), bytes.size()};
  Control control = {.bytes = {}};
  msghdr header = {&to, sizeof(to), &data, 1, &control};
  if (route.local && route.local->is_ipv6()) {
    in6_pktinfo info = {.ipi6_ifindex = route.local->is_link_local() ? route.interface : 0};
    std::memcpy(&info.ipi6_addr, route.local->bytes().data(), sizeof(info.ipi6_addr));
    header.msg_controllen = Write(control, SOL_IPV6, IPV6_PKTINFO, info);
  } else if (route.local) {
    const in_pktinfo info = {.ipi_spec_dst = {htonl(route.local->ipv4())}};
    header.msg_controllen = Write(control, SOL_IP, IP_PKTINFO, info);
  }
  // News of an earlier datagram that bounced fails one send, to whatever host.
  const int fd = sockets_[route.remote.address.is_ipv6()].get();
  if (sendmsg(fd, &header, 0) < 0 && errno != EPERM) sendmsg(fd, &header, 0);
}

std::optional<Datagram> Link::Receive(int fd, int events) {
  while ((events & POLLERR) != 0) {
    std::optional<Datagram> error = ReceiveWith(fd, MSG_ERRQUEUE);
    if (!error) break;
    if (error->bounced) return error;
  }
  return ReceiveWith(fd, 0);
}

}  // namespace wireup::guard
