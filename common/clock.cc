#include "common/clock.h"

#include <chrono>

#include "absl/time/clock.h"

namespace wireup {
namespace {

class RealClock final : public Clock {
 public:
  // Not absl::Now(): that takes a lock, which a forked child may find held.
  absl::Time Now() override { return absl::FromChrono(std::chrono::system_clock::now()); }

  absl::Duration Monotonic() override {
    return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
  }

  void Sleep(absl::Duration duration) override { absl::SleepFor(duration); }
};

}  // namespace

Clock& Clock::Real() {
  static auto* const clock = new RealClock;
  return *clock;
}

}  // namespace wireup
