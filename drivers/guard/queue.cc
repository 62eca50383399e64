#include "drivers/guard/queue.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_queue.h>
#include <sys/socket.h>

#include <array>

#include "common/status.h"
#include "drivers/guard/rules.h"
#include "drivers/net/netlink.h"

namespace wireup::guard {
namespace {

constexpr uint32_t kMaxPackets = 65536;
constexpr uint32_t kHeaderBytes = 256;
constexpr int kBufferBytes = 32 << 20;

nlmsghdr* AddMessage(net::NetlinkRequest& request, uint8_t type) {
  return request.AddNetfilter(NFNL_SUBSYS_QUEUE << 8 | type, 0, AF_UNSPEC, kQueueNumber);
}

const nlattr* Find(const nlmsghdr* message, uint16_t type) {
  return net::FindAttribute(message, sizeof(nfgenmsg), type);
}

uint32_t NumberOrZero(const nlattr* attribute) {
  return attribute == nullptr ? 0 : ntohl(mnl_attr_get_u32(attribute));
}

}  // namespace

absl::StatusOr<Queue> Queue::Open() {
  ASSIGN_OR_RETURN(UniqueFd netlink, net::OpenNetlink(NETLINK_NETFILTER));
  const nfqnl_msg_config_cmd bind = {.command = NFQNL_CFG_CMD_BIND};
  const nfqnl_msg_config_params copy = {htonl(kHeaderBytes), NFQNL_COPY_PACKET};
  const uint32_t flags = htonl(NFQA_CFG_F_GSO | NFQA_CFG_F_UID_GID);
  net::NetlinkRequest request;
  nlmsghdr* message = AddMessage(request, NFQNL_MSG_CONFIG);
  mnl_attr_put(message, NFQA_CFG_CMD, sizeof(bind), &bind);
  mnl_attr_put(message, NFQA_CFG_PARAMS, sizeof(copy), &copy);
  mnl_attr_put_u32(message, NFQA_CFG_QUEUE_MAXLEN, htonl(kMaxPackets));
  mnl_attr_put_u32(message, NFQA_CFG_FLAGS, flags);
  mnl_attr_put_u32(message, NFQA_CFG_MASK, flags);

  const int on = 1;
  if (setsockopt(netlink.get(), SOL_NETLINK, NETLINK_NO_ENOBUFS, &on, sizeof(on)) != 0 ||
      setsockopt(netlink.get(), SOL_SOCKET, SO_RCVBUFFORCE, &kBufferBytes, sizeof(int)) != 0) {
    return ErrnoError("cannot prepare netfilter's queue");
  }
  Queue queue(std::move(netlink));
  // A packet may come before the kernel has said that all is well.
  const absl::Status status = request.Exchange(queue.fd(), [&](const nlmsghdr* packet) {
    queue.Give(NumberOrZero(Find(packet, NFQA_PACKET_HDR)), Verdict::kDrop);
  });
  RETURN_IF_ERROR(WithContext(status, "cannot take netfilter's queue ", kQueueNumber));
  return queue;
}

std::optional<Packet> Queue::Next() const {
  alignas(nlmsghdr) std::array<char, 2048> buffer;
  while (recv(fd(), buffer.data(), buffer.size(), 0) > 0) {
    const auto* message = reinterpret_cast<const nlmsghdr*>(buffer.data());
    // The kernel complains of a verdict on a packet that it has dropped itself.
    if (message->nlmsg_type != (NFNL_SUBSYS_QUEUE << 8 | NFQNL_MSG_PACKET)) continue;
    const auto header =
        *static_cast<nfqnl_msg_packet_hdr*>(mnl_attr_get_payload(Find(message, NFQA_PACKET_HDR)));
    const nlattr* bytes = Find(message, NFQA_PAYLOAD);
    const std::optional<Flow> flow =
        bytes == nullptr ? std::nullopt
                         : ParsePacket({static_cast<const char*>(mnl_attr_get_payload(bytes)),
                                        mnl_attr_get_payload_len(bytes)});
    const bool is_leaving = header.hook == NF_INET_LOCAL_OUT;
    const nlattr* sender = Find(message, NFQA_UID);
    if (flow && (!is_leaving || sender != nullptr)) {
      return Packet{.id = ntohl(header.packet_id),
                    .flow = *flow,
                    .is_leaving = is_leaving,
                    .interface = NumberOrZero(
                        Find(message, is_leaving ? NFQA_IFINDEX_OUTDEV : NFQA_IFINDEX_INDEV)),
                    .sender = NumberOrZero(sender)};
    }
    Give(ntohl(header.packet_id), Verdict::kDrop);
  }
  return std::nullopt;
}

void Queue::Give(uint32_t packet_id, Verdict verdict) const {
  const uint32_t action = verdict == Verdict::kAdmit    ? NF_ACCEPT
                          : verdict == Verdict::kRefuse ? NF_REPEAT
                                                        : NF_DROP;
  const nfqnl_msg_verdict_hdr header = {htonl(action), htonl(packet_id)};
  net::NetlinkRequest request;
  nlmsghdr* message = AddMessage(request, NFQNL_MSG_VERDICT);
  mnl_attr_put(message, NFQA_VERDICT_HDR, sizeof(header), &header);
  if (verdict == Verdict::kRefuse) mnl_attr_put_u32(message, NFQA_MARK, htonl(kRefusedMark));
  request.Send(fd()).IgnoreError();
}

}  // namespace wireup::guard
