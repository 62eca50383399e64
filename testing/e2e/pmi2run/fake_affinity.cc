// Preloaded, it lets launchers bind ranks to 16 CPUs that the machine need not have. The mask is
// kept in RLIMIT_LOCKS, which Linux ignores and which is inherited as an affinity is.

#include <sched.h>
#include <sys/resource.h>

#include <cstdint>
#include <cstring>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" int sched_getaffinity(pid_t /*pid*/, size_t size, cpu_set_t* cpus) noexcept {
  rlimit limit = {};
  getrlimit(RLIMIT_LOCKS, &limit);
  const auto mask = static_cast<uint16_t>(limit.rlim_cur);
  std::memset(cpus, 0, size);
  std::memcpy(cpus, &mask, sizeof mask);
  return 0;
}

extern "C" int sched_setaffinity(pid_t /*pid*/, size_t /*size*/, const cpu_set_t* cpus) noexcept {
  uint16_t mask = 0;
  std::memcpy(&mask, cpus, sizeof mask);
  const rlimit limit = {mask, RLIM_INFINITY};
  return setrlimit(RLIMIT_LOCKS, &limit);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
