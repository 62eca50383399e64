// Asks the kernel who is at the other end of a loopback connection. libpmix itself believes the
// uid that a client states. Thread-safe.

#ifndef WIREUP_PMI2_PMIX_PEER_H_
#define WIREUP_PMI2_PMIX_PEER_H_

#include <sys/types.h>

#include "absl/status/statusor.h"
#include "common/net/socket_table.h"

namespace wireup::pmi {

// The user who made the far end of `connection`, an accepted IPv4 TCP socket. NotFound if that end
// is not open in the namespace of `table`.
absl::StatusOr<uid_t> FindPeerOwner(const UniqueFd& table, int connection);

// Fails if the kernel would never find an owner: it lacks its tcp_diag module.
absl::Status CheckSocketTable(const UniqueFd& table, int listener);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_PEER_H_
