// The kernel's packet filter, through libnftables. Needs CAP_NET_ADMIN. Thread-safe.
//
// A call acts on the calling thread's network namespace, unless it is given an `owner`: a netfilter
// socket from netlink.h, to which tables with the flag `owner` then belong.
//
// The library is loaded at first use: every srun opens every switch plugin, and should not pay for
// it.

#ifndef WIREUP_DRIVERS_NET_NFTABLES_H_
#define WIREUP_DRIVERS_NET_NFTABLES_H_

// In the other order, both would define the types of IP.
// clang-format off
#include <netinet/in.h>
#include <linux/netfilter.h>
// clang-format on

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "drivers/net/netlink.h"

namespace wireup::net {

inline constexpr int kNoOwner = -1;

// Runs `script`, in nft's syntax, as one transaction. It must hold no text from a user.
absl::Status ApplyNftables(const std::string& script, int owner = kNoOwner);

// What `nft --terse list WHAT` prints, and the same with --json.
absl::StatusOr<std::string> ListNftables(const std::string& what);
absl::StatusOr<std::string> ListNftablesAsJson(const std::string& what);

// The rest needs no library, and so is quick. `family` is such as NFPROTO_INET.

// Adds a message such as NFT_MSG_NEWRULE, which starts with the name of its table.
nlmsghdr* AddNftablesMessage(NetlinkRequest& request, uint8_t type, uint16_t flags, uint8_t family,
                             const char* table);

// Sends the messages that `fill` adds as one transaction.
absl::Status CommitNftables(int socket, absl::FunctionRef<void(NetlinkRequest&)> fill);

// A table that is missing is no error.
absl::Status DeleteNftablesTable(uint8_t family, const std::string& name, int owner = kNoOwner);

bool HasNftablesTable(uint8_t family, const std::string& name, int owner);

}  // namespace wireup::net

#endif  // WIREUP_DRIVERS_NET_NFTABLES_H_
