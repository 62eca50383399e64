// The two kinds of cluster that are compared: one with Slurm's own plugins, and one with ours.

#ifndef WIREUP_TESTING_E2E_DIFFERENTIAL_SITES_H_
#define WIREUP_TESTING_E2E_DIFFERENTIAL_SITES_H_

#include <string>

#include "absl/status/status.h"
#include "testing/cluster/cluster.h"
#include "testing/cluster/options.h"

namespace wireup::cluster {

// $WIREUP_SWITCH: job_firewall, which is the default, federation, cray_aries or none.
std::string ChosenSwitch();

// `options` with Slurm's mpi/pmi2 and job_container/tmpfs. Its own lines of slurm.conf win.
Options StockSite(Options options);

// The same with our mpi/pmi2, job_container/cncu and that switch driver.
Options OurSite(Options options, const std::string& switch_driver = ChosenSwitch());

// Runs a job on a cluster of OurSite, and fails unless each of our plugins has served it.
absl::Status CheckOursServe(Cluster& cluster);

}  // namespace wireup::cluster

#endif  // WIREUP_TESTING_E2E_DIFFERENTIAL_SITES_H_
