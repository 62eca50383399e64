#include "drivers/guard/worker.h"

#include <sys/eventfd.h>

namespace wireup::guard {

Worker::Worker()
    : finished_signal_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      thread_(absl::InfiniteDuration(), [this] { WorkOff(); }) {}

void Worker::Push(std::function<Step()> work) {
  const MutexLock lock(mutex_);
  waiting_.push_back(std::move(work));
  thread_.RunWithin(absl::ZeroDuration());
}

void Worker::WorkOff() {
  std::deque<std::function<Step()>> batch;
  {
    const MutexLock lock(mutex_);
    batch.swap(waiting_);
  }
  for (const auto& work : batch) {
    Step then = work();
    const MutexLock lock(mutex_);
    finished_.push_back(std::move(then));
    eventfd_write(fd(), 1);
  }
}

void Worker::Deliver() {
  std::deque<Step> batch;
  {
    const MutexLock lock(mutex_);
    eventfd_t count = 0;
    eventfd_read(fd(), &count);
    batch.swap(finished_);
  }
  for (const Step& then : batch) then();
}

}  // namespace wireup::guard
