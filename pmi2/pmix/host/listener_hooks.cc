#include "pmi2/pmix/host/listener_hooks.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>

#include "common/mutex.h"

namespace wireup::pmi {
namespace {

struct Listener {
  const int arrivals = eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC);
  std::atomic<bool> expected = false;
  std::atomic<bool> hooked = false;
  Mutex mutex;
  std::deque<int> unaccepted ABSL_GUARDED_BY(mutex);
};

Listener& TheListener() {
  static auto* const listener = new Listener;
  return *listener;
}

}  // namespace

void HookListeners() { TheListener().expected = true; }

bool ListenerIsHooked() { return TheListener().hooked; }

void HandToLibpmix(UniqueFd connection) {
  Listener& listener = TheListener();
  const MutexLock lock(listener.mutex);
  listener.unaccepted.push_back(connection.release());
  eventfd_write(listener.arrivals, 1);
}

// The C library's headers may define these names inline, so they are given to the assembler only.
int HookedListen(int fd, int backlog) __asm__("listen");
int HookedAccept(int fd, sockaddr* address, socklen_t* size) __asm__("accept");

int HookedListen(int fd, int backlog) {
  if (!TheListener().expected) return static_cast<int>(syscall(SYS_listen, fd, backlog));
  if (dup3(TheListener().arrivals, fd, O_CLOEXEC) < 0) return -1;
  TheListener().hooked = true;
  return 0;
}

int HookedAccept(int /*fd*/, sockaddr* address, socklen_t* size) {
  const sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  std::memcpy(address, &loopback, std::min<size_t>(*size, sizeof loopback));
  Listener& listener = TheListener();
  eventfd_t ignored = 0;
  if (eventfd_read(listener.arrivals, &ignored) != 0) return -1;
  const MutexLock lock(listener.mutex);
  const int connection = listener.unaccepted.front();
  listener.unaccepted.pop_front();
  return connection;
}

}  // namespace wireup::pmi
