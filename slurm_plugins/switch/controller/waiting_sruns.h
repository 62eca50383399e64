// The sruns that were told that the interconnect is busy. Slurm keeps no record of them, and left
// alone they ask again only after a minute or more. The caller holds slurmctld's lock for jobs.

#ifndef WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_WAITING_SRUNS_H_
#define WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_WAITING_SRUNS_H_

#include <cstdint>
#include <deque>
#include <string>

#include "absl/time/time.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

class WaitingSruns {
 public:
  // `step` is the record that slurmctld is about to discard.
  void Add(const step_record_t& step);

  // Has a few of those that have waited longest ask again. Does not wait for them.
  void WakeSome();

  // Has all of a job's sruns ask again, and so learn that the job has ended.
  void WakeJob(uint32_t job_id);

 private:
  struct Srun {
    slurm_step_id_t step_id;
    std::string host;
    std::string certificate;  // Empty without TLS.
    uint16_t port = 0;
    uint16_t protocol_version = 0;
    absl::Duration since;
  };

  static void Wake(Srun srun, job_record_t& job);
  void ForgetExpired();

  std::deque<Srun> sruns_;  // The oldest first.
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SWITCH_CONTROLLER_WAITING_SRUNS_H_
