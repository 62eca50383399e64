// Unloading a step's windows, and the records that let a later process do so.
//
// Each step has three files in the node's folder, so that a sweep can unload what a killed
// slurmstepd left. NAME.lease records what may be loaded, NAME.lock is locked for as long as the
// slurmstepd lives, and NAME.table is for the tasks. NAME is JOB.STEP.KEY.

#ifndef WIREUP_DRIVERS_FEDERATION_UNLOADING_H_
#define WIREUP_DRIVERS_FEDERATION_UNLOADING_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/status.h"
#include "drivers/federation/backend.h"
#include "drivers/federation/options.h"
#include "drivers/record_store.h"

namespace wireup::federation {

inline constexpr StateFormat kLoadRecordFormat = {"federation.lease"};
inline constexpr char kTableSuffix[] = ".table";

absl::StatusOr<std::unique_ptr<Backend>> NewBackend(const Options& options,
                                                    std::vector<uint16_t> slurm_ports = {});

// How often a window is tried, a second apart. Once one window has failed, the rest get fewer
// tries.
inline constexpr int kRounds = 15;
inline constexpr int kRoundsAfterFailure = 2;

// Tries `attempt` on one window after another, and keeps the first failure.
class Retry {
 public:
  Retry(int rounds, Clock& clock) : rounds_(rounds), clock_(clock) {}

  template <typename Attempt>
  bool Try(const LocalWindows& windows, uint16_t id, Attempt attempt) {
    absl::Status result;
    for (int round = 0; round < rounds_; ++round) {
      result = attempt();
      if (result.ok()) return true;
      if (rounds_ > 1) clock_.Sleep(absl::Seconds(1));
    }
    rounds_ = std::min(rounds_, kRoundsAfterFailure);
    failure_.Update(WithContext(result, "window ", id, " of ", windows.adapter));
    return false;
  }

  const absl::Status& failure() const { return failure_; }

 private:
  int rounds_;
  Clock& clock_;
  absl::Status failure_;
};

RecordStore NodeStore(const Options& options);

// Keeps the node's other processes from loading and sweeping.
absl::StatusOr<FileLock> LockNode(const RecordStore& store);

proto::LoadRecord WithTables(proto::LoadRecord record, const std::vector<LocalWindows>& tables);

// Leaves in `tables` those with a window that could not be unloaded.
absl::Status UnloadTables(Backend& backend, std::vector<LocalWindows>& tables, Retry retry,
                          bool may_use_force = true);

// Unloads what dead processes left in `options.directory`, trying each window once.
absl::Status SweepNode(const Options& options, Clock& clock);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_UNLOADING_H_
