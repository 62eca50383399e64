// A test's view of the kernel behind the stand-in job.h. Thread-safe.

#ifndef WIREUP_TESTING_STANDINS_JOB_JOB_STANDIN_H_
#define WIREUP_TESTING_STANDINS_JOB_JOB_STANDIN_H_

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <set>

namespace wireup::job_standin {

enum class Call : uint8_t { kCreate, kAttach, kEnd, kStat, kSetApid };

struct Reservation {
  std::set<uint64_t> containers;
  int files = 0;
  int ipc_objects = 0;
  bool ending = false;
};

// Forgets all state, faults and hooks.
void Reset();

// The next `times` calls of this kind fail with `error` and change nothing.
void Fail(Call call, int error, int times = 1);

// Runs `hook` as each call starts, with no lock held. `id` is the reservation, or the pid.
void SetHook(std::function<void(Call call, uint64_t id)> hook);

// While set, ending gives EINPROGRESS and then EALREADY. Clearing it finishes those reservations.
void SetSlowEnding(bool slow);

// As if the reservation's processes had made these.
void AddObjects(uint64_t reservation, int files, int ipc_objects);

std::map<uint64_t, Reservation> Reservations();

// What job_setapid last gave `pid`, or 0.
uint64_t ApidOf(pid_t pid);

}  // namespace wireup::job_standin

#endif  // WIREUP_TESTING_STANDINS_JOB_JOB_STANDIN_H_
