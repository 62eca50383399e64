// After it removes a link or a table, the kernel keeps the caller waiting for tens of milliseconds,
// until it may free the memory. This takes that wait off a step's time. Thread-safe.

#ifndef WIREUP_DRIVERS_NET_DETACHED_H_
#define WIREUP_DRIVERS_NET_DETACHED_H_

#include <future>
#include <thread>
#include <utility>

namespace wireup::net {

// Runs `body` on a thread that nobody joins. The process may exit or fork meanwhile, so `body` must
// own all that it uses, and take no lock.
template <typename Body>
auto RunDetached(Body body) {
  std::packaged_task<decltype(body())()> task(std::move(body));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

}  // namespace wireup::net

#endif  // WIREUP_DRIVERS_NET_DETACHED_H_
