// A node's record of what its steps have loaded, so that windows outlive no slurmstepd.
//
// For each step there are three files in the node's folder: NAME.lease says what is loaded,
// NAME.lock is locked for as long as its slurmstepd lives, and NAME.table is for the tasks.

#ifndef WIREUP_DRIVERS_FEDERATION_LEASES_H_
#define WIREUP_DRIVERS_FEDERATION_LEASES_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/state_file.h"
#include "drivers/federation/backend.h"
#include "drivers/federation/options.h"

namespace wireup::federation {

inline constexpr StateFormat kLeaseFormat = {"federation.lease"};

// One step's files. Destruction leaves them to the next sweep. Thread-compatible.
class Lease {
 public:
  // `record` says whose it is, and has no tables yet.
  static absl::StatusOr<Lease> Take(const std::string& directory, proto::LeaseRecord record);

  // Notes that `windows` have been loaded. Unload() covers them even if this fails.
  absl::Status Add(const LocalWindows& windows);

  // Writes the file that the tasks read, at table_path().
  absl::Status WriteTable(absl::string_view text) const;
  std::string table_path() const { return stem_ + ".table"; }

  // Unloads what was added. The files go, unless a window resisted.
  absl::Status Unload(Backend& backend, int rounds, Clock& clock);

 private:
  friend class Sweeper;

  Lease(std::string stem, FileLock lock, proto::LeaseRecord record);
  absl::Status Write();

  std::string stem_;
  FileLock lock_;
  proto::LeaseRecord record_;
  std::vector<LocalWindows> tables_;
};

// Makes the backend that `options` name.
using BackendFactory = std::function<absl::StatusOr<std::unique_ptr<Backend>>(const Options&)>;

// Keeps the node's other processes from loading and sweeping. Makes `directory` if need be.
absl::StatusOr<FileLock> LockNode(const std::string& directory);

// Unloads what dead processes left in `directory`, trying each window once.
absl::Status SweepLeases(const std::string& directory, const BackendFactory& new_backend,
                         Clock& clock);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_LEASES_H_
