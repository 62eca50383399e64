#ifndef WIREUP_TESTING_E2E_PMI2RUN_SITE_H_
#define WIREUP_TESTING_E2E_PMI2RUN_SITE_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "testing/cluster/cluster.h"

namespace wireup::e2e {

// A cluster with stock Slurm, and the places in it where people run a launcher:
//
//   even    a batch script with four slots on each of two nodes
//   uneven  a batch script with three slots and one
//   salloc  the login host, with an allocation of three, one and one
//   alone   the login host, outside Slurm
//
// Each place runs one line at a time. Different places may be used from different threads.
class Site {
 public:
  // Throws or aborts if the cluster does not come up.
  Site();

  // `family` is "hydra" or "mpirun". See run_line.sh.
  cluster::Result Run(const std::string& place, const std::string& launcher,
                      const std::string& family, const std::string& line) const;

 private:
  struct Place {
    const cluster::Host* host;
    std::vector<std::string> environment;
  };

  void Allocate(const std::string& place, const cluster::Host& host, const std::string& command);

  std::unique_ptr<cluster::Cluster> cluster_;
  std::vector<cluster::Process> allocations_;
  std::map<std::string, Place> places_;
};

}  // namespace wireup::e2e

#endif  // WIREUP_TESTING_E2E_PMI2RUN_SITE_H_
