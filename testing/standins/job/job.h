/* A stand-in for Cray's job.h, inferred from how Slurm calls it. It is not the vendor's header:
 * code built against it must not rely on a member order or an exact type.
 *
 * Each call returns 0, or -1 with errno set. */

#ifndef WIREUP_TESTING_STANDINS_JOB_JOB_H_
#define WIREUP_TESTING_STANDINS_JOB_JOB_H_

#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t rid_t;
typedef uint64_t jid_t;

struct job_resv_stat {
  int flags;
  int num_jobs;
  int num_files;
  int num_ipc_objs;
};

int job_create_reservation(rid_t reservation, int flags);
int job_attach_reservation(jid_t container, rid_t reservation, int flags);
int job_end_reservation(rid_t reservation, int flags);
int job_stat_reservation(rid_t reservation, struct job_resv_stat* status);
int job_setapid(pid_t pid, uint64_t apid);

#ifdef __cplusplus
}
#endif

#endif /* WIREUP_TESTING_STANDINS_JOB_JOB_H_ */
