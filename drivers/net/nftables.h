// The kernel's packet filter, through libnftables. Needs CAP_NET_ADMIN. Thread-safe.
//
// Each call acts on the calling thread's network namespace. The library is loaded at first use:
// every srun opens every switch plugin, and should not pay for it.

#ifndef WIREUP_DRIVERS_NET_NFTABLES_H_
#define WIREUP_DRIVERS_NET_NFTABLES_H_

#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/periodic_thread.h"

struct nft_ctx;

namespace wireup::net {

// Runs `script`, in nft's syntax, as one transaction. It must hold no text from a user.
absl::Status ApplyNftables(const std::string& script);

// For a daemon that applies many scripts. It keeps its socket open, since closing one after a
// deletion takes tens of milliseconds. So it stays with the network namespace of its first call.
// Thread-compatible.
class NftablesSession {
 public:
  absl::Status Apply(const std::string& script);

 private:
  std::shared_ptr<nft_ctx> context_;
  std::packaged_task<absl::Status()> next_;
  // The library leaves a megabyte in the malloc arena of each thread that calls it, which slows
  // every later fork. So only this thread calls it.
  std::optional<PeriodicThread> worker_;
};

// Whether the kernel would accept `script`. Changes nothing.
absl::Status CheckNftables(const std::string& script);

// Deletes a table of the family "ip" or "inet". One that is missing is no error.
absl::Status DeleteNftablesTable(absl::string_view family, absl::string_view name);

// Whether such a table exists and has a rule, in `chain` if that is given. Quick: like the
// deletion, it needs no library.
absl::StatusOr<bool> NftablesTableHasRules(absl::string_view family, absl::string_view name,
                                           const char* chain = nullptr);

// A number that differs for each table that is made, even under the same name. 0 if there is none.
absl::StatusOr<uint64_t> NftablesTableHandle(absl::string_view family, absl::string_view name);

// What `nft list WHAT` prints.
absl::StatusOr<std::string> ListNftables(const std::string& what);

// The names of the tables of `family`.
absl::StatusOr<std::vector<std::string>> ListNftablesTables(absl::string_view family);

}  // namespace wireup::net

#endif  // WIREUP_DRIVERS_NET_NFTABLES_H_
