// A PAM session module that completes pam_slurm_adopt's work. Slurm hands a login one namespace,
// the job's mounts; the job's IPC namespace is mounted in there, and this enters it.

#include <fcntl.h>
#include <sched.h>
#include <security/pam_ext.h>
#include <security/pam_modules.h>
#include <syslog.h>

#include <cerrno>

#include "common/unique_fd.h"
#include "drivers/cncu/linux/layout.h"

extern "C" int pam_sm_open_session(pam_handle_t* pam, int /*flags*/, int /*argc*/,
                                   const char** /*argv*/) {
  const wireup::UniqueFd ipc(open(wireup::cncu::kJobIpcNamespace, O_RDONLY | O_CLOEXEC));
  // The login was not adopted into a job.
  if (!ipc.valid() && errno == ENOENT) return PAM_SUCCESS;
  if (ipc.valid() && setns(ipc.get(), CLONE_NEWIPC) == 0) return PAM_SUCCESS;
  pam_syslog(pam, LOG_ERR, "cannot enter the job's IPC namespace: %m");
  return PAM_SESSION_ERR;
}

extern "C" int pam_sm_close_session(pam_handle_t* /*pam*/, int /*flags*/, int /*argc*/,
                                    const char** /*argv*/) {
  return PAM_SUCCESS;
}
