// Compute Node Clean Up: creates, tracks and ends each job's container, with either backend.
//
// A job is recorded before anything is made for it, and its record is removed last, so a process
// may be killed at any point. The settings are read only when a container is made. recovery.cc has
// Restore and Sweep.

#ifndef WIREUP_DRIVERS_CNCU_DRIVER_H_
#define WIREUP_DRIVERS_CNCU_DRIVER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "common/clock.h"
#include "common/mutex.h"
#include "drivers/cncu/backend.h"
#include "drivers/cncu/options.h"
#include "drivers/cncu/records.h"
#include "drivers/container_driver.h"

namespace wireup::cncu {

class CncuDriver final : public ContainerDriver {
 public:
  // `clock` must outlive the driver.
  explicit CncuDriver(Clock& clock) : clock_(clock) {}

  void Open(Context context) override;
  absl::Status Restore(bool recover, const std::set<uint32_t>& running) override;
  void Sweep(const std::set<uint32_t>& with_steps,
             absl::FunctionRef<bool(uint32_t)> is_over) override;
  absl::Status Create(uint32_t job_id, uid_t uid) override;
  absl::Status Delete(uint32_t job_id) override;
  absl::Status Hold(uint32_t job_id, uid_t uid) override;
  absl::Status SetLeader(uint32_t job_id, uint32_t leader_id) override;
  void Release(uint32_t job_id) override;
  bool Has(uint32_t job_id) override;
  absl::Status Join(const JoinRequest& request) override;
  absl::Status Attach(uint32_t job_id, uint64_t process_container) override;
  absl::StatusOr<UniqueFd> OpenNamespace(uint32_t job_id) override;
  absl::Status PrepareJob(uint32_t job_id, const JobUser& user,
                          const std::string& work_dir) override;
  absl::StatusOr<MovedOutputs> PrepareStep(uint32_t job_id, const StepFiles& files) override;
  absl::StatusOr<MovedOutputs> KeepOpenOutputs(const OpenOutputs& outputs) override;
  absl::Status EnterFiles(uint32_t job_id) override;

 private:
  struct Container {
    JobRecord job;
    Backend* backend = nullptr;
  };

  // A clean-up that Sweep has failed to finish.
  struct Unfinished {
    absl::Duration since;
    bool reported = false;
  };

  // A job that has its holder and a step is most likely running, so Sweep seldom asks about it.
  static constexpr absl::Duration kThoroughSweepPeriod = absl::Minutes(10);

  // Runs `body` under the job's lock, names the job in its error, and logs how long it took.
  absl::Status Locked(const char* verb, uint32_t job_id, absl::FunctionRef<absl::Status()> body);

  Settings LoadSettings() const;
  absl::StatusOr<JobRecord> NewRecord(uint32_t job_id, uid_t uid, bool inherited) const;
  absl::StatusOr<Container> WithBackend(absl::StatusOr<JobRecord> job) const;
  absl::StatusOr<Container> Find(uint32_t job_id) const {
    return WithBackend(records_.Find(job_id));
  }
  absl::Status ConfirmEntry(const Container& container, absl::Status entered) const;
  absl::Status ImportLegacyState(const std::set<uint32_t>& running);
  absl::Status Inherit(uint32_t job_id);
  absl::Status SweepJob(uint32_t job_id, bool was_live, absl::FunctionRef<bool(uint32_t)> is_over);

  // These need the job's lock.
  absl::StatusOr<Container> LoadOrRepair(JobRecords::State state, uint32_t job_id);
  absl::Status CreateLocked(uint32_t job_id, uid_t uid);
  absl::Status HoldLocked(uint32_t job_id, uid_t uid);
  absl::StatusOr<Ending> EndLocked(uint32_t job_id);
  absl::Status FinishEarlierRun(absl::FunctionRef<absl::StatusOr<Ending>()> end);

  Clock& clock_;

  // Set by Open.
  Context context_;
  JobRecords records_;
  std::unique_ptr<Backend> linux_;
  std::unique_ptr<Backend> vendor_;  // Null unless it is built in.

  Mutex holds_mutex_;
  std::map<uint32_t, UniqueFd> holds_ ABSL_GUARDED_BY(holds_mutex_);

  // Only Sweep uses these, and Restore before it.
  absl::Duration next_thorough_sweep_;
  std::map<uint32_t, Unfinished> unfinished_;
};

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_DRIVER_H_
