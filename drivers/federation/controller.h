#ifndef WIREUP_DRIVERS_FEDERATION_CONTROLLER_H_
#define WIREUP_DRIVERS_FEDERATION_CONTROLLER_H_

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "common/clock.h"
#include "drivers/federation/books.h"
#include "drivers/federation/journal.h"
#include "drivers/federation/options.h"
#include "drivers/federation/vendor/library.h"
#include "drivers/switch_driver.h"

namespace wireup::federation {

// The books of the slurmctld in control, and their files. Thread-safe.
//
// After a crash, the journal and Slurm may disagree, and the journal is right. A step that only
// Slurm recovers has ended. A step that only the journal has is an orphan: it may be running, but
// Slurm will never release it. An orphan keeps its windows on a node until that node says that the
// step is gone.
class Controller final : public SwitchController {
 public:
  // A damaged file is an error, and stays as it is. `clock` must outlive the controller.
  static absl::StatusOr<std::unique_ptr<Controller>> Start(const SwitchHost& host, bool recover,
                                                           VendorLibrary vendor, Clock& clock);
  ~Controller() override;

  absl::StatusOr<std::string> Allocate(const StepRequest& request) override;
  absl::Status Recover(absl::string_view job_info) override;
  absl::Status Release(absl::string_view job_info) override;
  absl::Status Reconfigure(const SwitchHost& host) override;
  absl::Status Save() override;

  // Asks the nodes about each orphan, with no lock held. Returns whether any is left.
  bool ReviewOrphans();

  // Reviews the orphans in a thread until none is left. Call it at most once.
  void WatchOrphans();

 private:
  Controller(const SwitchHost& host, VendorLibrary vendor, Clock& clock);

  absl::Status Restore();
  absl::Status Clear();
  absl::Status AddAddresses(proto::StepDetails& details) const;
  absl::Status WriteBooks(uint32_t next_key);
  absl::Status ReserveKey(uint16_t key);

  const VendorLibrary vendor_;
  const Journal journal_;
  Clock& clock_;

  std::mutex mutex_;  // Guards all below but `watcher_`.
  SwitchHost host_;
  Options options_;
  Books books_;
  std::string imported_state_;
  // Until the main file exists, running steps may be missing from the journal.
  bool journal_is_complete_ = false;
  // The first of the keys that the main file counts as used, if it is ahead of the books.
  std::optional<uint16_t> reserved_from_;
  uint64_t last_serial_ = 0;
  absl::flat_hash_map<uint64_t, std::shared_ptr<const Step>> orphans_;  // By serial.
  bool stopping_ = false;
  std::condition_variable stop_;

  std::thread watcher_;
};

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_CONTROLLER_H_
