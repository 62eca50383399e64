#ifndef WIREUP_COMMON_CLOCK_H_
#define WIREUP_COMMON_CLOCK_H_

#include "absl/time/time.h"

namespace wireup {

// The time, and a way to wait, that a test can replace with FakeClock. Thread-safe.
class Clock {
 public:
  // The machine's clock. Never destroyed.
  static Clock& Real();

  virtual ~Clock() = default;

  // Calendar time, for what is stored or shown. It can jump.
  virtual absl::Time Now() = 0;

  // Time since an arbitrary moment, for durations and deadlines. It never goes back.
  virtual absl::Duration Monotonic() = 0;

  virtual void Sleep(absl::Duration duration) = 0;
};

}  // namespace wireup

#endif  // WIREUP_COMMON_CLOCK_H_
