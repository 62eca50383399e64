// slurmd's verdicts on the SYNs that the rules hold: one is admitted if Slurm's own code listens
// on its port, and otherwise refused.

#ifndef WIREUP_DRIVERS_JOB_FIREWALL_HELD_SYNS_H_
#define WIREUP_DRIVERS_JOB_FIREWALL_HELD_SYNS_H_

#include <cstdint>

namespace wireup::job_firewall {

// Call it once. Its threads run until the process ends, and log what goes wrong.
void StartAnsweringHeldSyns(uint16_t log_group);

}  // namespace wireup::job_firewall

#endif  // WIREUP_DRIVERS_JOB_FIREWALL_HELD_SYNS_H_
