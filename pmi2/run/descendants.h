#ifndef WIREUP_PMI2_RUN_DESCENDANTS_H_
#define WIREUP_PMI2_RUN_DESCENDANTS_H_

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <functional>

namespace wireup::pmi2run {

// From now on a descendant whose parent dies becomes this process's child, even if it is a daemon.
void AdoptOrphans();

// A number that this process shares with those that it forks from now on. Null, with errno set, on
// failure. It is never freed.
std::atomic<int>* NewSharedNumber();

// Reaps those children of the calling thread that have exited. Other threads reap their own.
void ReapChildren(const std::function<void(pid_t pid, int wait_status)>& on_exit);

// Kills and reaps every descendant that it may signal, after waiting up to `grace` for them all to
// exit. No other thread may be waiting for children.
void KillDescendants(std::chrono::milliseconds grace = {});

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_DESCENDANTS_H_
