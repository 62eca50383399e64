#include "drivers/guard/diagnose.h"

#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <optional>

#include "common/status.h"
#include "drivers/guard/queue.h"
#include "drivers/guard/table.h"
#include "drivers/net/interfaces.h"
#include "drivers/net/netlink.h"
#include "drivers/net/sockets.h"

namespace wireup::guard {
namespace {

constexpr int kPatienceMilliseconds = 5000;

bool WaitFor(int fd, int16_t events) {
  pollfd wanted = {fd, events};
  return poll(&wanted, 1, kPatienceMilliseconds) == 1;
}

// The errno with which a connection ends up after `verdict`.
absl::StatusOr<int> Call(const sockaddr_storage& address, const Queue& queue, Verdict verdict) {
  const UniqueFd caller(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const bool is_held =
      connect(caller.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 &&
      errno == EINPROGRESS && WaitFor(queue.fd(), POLLIN);
  const std::optional<Packet> packet = queue.Next();
  if (!is_held || !packet) return absl::InternalError("a call did not wait for its verdict");
  queue.Give(packet->id, verdict);
  int error = ETIMEDOUT;
  socklen_t size = sizeof(error);
  if (WaitFor(caller.get(), POLLOUT)) getsockopt(caller.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

absl::Status TryCalls(Options options) {
  options.enforce = true;
  ASSIGN_OR_RETURN(const UniqueFd owner, net::OpenNetlink(NETLINK_NETFILTER));
  ASSIGN_OR_RETURN(const Queue queue, Queue::Open());
  RETURN_IF_ERROR(
      Table(owner.get()).Install({.options = options, .node_name = "trial", .ports = kUserPorts}));

  const UniqueFd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ifreq loopback = {.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
  const sockaddr_storage address =
      net::Endpoint{net::IpAddress::FromIpv4(INADDR_LOOPBACK), 5000}.ToSocketAddress();
  if (ioctl(listener.get(), SIOCSIFFLAGS, &loopback) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      listen(listener.get(), 2) != 0) {
    return ErrnoError("cannot listen in a trial network");
  }
  ASSIGN_OR_RETURN(const int admitted, Call(address, queue, Verdict::kAdmit));
  if (admitted != 0) return absl::ErrnoToStatus(admitted, "an admitted call failed");
  ASSIGN_OR_RETURN(const int refused, Call(address, queue, Verdict::kRefuse));
  return refused == ECONNREFUSED ? absl::OkStatus() : absl::InternalError("a call got no refusal");
}

absl::Status TryInNamespace(const Options& options) {
  if (geteuid() != 0) return absl::PermissionDeniedError("only root can try this");
  ASSIGN_OR_RETURN(const UniqueFd network, net::NewNamespace());
  return WithFix(
      net::InNamespace(network.get(), [&] { return TryCalls(options); }),
      "install libnftables 1.0, and use Linux 5.12 or later with the modules nft_socket, "
      "nft_fib_inet, nft_limit, nft_reject_inet, nft_compat, xt_NFQUEUE and "
      "nfnetlink_queue");
}

}  // namespace

Diagnosis Diagnose(const Options& options) {
  return {
      .checks = {{"a trial call is admitted, and a stranger is refused", TryInNamespace(options)},
                 {"socket listing",
                  WithFix(net::CheckSocketListing(), "try: modprobe -a tcp_diag udp_diag")}},
      .udp_port = options.port};
}

}  // namespace wireup::guard
