// What is run, by whom, and what comes out.

#ifndef WIREUP_TESTING_BENCH_PMI_EXPERIMENT_H_
#define WIREUP_TESTING_BENCH_PMI_EXPERIMENT_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace wireup::bench {

// A server, and a client: Slurm's libpmi2 unless the name says otherwise.
enum class Contender : uint8_t {
  kStock,
  kPmix,
  kWireup,
  kWireupOurClient,
  kHydra,
  kPmi2run,
  kPmi2runOurClient,
  kFloor,
};

inline bool UsesOurClient(Contender contender) {
  return contender == Contender::kWireupOurClient || contender == Contender::kPmi2runOurClient;
}

inline bool UsesOurAgent(Contender contender) {
  return contender == Contender::kWireup || contender == Contender::kPmi2run ||
         UsesOurClient(contender);
}

enum class Metric : uint8_t {
  kRound,           // The median of the rounds after the first, each until its last rank is done.
  kFirstRound,      // From the moment when the last rank has initialised.
  kStep,            // The launcher, from start to exit.
  kMpiInit,         // On the slowest rank.
  kAgentPeak,       // Of the largest process that is a rank's parent.
  kStore,           // The shared memory of that process.
  kStoreAllowance,  // 1.5 times the keys and values, and 32 bytes for each key.
};

// The results of one launch, in milliseconds and MiB.
using Sample = std::map<Metric, double>;

inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

struct Row {
  std::string name;
  std::string description;
  int nodes = 1;
  int ranks_per_node = 1;
  std::vector<Contender> contenders;
  std::vector<Metric> shown;
  int launches = 7;

  // Runs mpi_hello, and the fields below do not count.
  bool real_mpi = false;

  // The options of the checked exchange.
  int rounds = 11;
  int puts = 1;
  int bytes = 256;
  int peers = 2;
  int gets = 1;
  bool warm = false;

  int ranks() const { return nodes * ranks_per_node; }
};

// One median among the results.
struct Figure {
  std::string row;
  Contender contender;
  Metric metric = Metric::kRound;
};

// A bound on the ratio of two figures.
struct Goal {
  std::string description;
  Figure numerator;
  Figure denominator;
  enum class Bound : uint8_t { kAtLeast, kAtMost } bound;
  double ratio;
};

}  // namespace wireup::bench

#endif  // WIREUP_TESTING_BENCH_PMI_EXPERIMENT_H_
