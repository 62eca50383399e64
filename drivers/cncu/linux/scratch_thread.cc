#include "drivers/cncu/linux/scratch_thread.h"

#include <sched.h>

#include <csignal>
#include <future>
#include <system_error>

#include "common/status.h"

namespace wireup::cncu {

absl::Status OnScratchThread(absl::FunctionRef<absl::Status()> body) {
  const auto run = [body] {
    // The daemon's signal handlers must not run in a job's namespaces.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    return unshare(CLONE_FS) == 0 ? body() : ErrnoError("unshare");
  };
  try {
    return std::async(std::launch::async, run).get();
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
  }
}

}  // namespace wireup::cncu
