#include "drivers/job_firewall/syn_socket.h"

#include <libmnl/libmnl.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <optional>
#include <string>

#include "common/status.h"

namespace wireup::job_firewall {
namespace {

// Slurm's SYNs have no data, and those of others rarely do.
constexpr uint32_t kMaxPacketBytes = 2048;

struct alignas(nlmsghdr) Buffer : std::array<char, 8192> {};

int CollectSyn(const nlattr* attribute, void* syns) {
  if (mnl_attr_get_type(attribute) != NFULA_PAYLOAD) return MNL_CB_OK;
  std::optional<Syn> syn = Syn::Parse({static_cast<const char*>(mnl_attr_get_payload(attribute)),
                                       mnl_attr_get_payload_len(attribute)});
  if (syn) static_cast<std::vector<Syn>*>(syns)->push_back(*std::move(syn));
  return MNL_CB_OK;
}

template <typename Address>
void SendPacket(const std::string& packet, const Address& to) {
  const auto* address = reinterpret_cast<const sockaddr*>(&to);
  const UniqueFd raw(socket(address->sa_family, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW));
  sendto(raw.get(), packet.data(), packet.size(), MSG_DONTWAIT, address, sizeof(to));
}

}  // namespace

absl::StatusOr<SynSocket> SynSocket::Open(uint16_t log_group) {
  Buffer buffer = {};
  nlmsghdr* request = mnl_nlmsg_put_header(buffer.data());
  request->nlmsg_type = NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG;
  request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
  static_cast<nfgenmsg*>(mnl_nlmsg_put_extra_header(request, sizeof(nfgenmsg)))->res_id =
      htons(log_group);
  mnl_attr_put_u8(request, NFULA_CFG_CMD, NFULNL_CFG_CMD_BIND);
  const nfulnl_msg_config_mode mode = {.copy_range = htonl(kMaxPacketBytes),
                                       .copy_mode = NFULNL_COPY_PACKET};
  mnl_attr_put(request, NFULA_CFG_MODE, sizeof(mode), &mode);
  // Otherwise the kernel collects packets for a second.
  mnl_attr_put_u32(request, NFULA_CFG_QTHRESH, htonl(1));

  UniqueFd fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER));
  ssize_t size = fd.valid() ? send(fd.get(), request, request->nlmsg_len, 0) : -1;
  if (size >= 0) size = recv(fd.get(), buffer.data(), buffer.size(), 0);
  if (size < 0 || mnl_cb_run(buffer.data(), size, 0, 0, nullptr, nullptr) == MNL_CB_ERROR) {
    return ErrnoError("cannot read netfilter's log group ", log_group, " (JobFirewallPort)");
  }
  return SynSocket(std::move(fd));
}

std::vector<Syn> SynSocket::Receive() const {
  Buffer buffer;
  std::vector<Syn> syns;
  const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), 0);
  const mnl_cb_t collect = [](const nlmsghdr* report, void* list) {
    return mnl_attr_parse(report, sizeof(nfgenmsg), CollectSyn, list);
  };
  if (size > 0) mnl_cb_run(buffer.data(), size, 0, 0, collect, &syns);
  return syns;
}

void SendVerdict(const Syn& syn, bool admit) {
  // The loopback address chooses only the route. The packet keeps its own addresses.
  const std::string packet = syn.WithVerdict(admit);
  if (syn.is_ipv6()) {
    SendPacket(packet, sockaddr_in6{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback});
  } else {
    SendPacket(packet, sockaddr_in{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}});
  }
}

}  // namespace wireup::job_firewall
