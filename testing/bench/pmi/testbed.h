#ifndef WIREUP_TESTING_BENCH_PMI_TESTBED_H_
#define WIREUP_TESTING_BENCH_PMI_TESTBED_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "testing/bench/pmi/experiment.h"
#include "testing/cluster/cluster.h"

namespace wireup::bench {

// Two throwaway clusters that differ only in our plugin. Each holds one allocation of all its
// nodes, so that no launch waits for the scheduler. Thread-compatible.
class Testbed {
 public:
  static absl::StatusOr<Testbed> Create(int nodes);

  // Launches the row once. An error unless every rank read the right values from the right server.
  absl::StatusOr<Sample> Measure(const Row& row, Contender contender);

  const std::string& slurm_version() const { return ours_.cluster->slurm_version(); }

 private:
  struct Site {
    std::unique_ptr<cluster::Cluster> cluster;
    std::string job;
  };

  static absl::StatusOr<Site> CreateSite(int nodes, bool with_plugin);

  Site stock_;
  Site ours_;
};

}  // namespace wireup::bench

#endif  // WIREUP_TESTING_BENCH_PMI_TESTBED_H_
