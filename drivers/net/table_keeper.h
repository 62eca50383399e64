// Keeps an nftables table with the flag `owner` alive between the processes that use it.
//
// No flush touches such a table, and only the netlink socket that made it can change it. But it
// goes when that socket closes. So an idle process, "nftables-keeper", holds the socket, and users
// take a copy from it. There is one keeper for each name and network namespace. Needs root, and
// Linux 5.12. Thread-safe.

#ifndef WIREUP_DRIVERS_NET_TABLE_KEEPER_H_
#define WIREUP_DRIVERS_NET_TABLE_KEEPER_H_

#include <sys/types.h>

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/unique_fd.h"

namespace wireup::net {

// Starts a keeper that holds `socket`, unless one runs. It outlives the caller.
absl::Status StartTableKeeper(absl::string_view name, int socket);

// The keeper's socket. Starts a keeper with a new one if none runs. Users must take turns on it.
absl::StatusOr<UniqueFd> KeptSocket(absl::string_view name);

// The table goes once no copy of the socket is left.
void EndTableKeeper(absl::string_view name);

// The other process that has a lock of fcntl's on the file, or 0.
pid_t HolderOfLock(const std::string& path);

}  // namespace wireup::net

#endif  // WIREUP_DRIVERS_NET_TABLE_KEEPER_H_
