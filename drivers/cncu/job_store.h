// The record of a node's jobs: a few files for each, so that no job waits for another.
//
//   ID.job      the JobRecord of a live job
//   ID.ending   the same file, renamed as the job's end begins
//   ID.held     read-locked by each process that holds the container; unlocked, they have gone
//   ID.lock     exists while someone creates or ends the container
//   ID.damaged  a record that could not be read, kept for the administrator
//
// Thread-safe. Whoever changes a job's files has its Lock; reading needs none.

#ifndef WIREUP_DRIVERS_CNCU_JOB_STORE_H_
#define WIREUP_DRIVERS_CNCU_JOB_STORE_H_

#include <cstdint>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/file.h"
#include "common/state_file.h"
#include "common/unique_fd.h"
#include "drivers/cncu/job_record.pb.h"

namespace wireup::cncu {

inline constexpr StateFormat kJobRecordFormat = {.kind = "cncu.job", .version = 1};

// Where the driver and its backends keep their files.
inline std::string StoreDirectory(const std::string& state_directory) {
  return state_directory + "/cncu";
}

enum class Phase : uint8_t { kAbsent, kLive, kEnding };
enum class Holder : uint8_t { kNoneYet, kAlive, kGone };

class JobStore {
 public:
  JobStore() = default;
  explicit JobStore(std::string directory) : directory_(std::move(directory)) {}

  // Excludes other threads and processes from this job while it lives.
  class Lock {
   public:
    Lock(std::string path, FileLock lock) : path_(std::move(path)), lock_(std::move(lock)) {}
    Lock(Lock&&) = default;
    ~Lock();

   private:
    std::string path_;
    FileLock lock_;
  };
  absl::StatusOr<Lock> LockJob(uint32_t job_id) const;

  // The jobs that have a record, and those whose lock is held or was left by a killed process.
  absl::StatusOr<std::set<uint32_t>> Jobs() const;

  Phase PhaseOf(uint32_t job_id) const;
  absl::StatusOr<JobRecord> Load(uint32_t job_id, Phase phase) const;
  absl::Status Save(const JobRecord& job, Phase phase) const;

  // Needs no space on disk, so that a job that filled the disk can be ended.
  absl::Status MarkEnding(uint32_t job_id) const;

  // Copies the record to ID.damaged, and returns that path.
  absl::StatusOr<std::string> KeepDamaged(uint32_t job_id, Phase phase) const;

  absl::Status Forget(uint32_t job_id) const;

  // The job is held until the descriptor goes to LetGo or its process dies.
  absl::StatusOr<UniqueFd> Hold(uint32_t job_id) const;
  static void LetGo(UniqueFd hold);
  Holder HolderOf(uint32_t job_id) const;

 private:
  std::string Path(uint32_t job_id, const char* suffix) const;
  std::string RecordPath(uint32_t job_id, Phase phase) const;

  std::string directory_;
};

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_JOB_STORE_H_
