// Locks over pthreads, since std::mutex and std::condition_variable call into libstdc++.

#ifndef WIREUP_PMI2_CLIENT_SYNC_H_
#define WIREUP_PMI2_CLIENT_SYNC_H_

#include <pthread.h>

namespace wireup::pmi::client {

// For std::lock_guard. It has one condition variable of its own.
class Mutex {
 public:
  constexpr Mutex() = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;

  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }

  // The caller of either holds the lock.
  void Wait() { pthread_cond_wait(&changed_, &mutex_); }
  void WakeAll() { pthread_cond_broadcast(&changed_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t changed_ = PTHREAD_COND_INITIALIZER;
};

// A global that is never destroyed, as other threads and exit handlers may still be using it.
template <typename T>
union Immortal {
  constexpr Immortal() : value() {}
  ~Immortal() {}  // The default one would be deleted.
  T value;
};

}  // namespace wireup::pmi::client

#endif  // WIREUP_PMI2_CLIENT_SYNC_H_
