// Socket calls, for IPv4 and IPv6 alike. Every descriptor is close-on-exec. Thread-safe.

#ifndef WIREUP_PMI2_IO_SOCKETS_H_
#define WIREUP_PMI2_IO_SOCKETS_H_

#include <sys/socket.h>

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/unique_fd.h"
#include "wireup/job.h"

namespace wireup::pmi {

struct Endpoint {
  sockaddr_storage address = {};
  socklen_t size = 0;
};

// All the addresses of `host`, best first. Blocks unless `host` is numeric.
absl::StatusOr<std::vector<Endpoint>> Resolve(const std::string& host, uint32_t port);

struct Listener {
  UniqueFd fd;  // Non-blocking.
  uint16_t port = 0;
};

// Listens on every address of the machine, on some port of `ports`.
absl::StatusOr<Listener> Listen(PortRange ports);

// Holds a port on every address, and does not listen. The kernel gives that port to nobody who asks
// for any, but lets a socket with SO_REUSEADDR listen there.
absl::StatusOr<Listener> ReservePort();

// A non-blocking socket that has begun to connect. Until TuneLink, the kernel gives up on a peer
// that is silent for `timeout_seconds`.
absl::StatusOr<UniqueFd> StartConnecting(const Endpoint& endpoint, int timeout_seconds);

// Has a connected socket send at once, probe an idle peer several times in `timeout_seconds`, and
// outlast any gap in the network.
void TuneLink(int fd, int timeout_seconds);

// Whether the peer's kernel has left data or probes unanswered for `seconds`. A peer that is only
// stopped, or does not read, is not silent.
bool IsSilent(int fd, int seconds);

absl::StatusOr<std::pair<UniqueFd, UniqueFd>> SocketPair(int type = SOCK_STREAM);

// As send and recv, with `passed` travelling beside the bytes unless it is invalid.
ssize_t SendWithDescriptor(int fd, absl::string_view bytes, int passed, int flags);
ssize_t ReceiveWithDescriptor(int fd, std::span<char> buffer, UniqueFd& passed);

// "(host,(eth0,IP_V4,10.0.0.1),...)" without loopback, in whole entries and at most 1,023 bytes.
std::string DescribeInterfaces(absl::string_view host);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_IO_SOCKETS_H_
