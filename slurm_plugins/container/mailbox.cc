#include "slurm_plugins/container/mailbox.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "common/file.h"
#include "common/status.h"
#include "slurm_plugins/support/node_contact.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {
namespace {

constexpr uint32_t kMaxMessageBytes = 65536;

// What slurmd writes before a message, in network byte order.
struct Header {
  uint32_t uid;
  uint32_t size;
};

bool ReceiveAll(int fd, void* data, size_t size) {
  return TEMP_FAILURE_RETRY(recv(fd, data, size, MSG_WAITALL)) == static_cast<ssize_t>(size);
}

absl::StatusOr<sockaddr_un> SocketAt(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path)) {
    return absl::InvalidArgumentError(path + " is too long for a socket");
  }
  path.copy(address.sun_path, path.size());
  return address;
}

// `error` is that of connecting and writing to the mailbox at `path`.
absl::Status Delivery(absl::string_view path, int error) {
  if (error == 0) return absl::OkStatus();
  const std::string cause = absl::StrCat("cannot reach ", path, ": ", slurm_strerror(error));
  return error == ENOENT || error == ECONNREFUSED ? absl::NotFoundError(cause)
                                                  : absl::InternalError(cause);
}

absl::Status PostHere(const std::string& path, std::string message) {
  ASSIGN_OR_RETURN(const sockaddr_un address, SocketAt(path));
  const Header header = {.uid = 0, .size = htonl(message.size())};
  message.insert(0, reinterpret_cast<const char*>(&header), sizeof(header));
  const UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const bool sent =
      connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 &&
      send(fd.get(), message.data(), message.size(), MSG_NOSIGNAL) >= 0;
  return Delivery(path, sent ? 0 : errno);
}

absl::StatusOr<slurm_addr_t> AddressOfSlurmd(const std::string& node) {
  slurm_addr_t address = {};
  if (slurm_conf_get_addr(node.c_str(), &address, 0) == SLURM_SUCCESS) return address;
  ASSIGN_OR_RETURN(NodeContact contact, AskForContact(node));
  slurm_set_addr(&address, contact.port != 0 ? contact.port : conf->port, contact.address.data());
  return address;
}

}  // namespace

absl::Status Post(const std::string& node, uint16_t slurm_protocol, std::string path,
                  std::string message) {
  if (node == conf->node_name) return PostHere(path, std::move(message));
  forward_data_msg_t body = {
      .address = path.data(), .len = static_cast<uint32_t>(message.size()), .data = message.data()};
  slurm_msg_t request;
  slurm_msg_t_init(&request);
  slurm_msg_set_r_uid(&request, slurm_conf.slurmd_user_id);
  ASSIGN_OR_RETURN(request.address, AddressOfSlurmd(node));
  request.protocol_version = slurm_protocol;
  request.msg_type = REQUEST_FORWARD_DATA;
  request.data = &body;
  int error = SLURM_SUCCESS;
  if (slurm_send_recv_rc_msg_only_one(&request, &error, /*timeout=*/0) != SLURM_SUCCESS) {
    return absl::UnavailableError(absl::StrCat("slurmd does not answer: ", slurm_strerror(errno)));
  }
  return Delivery(path, error);
}

absl::StatusOr<Mailbox> Mailbox::Open(const std::string& path) {
  ASSIGN_OR_RETURN(sockaddr_un address, SocketAt(path));
  Mailbox mailbox;
  mailbox.path_ = path;
  RETURN_IF_ERROR(MakeDirectories(ParentDirectory(path)));
  unlink(path.c_str());
  mailbox.listener_.reset(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(mailbox.listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0 ||
      chmod(path.c_str(), 0600) != 0 || listen(mailbox.listener_.get(), SOMAXCONN) != 0) {
    return ErrnoError("cannot listen at ", path);
  }
  return mailbox;
}

absl::StatusOr<std::string> Mailbox::Receive(absl::Duration timeout, int cancel_fd) const {
  std::array<pollfd, 2> events = {{{cancel_fd, POLLIN}, {listener_.get(), POLLIN}}};
  const int milliseconds = timeout == absl::InfiniteDuration()
                               ? -1
                               : static_cast<int>(absl::ToInt64Milliseconds(timeout));
  if (TEMP_FAILURE_RETRY(poll(events.data(), events.size(), milliseconds)) <= 0) {
    return absl::DeadlineExceededError("no answer came");
  }
  if (events[0].revents != 0) return absl::CancelledError("slurmd is stopping");
  const UniqueFd sender(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!sender.valid()) return ErrnoError("cannot accept at ", path_);
  Header header = {};
  if (ReceiveAll(sender.get(), &header, sizeof(header)) && header.uid == 0 &&
      ntohl(header.size) <= kMaxMessageBytes) {
    std::string message(ntohl(header.size), '\0');
    if (ReceiveAll(sender.get(), message.data(), message.size())) return message;
  }
  return absl::DataLossError(absl::StrCat("a message to ", path_, " is cut short or not root's"));
}

}  // namespace wireup::slurm
