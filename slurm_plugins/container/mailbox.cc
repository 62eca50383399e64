#include "slurm_plugins/container/mailbox.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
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

}  // namespace

std::string AddressOf(const sockaddr_storage& slurmd, uint16_t protocol_version) {
  const absl::string_view bytes(reinterpret_cast<const char*>(&slurmd), sizeof(slurmd));
  return absl::StrCat(protocol_version, ":", absl::Base64Escape(bytes));
}

absl::Status Post(const std::string& address, const std::string& name, std::string message) {
  const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(address, ':');
  uint32_t protocol_version = 0;
  std::string bytes;
  if (!absl::SimpleAtoi(parts.first, &protocol_version) ||
      !absl::Base64Unescape(parts.second, &bytes) || bytes.size() != sizeof(slurm_addr_t)) {
    return absl::InvalidArgumentError(absl::StrCat(address, " is no address"));
  }
  // The receiving node expands %n and %h.
  std::string path = absl::StrCat(absl::NullSafeStringView(slurm_conf.slurmd_spooldir), "/", name);
  forward_data_msg_t body = {
      .address = path.data(), .len = static_cast<uint32_t>(message.size()), .data = message.data()};
  slurm_msg_t request;
  slurm_msg_t_init(&request);
  slurm_msg_set_r_uid(&request, slurm_conf.slurmd_user_id);
  std::memcpy(&request.address, bytes.data(), bytes.size());
  request.protocol_version = protocol_version;
  request.msg_type = REQUEST_FORWARD_DATA;
  request.data = &body;
  int error = SLURM_SUCCESS;
  if (slurm_send_recv_rc_msg_only_one(&request, &error, /*timeout=*/0) != SLURM_SUCCESS) {
    return absl::UnavailableError(absl::StrCat("slurmd does not answer: ", slurm_strerror(errno)));
  }
  if (error == SLURM_SUCCESS) return absl::OkStatus();
  const std::string cause = absl::StrCat("cannot reach ", path, ": ", slurm_strerror(error));
  return error == ENOENT || error == ECONNREFUSED ? absl::NotFoundError(cause)
                                                  : absl::InternalError(cause);
}

absl::StatusOr<Mailbox> Mailbox::Open(const std::string& name) {
  Mailbox mailbox;
  const std::string& path = mailbox.path_ = absl::StrCat(conf->spooldir, "/", name);
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path)) {
    return absl::InvalidArgumentError(path + " is too long for a socket");
  }
  path.copy(address.sun_path, path.size());
  unlink(path.c_str());
  mailbox.listener_.reset(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(mailbox.listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0 ||
      chmod(path.c_str(), 0600) != 0 || listen(mailbox.listener_.get(), SOMAXCONN) != 0) {
    return ErrnoError("cannot listen at ", path);
  }
  return mailbox;
}

absl::StatusOr<std::string> Mailbox::Receive(absl::Duration timeout) const {
  pollfd event = {.fd = listener_.get(), .events = POLLIN};
  const int milliseconds = timeout == absl::InfiniteDuration()
                               ? -1
                               : static_cast<int>(absl::ToInt64Milliseconds(timeout));
  if (TEMP_FAILURE_RETRY(poll(&event, 1, milliseconds)) <= 0) {
    return absl::DeadlineExceededError("no answer came");
  }
  if ((event.revents & POLLHUP) != 0) return absl::CancelledError();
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

void Mailbox::Shut() const { shutdown(listener_.get(), SHUT_RDWR); }

}  // namespace wireup::slurm
