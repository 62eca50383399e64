#include "drivers/job_firewall/syn.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include "drivers/job_firewall/rules.h"

namespace wireup::job_firewall {
namespace {

uint8_t Get8(absl::string_view bytes, size_t at) { return static_cast<uint8_t>(bytes[at]); }

uint16_t Get16(absl::string_view bytes, size_t at) {
  return Get8(bytes, at) << 8 | Get8(bytes, at + 1);
}

void Set16(std::string& bytes, size_t at, uint16_t value) {
  bytes[at] = static_cast<char>(value >> 8);
  bytes[at + 1] = static_cast<char>(value);
}

// Where the TCP header starts, or 0 if there is none.
size_t FindTcp(absl::string_view packet) {
  if (packet.size() < sizeof(ip)) return 0;
  const int version = Get8(packet, 0) >> 4;
  if (version == 6) {
    const bool whole =
        sizeof(ip6_hdr) + Get16(packet, offsetof(ip6_hdr, ip6_plen)) == packet.size();
    return whole && Get8(packet, offsetof(ip6_hdr, ip6_nxt)) == IPPROTO_TCP ? sizeof(ip6_hdr) : 0;
  }
  const size_t header = size_t{4} * (Get8(packet, 0) & 0xf);
  const bool whole = header >= sizeof(ip) && Get16(packet, offsetof(ip, ip_len)) == packet.size();
  return version == 4 && whole && Get8(packet, offsetof(ip, ip_p)) == IPPROTO_TCP ? header : 0;
}

uint16_t TcpChecksum(absl::string_view addresses, absl::string_view segment) {
  uint64_t sum = IPPROTO_TCP + segment.size();
  for (const absl::string_view bytes : {addresses, segment}) {
    for (size_t i = 0; i < bytes.size(); ++i) sum += Get8(bytes, i) << (i % 2 == 0 ? 8 : 0);
  }
  while (sum > UINT16_MAX) sum = (sum >> 16) + (sum & UINT16_MAX);
  return static_cast<uint16_t>(~sum);
}

}  // namespace

std::optional<Syn> Syn::Parse(absl::string_view packet) {
  const size_t tcp = FindTcp(packet);
  if (tcp == 0 || packet.size() < tcp + sizeof(tcphdr)) return std::nullopt;
  const uint8_t flags = Get8(packet, tcp + offsetof(tcphdr, th_flags));
  if ((flags & (TH_SYN | TH_ACK | TH_PUSH)) != TH_SYN) return std::nullopt;
  return Syn(packet, tcp);
}

bool Syn::is_ipv6() const { return Get8(packet_, 0) >> 4 == 6; }

uint16_t Syn::destination_port() const { return Get16(packet_, tcp_ + offsetof(tcphdr, th_dport)); }

std::string Syn::WithVerdict(bool admit) const {
  std::string packet = packet_;
  packet[tcp_ + offsetof(tcphdr, th_flags)] |= TH_PUSH;
  Set16(packet, tcp_ + offsetof(tcphdr, th_urp), admit ? kDaemonBit : 0);

  // The old checksum is no help, since a virtual link leaves it unfinished.
  Set16(packet, tcp_ + offsetof(tcphdr, th_sum), 0);
  const absl::string_view bytes = packet;
  const absl::string_view addresses =
      is_ipv6() ? bytes.substr(offsetof(ip6_hdr, ip6_src), 2 * sizeof(in6_addr))
                : bytes.substr(offsetof(ip, ip_src), 2 * sizeof(in_addr));
  Set16(packet, tcp_ + offsetof(tcphdr, th_sum), TcpChecksum(addresses, bytes.substr(tcp_)));
  return packet;
}

}  // namespace wireup::job_firewall
