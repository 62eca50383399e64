// slurmctld's cookies: who holds each, and the thread that keeps their leases from lapsing.
// Thread-safe. Every operation but renewal takes constant time, and none waits for renewal.

#ifndef WIREUP_DRIVERS_ARIES_LEASES_H_
#define WIREUP_DRIVERS_ARIES_LEASES_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "drivers/aries/backend.h"

namespace wireup::aries {

struct RenewalTiming {
  absl::Duration period = absl::Hours(2);
  // After ids are recovered, and after a failure. It doubles while failures last.
  absl::Duration soon = absl::Seconds(1);
};

class Leases {
 public:
  explicit Leases(std::unique_ptr<CookieSource> source, RenewalTiming timing = {});
  Leases(const Leases&) = delete;
  Leases& operator=(const Leases&) = delete;
  // Releases nothing.
  ~Leases();

  // Makes the step a holder of new cookies, or of those that it shares with others.
  absl::StatusOr<JobInfo> Acquire(const StepRequest& request);

  // Counts a holder from before a restart.
  void Track(const JobInfo& info);

  // The last holder gives the cookies back. If that fails it is reported, and tried again later.
  absl::Status Release(const JobInfo& info);

  size_t tracked_ids() const;

 private:
  using TimePoint = std::chrono::steady_clock::time_point;

  struct Tracked {
    uint32_t holders = 0;
    bool lost = false;  // The source no longer knows it.
  };

  uint64_t SharingKey(uint64_t apid) const;
  void Hold(const JobInfo& info);
  void WakeSoon();
  void Run();
  bool Renew();
  bool RetryReleases();

  const std::unique_ptr<CookieSource> source_;
  const RenewalTiming timing_;

  mutable std::mutex mutex_;  // Never held during a call that `source_` may block in.
  std::condition_variable changed_;
  absl::flat_hash_map<uint32_t, Tracked> tracked_;
  absl::flat_hash_map<uint64_t, Cookies> shared_;
  absl::flat_hash_map<uint32_t, TimePoint> unreleased_;  // With the time by which each lapses.
  TimePoint due_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_LEASES_H_
