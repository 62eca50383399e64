// A node's guards, with the records and the nftables table that stand for them. Acts on the network
// namespace of the thread that first changes the table. Needs root. Thread-compatible.

#ifndef WIREUP_DRIVERS_JOB_FIREWALL_FIREWALL_H_
#define WIREUP_DRIVERS_JOB_FIREWALL_FIREWALL_H_

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "drivers/job_firewall/guard.h"
#include "drivers/job_firewall/rules.h"
#include "drivers/net/nftables.h"
#include "drivers/record_store.h"

namespace wireup::job_firewall {

// Destruction leaves the rules and records in place, for the next slurmd.
class Firewall {
 public:
  Firewall(Site site, RecordStore records) : site_(std::move(site)), records_(std::move(records)) {}

  // Takes over the guards in the records. One that cannot be read is logged, and its rules are
  // left as they are.
  void Recover();

  // After adding or changing a guard, add its job to changed() and call Commit().
  Guards& guards() { return guards_; }
  std::set<uint32_t>& changed() { return changed_; }

  // Records the changes, and then makes them in one transaction. They stay pending after an error.
  absl::Status Commit();

  // Writes the whole table, whatever has happened to it.
  absl::Status Rebuild();

  // False if the kernel's table is not the one that we wrote last.
  bool OwnsTable() const;

  // Forgets a job's groups that Slurm has removed.
  void DropRemovedGroups(Guard& guard);

  // Removes the jobs' rules, their records and the groups that we made, which must be empty.
  absl::Status Remove(const std::vector<uint32_t>& job_ids);

 private:
  absl::Status Apply(const std::string& script);
  std::string ScriptFor(const Guard& guard);

  const Site site_;
  const RecordStore records_;
  net::NftablesSession nftables_;
  Guards guards_;
  Guards written_;  // As the table has them. After an error the whole table is written.
  std::set<uint32_t> changed_;
  std::vector<Cgroup> removed_groups_;  // Still in the table.
  std::set<int> levels_;                // At which the table looks for groups.
  uint64_t table_ = 0;                  // Its handle, once it is written.
  bool has_unknown_guards_ = false;
};

}  // namespace wireup::job_firewall

#endif  // WIREUP_DRIVERS_JOB_FIREWALL_FIREWALL_H_
