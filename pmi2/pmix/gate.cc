#include "pmi2/pmix/gate.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <tuple>

#include "common/status.h"
#include "pmi2/io/sockets.h"
#include "pmi2/pmix/peer.h"

namespace wireup::pmi {

absl::Status Gate::Open() {
  UniqueFd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t size = sizeof loopback;
  const int one = 1;
  if (!fd.valid() || setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &one, sizeof one) != 0 ||
      bind(fd.get(), address, size) != 0 || listen(fd.get(), SOMAXCONN) != 0 ||
      getsockname(fd.get(), address, &size) != 0) {
    return ErrnoError("cannot listen for PMIx clients");
  }
  port_ = ntohs(loopback.sin_port);
  listener_ = loop_.Add(std::move(fd), EPOLLIN, [this](uint32_t) { Accept(); });
  if (listener_ == nullptr) return ErrnoError("cannot watch for PMIx clients");
  ASSIGN_OR_RETURN(std::tie(from_tasks_, task_end_), SocketPair(SOCK_SEQPACKET));
  // One table is enough. With the smallest buffer, the kernel drops all but the first few.
  setsockopt(task_end_.get(), SOL_SOCKET, SO_SNDBUF, &one, sizeof one);
  return absl::OkStatus();
}

void Gate::SetPaused(bool paused) {
  if (listener_ != nullptr) listener_->SetEvents(paused ? 0 : uint32_t{EPOLLIN});
}

void Gate::Close() { listener_.reset(); }

void Gate::ShareTaskNetwork() const {
  const UniqueFd table = net::OpenSocketTable();
  if (table.valid()) SendWithDescriptor(task_end_.get(), "t", table.get(), MSG_DONTWAIT);
}

void Gate::Accept() {
  UniqueFd connection(accept4(listener_->fd(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection.valid() && (errno == EAGAIN || errno == ECONNABORTED)) return;
  const absl::StatusOr<uid_t> owner =
      connection.valid() ? FindOwner(connection.get()) : ErrnoError("accept");
  if (owner.ok()) {
    return *owner == user_ ? delegate_.OnAdmitted(std::move(connection))
                           : delegate_.OnRefused(*owner);
  }
  if (absl::IsNotFound(owner.status())) return;  // It has hung up already.
  SetPaused(true);
  delegate_.OnGateFailed(owner.status());
}

absl::StatusOr<uid_t> Gate::FindOwner(int connection) {
  if (!own_table_.valid()) {
    own_table_ = net::OpenSocketTable();
    if (!own_table_.valid()) return ErrnoError("cannot open a sock_diag socket");
    const absl::Status usable = CheckSocketTable(own_table_, listener_->fd());
    if (!usable.ok()) return absl::UnavailableError(usable.message());
  }
  absl::StatusOr<uid_t> owner = FindPeerOwner(own_table_, connection);
  if (!absl::IsNotFound(owner.status())) return owner;
  if (char byte[1]; !task_table_.valid()) {
    ReceiveWithDescriptor(from_tasks_.get(), byte, task_table_);
  }
  return task_table_.valid() ? FindPeerOwner(task_table_, connection) : owner;
}

}  // namespace wireup::pmi
