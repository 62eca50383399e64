// A node's records of its jobs. A record is ID.job, and becomes ID.ending as the job's end begins.
// Thread-safe. Whoever changes a job's files must have its lock; reading needs none.

#ifndef WIREUP_DRIVERS_CNCU_RECORDS_H_
#define WIREUP_DRIVERS_CNCU_RECORDS_H_

#include <array>
#include <cstdint>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/unique_fd.h"
#include "drivers/cncu/state.pb.h"
#include "drivers/record_store.h"

namespace wireup::cncu {

class JobRecords {
 public:
  enum State : uint8_t { kLive, kEnding };

  JobRecords() = default;
  explicit JobRecords(const std::string& directory);

  absl::StatusOr<RecordStore::Lock> Lock(uint32_t job_id) const;

  // The jobs that have a record, or the lock's file of a process that was killed.
  absl::StatusOr<std::set<uint32_t>> List() const;
  bool IsLive(uint32_t job_id) const;
  bool IsEnding(uint32_t job_id) const;

  // NotFound if there is no such record, and DataLoss if it is damaged.
  absl::StatusOr<JobRecord> Load(State state, uint32_t job_id) const;
  // The job's live record, or else that of a component which it leads.
  absl::StatusOr<JobRecord> Find(uint32_t job_id) const;

  absl::Status Save(State state, const JobRecord& job) const;
  // Returns the path of the copy.
  absl::StatusOr<std::string> KeepDamaged(State state, uint32_t job_id) const;
  absl::Status MarkEnding(uint32_t job_id) const;
  absl::Status Remove(uint32_t job_id) const;

  absl::StatusOr<UniqueFd> Hold(uint32_t job_id) const;
  RecordStore::Holder HolderOf(uint32_t job_id) const;

 private:
  // By State. They share one directory, and so their locks and holds.
  std::array<RecordStore, 2> stores_;
};

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_RECORDS_H_
