#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_SWEEPER_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_SWEEPER_H_

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/time/time.h"

namespace wireup::slurm {

// Calls `sweep` once each `period` from a thread of its own. Destruction waits for a call that is
// under way.
class Sweeper {
 public:
  Sweeper(absl::Duration period, std::function<void()> sweep)
      : period_(period), sweep_(std::move(sweep)), thread_([this] { Run(); }) {}
  Sweeper(const Sweeper&) = delete;
  Sweeper& operator=(const Sweeper&) = delete;

  ~Sweeper() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

 private:
  void Run() {
    // slurmd relies on its signals interrupting its own threads.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    while (WaitOnePeriod()) sweep_();
  }

  bool WaitOnePeriod() {
    std::unique_lock lock(mutex_);
    return !wake_.wait_for(lock, absl::ToChronoMilliseconds(period_), [this] { return stopping_; });
  }

  const absl::Duration period_;
  const std::function<void()> sweep_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_SWEEPER_H_
