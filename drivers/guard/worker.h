// Keeps whatever may wait off the thread that judges packets.

#ifndef WIREUP_DRIVERS_GUARD_WORKER_H_
#define WIREUP_DRIVERS_GUARD_WORKER_H_

#include <deque>
#include <functional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "common/unique_fd.h"

namespace wireup::guard {

// A thread that does one piece of work after another. Its methods are for the thread that made it.
class Worker {
 public:
  Worker();

  // Calls `work()` on the worker's thread. Deliver() later passes its result to `then`.
  template <typename Work, typename Then>
  void Run(Work work, Then then) {
    Push([work = std::move(work), then = std::move(then)]() -> Step {
      return [then, result = work()] { then(result); };
    });
  }

  // Readable when there is something to deliver.
  int fd() const { return finished_signal_.get(); }
  void Deliver();

 private:
  using Step = std::function<void()>;

  void Push(std::function<Step()> work);
  void WorkOff();

  const UniqueFd finished_signal_;
  Mutex mutex_;
  std::deque<std::function<Step()>> waiting_ ABSL_GUARDED_BY(mutex_);
  std::deque<Step> finished_ ABSL_GUARDED_BY(mutex_);
  PeriodicThread thread_;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_WORKER_H_
