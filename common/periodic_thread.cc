#include "common/periodic_thread.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <exception>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/log.h"

namespace wireup {
namespace {

std::chrono::steady_clock::time_point After(absl::Duration delay) {
  constexpr absl::Duration kCentury = absl::Hours(100 * 365 * 24);  // Still fits the clock.
  return std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(std::min(delay, kCentury));
}

void CallAndCatch(const std::function<void()>& function) {
  try {
    function();
  } catch (const std::exception& exception) {
    LogError("background work failed: ", exception.what());
  }
}

}  // namespace

std::thread StartBackgroundThread(std::function<void()> body) {
  // A new thread inherits the mask, so there is no moment at which it could take a signal.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &previous);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &previous, nullptr); };
  return std::thread([name = LogName(), body = std::move(body)] {
    SetLogName(name);
    CallAndCatch(body);
  });
}

PeriodicThread::PeriodicThread(absl::Duration period, std::function<void()> work)
    : period_(period), due_(After(period)) {
  thread_ = StartBackgroundThread([this, work = std::move(work)] {
    while (WaitUntilDue()) CallAndCatch(work);
  });
}

PeriodicThread::~PeriodicThread() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void PeriodicThread::RunWithin(absl::Duration delay) {
  const MutexLock lock(mutex_);
  if (const auto due = After(delay); due < due_) {
    due_ = due;
    changed_.notify_one();
  }
}

bool PeriodicThread::WaitUntilDue() {
  const MutexLock lock(mutex_);
  while (!stopping_ && std::chrono::steady_clock::now() < due_) {
    const auto due = due_;  // `due_` may change during the wait.
    changed_.wait_until(mutex_, due);
  }
  due_ = After(period_);
  return !stopping_;
}

}  // namespace wireup
