// Tells the sockets on which Slurm's own code waits for a call from a job's other listeners.
// srun, salloc, sattach and Slurm's libpmi are called from outside the job, and authenticate the
// caller themselves. Needs root. Thread-safe.

#ifndef WIREUP_DRIVERS_JOB_FIREWALL_SLURM_LISTENER_H_
#define WIREUP_DRIVERS_JOB_FIREWALL_SLURM_LISTENER_H_

#include "drivers/net/sockets.h"

namespace wireup::job_firewall {

// A quick test, which every listener of Slurm's passes and most others fail.
bool HasSlurmsBacklog(const net::Socket& listener);

// Looks into the processes of the socket's owner, who can make that take any time.
bool IsHeldBySlurm(const net::Socket& listener);

}  // namespace wireup::job_firewall

#endif  // WIREUP_DRIVERS_JOB_FIREWALL_SLURM_LISTENER_H_
