#include <poll.h>
#include <sys/ioctl.h>

#include <atomic>
#include <span>

// Slurm's headers come last.
#include "slurm_plugins/mpi/srun_launch.h"

namespace wireup::slurm {
namespace {

// For a node that has lost power, and for a reader of srun's output that has stopped. After any
// other step, srun gives that reader as long.
constexpr std::chrono::seconds kWaitForSilentNode(2);
constexpr std::chrono::seconds kWaitForReader(60);

}  // namespace

SrunLaunch::SrunLaunch(const MpiStepInfo& step)
    : launch_(*reinterpret_cast<step_launch_state*>(
          reinterpret_cast<char*>(const_cast<MpiStepInfo*>(&step)) - kMpiStepInfoOffset)),
      tasks_(launch_.tasks_requested) {}

bool SrunLaunch::HasEnded(int task) const {
  if (pthread_mutex_trylock(&launch_.lock) != 0) return false;
  const bool has_ended = bit_test(launch_.tasks_exited, task) != 0;
  pthread_mutex_unlock(&launch_.lock);
  return has_ended;
}

void SrunLaunch::Hold() { std::atomic_ref(launch_.tasks_requested) = tasks_ + 1; }

void SrunLaunch::ReleaseIfDrained() {
  if (pthread_mutex_trylock(&launch_.lock) != 0) return;
  if (launch_.tasks_requested > tasks_ && (IsDrained() || launch_.abort)) {
    launch_.tasks_requested = tasks_;
    pthread_cond_broadcast(&launch_.cond);
  }
  pthread_mutex_unlock(&launch_.lock);
}

bool SrunLaunch::IsDrained() {
  if (bit_set_count(launch_.tasks_exited) < tasks_) return false;
  const Time now = std::chrono::steady_clock::now();
  if (!ended_) ended_ = last_output_ = now;
  if (launch_.io == nullptr) return true;
  if (pthread_mutex_trylock(&launch_.io->ioservers_lock) != 0) return false;
  bool all_are_closed = true;
  for (const eio_obj_t* node : std::span(launch_.io->ioserver, launch_.io->num_nodes)) {
    if (node != nullptr && (node->shutdown || node->fd < 0)) continue;
    pollfd stream = {.fd = node == nullptr ? -1 : node->fd, .events = POLLRDHUP};
    const bool is_closed = poll(&stream, 1, 0) == 1;
    int unread = 0;
    ioctl(stream.fd, FIONREAD, &unread);
    if (unread > 0) last_output_ = now;
    all_are_closed &= is_closed && unread == 0;
  }
  pthread_mutex_unlock(&launch_.io->ioservers_lock);
  return all_are_closed || now > last_output_ + kWaitForSilentNode ||
         now > *ended_ + kWaitForReader;
}

}  // namespace wireup::slurm
