#ifndef WIREUP_TESTING_FAKE_CLOCK_H_
#define WIREUP_TESTING_FAKE_CLOCK_H_

#include <atomic>
#include <cstdint>

#include "common/clock.h"

namespace wireup {

// A clock that moves only in Sleep, which returns at once. Monotonic() starts at zero, and so is
// the total time slept. Thread-safe.
class FakeClock final : public Clock {
 public:
  absl::Time Now() override { return absl::FromUnixSeconds(1'700'000'000) + Monotonic(); }
  absl::Duration Monotonic() override { return absl::Nanoseconds(nanoseconds_.load()); }
  void Sleep(absl::Duration duration) override {
    nanoseconds_ += absl::ToInt64Nanoseconds(duration);
  }

 private:
  std::atomic<int64_t> nanoseconds_ = 0;
};

}  // namespace wireup

#endif  // WIREUP_TESTING_FAKE_CLOCK_H_
