// Puts an nftables table back after `nft flush ruleset`, which many sites' firewalls run whenever
// they start or reload.

#ifndef WIREUP_DRIVERS_NET_TABLE_WATCH_H_
#define WIREUP_DRIVERS_NET_TABLE_WATCH_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/unique_fd.h"

namespace wireup::net {

// A thread that sleeps until the kernel reports a deletion in nftables, in the network namespace of
// the caller of Start. If the table is then missing or has no rules, it calls `restore` and logs
// that. It tries again each second until `restore` succeeds. Needs CAP_NET_ADMIN.
//
// A firewall that reloads a saved ruleset may bring back an old copy of the table. `is_ours`, if it
// is given, returns false for that.
//
// An owner that adds rules later names a `chain` that it fills only with the whole table. The watch
// looks there alone, so a rule added just after a flush cannot hide it. `chain` must outlive it.
//
// Start it after making the table. Destroy it before deleting the table, and without holding a lock
// that `restore` takes: destruction waits for a call that is under way.
class TableWatch {
 public:
  static absl::StatusOr<std::unique_ptr<TableWatch>> Start(std::string family, std::string name,
                                                           std::function<absl::Status()> restore,
                                                           std::function<bool()> is_ours = {},
                                                           const char* chain = nullptr);
  ~TableWatch();

 private:
  TableWatch() = default;

  // False once the destructor has been called.
  bool WaitForDeletion(int timeout_milliseconds) const;

  UniqueFd changes_;
  UniqueFd stop_;
  std::thread thread_;
};

}  // namespace wireup::net

#endif  // WIREUP_DRIVERS_NET_TABLE_WATCH_H_
