#include "testing/standins/job/job_standin.h"

#include <cerrno>
#include <deque>
#include <mutex>
#include <utility>

#include "testing/standins/job/job.h"

namespace wireup::job_standin {
namespace {

struct Kernel {
  std::map<uint64_t, Reservation> reservations;
  std::map<pid_t, uint64_t> apids;
  std::map<Call, std::deque<int>> faults;
  std::function<void(Call, uint64_t)> hook;
  bool slow_ending = false;
};

std::mutex mutex;

Kernel& TheKernel() {
  static auto* const kernel = new Kernel;
  return *kernel;
}

// Runs the hook, then an injected fault or `body`, which returns an errno value.
int Serve(Call call, uint64_t id, const std::function<int(Kernel&)>& body) {
  std::unique_lock lock(mutex);
  Kernel& kernel = TheKernel();
  if (const auto hook = kernel.hook) {
    lock.unlock();
    hook(call, id);
    lock.lock();
  }
  int error = 0;
  if (std::deque<int>& faults = kernel.faults[call]; faults.empty()) {
    error = body(kernel);
  } else {
    error = faults.front();
    faults.pop_front();
  }
  errno = error;
  return error == 0 ? 0 : -1;
}

}  // namespace

void Reset() {
  const std::lock_guard lock(mutex);
  TheKernel() = {};
}

void Fail(Call call, int error, int times) {
  const std::lock_guard lock(mutex);
  std::deque<int>& faults = TheKernel().faults[call];
  faults.insert(faults.end(), times, error);
}

void SetHook(std::function<void(Call, uint64_t)> hook) {
  const std::lock_guard lock(mutex);
  TheKernel().hook = std::move(hook);
}

void SetSlowEnding(bool slow) {
  const std::lock_guard lock(mutex);
  TheKernel().slow_ending = slow;
  if (!slow) std::erase_if(TheKernel().reservations, [](auto& item) { return item.second.ending; });
}

void AddObjects(uint64_t reservation, int files, int ipc_objects) {
  const std::lock_guard lock(mutex);
  TheKernel().reservations.at(reservation).files += files;
  TheKernel().reservations.at(reservation).ipc_objects += ipc_objects;
}

std::map<uint64_t, Reservation> Reservations() {
  const std::lock_guard lock(mutex);
  return TheKernel().reservations;
}

uint64_t ApidOf(pid_t pid) {
  const std::lock_guard lock(mutex);
  return TheKernel().apids[pid];
}

extern "C" int job_create_reservation(rid_t reservation, int /*flags*/) {
  return Serve(Call::kCreate, reservation, [&](Kernel& kernel) {
    return kernel.reservations.try_emplace(reservation).second ? 0 : EEXIST;
  });
}

extern "C" int job_attach_reservation(jid_t container, rid_t reservation, int /*flags*/) {
  return Serve(Call::kAttach, reservation, [&](Kernel& kernel) {
    const auto found = kernel.reservations.find(reservation);
    if (found == kernel.reservations.end()) return ENOENT;
    for (const auto& [id, other] : kernel.reservations) {
      if (other.containers.contains(container)) return EBUSY;
    }
    found->second.containers.insert(container);
    return 0;
  });
}

extern "C" int job_end_reservation(rid_t reservation, int /*flags*/) {
  return Serve(Call::kEnd, reservation, [&](Kernel& kernel) {
    const auto found = kernel.reservations.find(reservation);
    if (found == kernel.reservations.end()) return ENOENT;
    if (kernel.slow_ending) {
      return std::exchange(found->second.ending, true) ? EALREADY : EINPROGRESS;
    }
    kernel.reservations.erase(found);
    return 0;
  });
}

extern "C" int job_stat_reservation(rid_t reservation, job_resv_stat* status) {
  return Serve(Call::kStat, reservation, [&](Kernel& kernel) {
    const auto found = kernel.reservations.find(reservation);
    if (found == kernel.reservations.end()) return ENOENT;
    *status = {.num_jobs = static_cast<int>(found->second.containers.size()),
               .num_files = found->second.files,
               .num_ipc_objs = found->second.ipc_objects};
    return 0;
  });
}

extern "C" int job_setapid(pid_t pid, uint64_t apid) {
  return Serve(Call::kSetApid, pid, [&](Kernel& kernel) {
    kernel.apids[pid] = apid;
    return 0;
  });
}

}  // namespace wireup::job_standin
