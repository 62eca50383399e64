// Compute Node Clean Up: the life of each job's container, whichever backend makes it.
//
// A job is recorded before anything is made for it, and forgotten only once all of that is gone,
// so a process may die at any point. The settings are read as a container is made, and never to
// enter or end one.

#ifndef WIREUP_DRIVERS_CNCU_CNCU_DRIVER_H_
#define WIREUP_DRIVERS_CNCU_CNCU_DRIVER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "common/clock.h"
#include "drivers/cncu/backend.h"
#include "drivers/cncu/job_store.h"
#include "drivers/cncu/options.h"
#include "drivers/container/container_driver.h"

namespace wireup::cncu {

class CncuDriver final : public ContainerDriver {
 public:
  // `clock` must outlive the driver.
  explicit CncuDriver(Clock& clock) : clock_(clock) {}

  void Open(Context context) override;
  absl::Status Restore(bool recover, const std::set<uint32_t>& running) override;
  void Sweep(absl::FunctionRef<bool(uint32_t)> is_over) override;
  absl::Status Create(uint32_t job_id, uid_t uid) override;
  absl::Status Delete(uint32_t job_id) override;
  absl::Status Hold(uint32_t job_id, uid_t uid) override;
  void Release(uint32_t job_id) override;
  absl::Status Join(const JoinRequest& request) override;
  absl::Status Attach(uint32_t job_id, uint64_t process_container) override;
  absl::StatusOr<UniqueFd> OpenNamespace(uint32_t job_id) override;

 private:
  struct Container {
    JobRecord job;
    Backend* backend = nullptr;
  };

  // An ending that Sweep has seen unfinished.
  struct Unfinished {
    absl::Duration since;
    bool reported = false;
  };

  absl::StatusOr<Options> LoadOptions() const;
  absl::StatusOr<Container> WithBackend(JobRecord job) const;
  absl::StatusOr<Container> NewContainer(uint32_t job_id, uid_t uid) const;
  absl::StatusOr<Container> LiveContainer(uint32_t job_id) const;
  absl::StatusOr<JobRecord> InheritedRecord(uint32_t job_id) const;
  absl::Status ConfirmEntry(const Container& container, absl::Status entered) const;
  absl::Status ImportLegacyState(const std::set<uint32_t>& running);
  absl::Status Inherit(uint32_t job_id);
  absl::Status RestoreJob(uint32_t job_id, bool keep);
  absl::Status SweepJob(uint32_t job_id, Phase seen);

  // These need the job's lock.
  absl::StatusOr<Container> LoadOrRepair(uint32_t job_id, Phase phase);
  absl::Status CreateLocked(uint32_t job_id, uid_t uid);
  absl::Status MakeAfresh(const Container& container);
  absl::StatusOr<Ending> EndLocked(uint32_t job_id);
  absl::Status FinishEarlierRun(absl::FunctionRef<absl::StatusOr<Ending>()> end);

  Clock& clock_;

  // Set by Open.
  Context context_;
  JobStore store_;
  std::map<std::string, std::unique_ptr<Backend>> backends_;  // By CncuBackend's names.

  std::mutex holds_mutex_;
  std::map<uint32_t, UniqueFd> holds_;

  // Only Sweep uses these.
  absl::Duration last_thorough_sweep_;
  std::map<uint32_t, Unfinished> unfinished_;
};

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_CNCU_DRIVER_H_
