#include "drivers/net/netlink.h"

#include <arpa/inet.h>
#include <linux/netfilter/nfnetlink.h>
#include <sys/socket.h>

#include <array>

#include "common/status.h"

namespace wireup::net {
namespace {

void Walk(const void* start, size_t size, absl::FunctionRef<void(const nlattr*)> visit) {
  const char* end = static_cast<const char*>(start) + size;
  for (const auto* each = static_cast<const nlattr*>(start);
       mnl_attr_ok(each, static_cast<int>(end - reinterpret_cast<const char*>(each)));
       each = mnl_attr_next(each)) {
    visit(each);
  }
}

const nlattr* Find(const void* start, size_t size, uint16_t type) {
  const nlattr* found = nullptr;
  Walk(start, size, [&](const nlattr* each) {
    if (mnl_attr_get_type(each) == type) found = each;
  });
  return found;
}

}  // namespace

absl::StatusOr<UniqueFd> OpenNetlink(int protocol) {
  UniqueFd fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
  if (!fd.valid()) return ErrnoError("cannot open netlink protocol ", protocol);
  return fd;
}

size_t NetlinkRequest::size() const {
  return buffer_.empty() ? 0
                         : last_ + reinterpret_cast<const nlmsghdr*>(&buffer_[last_])->nlmsg_len;
}

nlmsghdr* NetlinkRequest::Add(uint16_t type, uint16_t flags) {
  last_ = size();
  buffer_.resize(last_ + kMaxMessageBytes);
  nlmsghdr* message = mnl_nlmsg_put_header(&buffer_[last_]);
  message->nlmsg_type = type;
  message->nlmsg_flags = NLM_F_REQUEST | flags;
  return message;
}

nlmsghdr* NetlinkRequest::AddNetfilter(uint16_t type, uint16_t flags, uint8_t family,
                                       uint16_t resource) {
  nlmsghdr* message = Add(type, flags);
  *static_cast<nfgenmsg*>(mnl_nlmsg_put_extra_header(message, sizeof(nfgenmsg))) = {
      .nfgen_family = family, .res_id = htons(resource)};
  return message;
}

absl::Status NetlinkRequest::Send(int socket) const {
  return send(socket, buffer_.data(), size(), 0) < 0 ? ErrnoError("netlink") : absl::OkStatus();
}

absl::Status NetlinkRequest::Exchange(int socket,
                                      absl::FunctionRef<void(const nlmsghdr*)> on_answer) const {
  absl::Status status = Send(socket);
  alignas(nlmsghdr) std::array<char, 32768> buffer;
  for (int left = 0;
       (left = static_cast<int>(recv(socket, buffer.data(), buffer.size(), 0))) > 0;) {
    for (const auto* message = reinterpret_cast<const nlmsghdr*>(buffer.data());
         mnl_nlmsg_ok(message, left); message = mnl_nlmsg_next(message, &left)) {
      if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE) {
        const int error = -*static_cast<const int*>(mnl_nlmsg_get_payload(message));
        if (error > 0) status.Update(absl::ErrnoToStatus(error, "netlink"));
        continue;
      }
      on_answer(message);
      if ((message->nlmsg_flags & NLM_F_MULTI) == 0) return status;
    }
  }
  if (errno != EAGAIN) status.Update(ErrnoError("netlink"));
  return status;
}

const nlattr* FindAttribute(const nlmsghdr* message, size_t header_bytes, uint16_t type) {
  return Find(mnl_nlmsg_get_payload_offset(message, header_bytes),
              mnl_nlmsg_get_payload_len(message) - MNL_ALIGN(header_bytes), type);
}

const nlattr* FindAttribute(const nlattr* nest, uint16_t type) {
  if (nest == nullptr) return nullptr;
  return Find(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest), type);
}

void ForEachAttribute(const nlattr* nest, absl::FunctionRef<void(const nlattr*)> visit) {
  if (nest != nullptr) Walk(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest), visit);
}

}  // namespace wireup::net
