// What is run, by whom, and what comes out.

#ifndef WIREUP_TESTING_BENCH_PMI_EXPERIMENT_H_
#define WIREUP_TESTING_BENCH_PMI_EXPERIMENT_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace wireup::bench {

// Which mpi_pmi2.so the cluster has.
enum class Plugin : uint8_t { kSlurms, kOurs, kOtherBuild };

// The first three are srun with that --mpi.
enum class Launcher : uint8_t { kPmi2, kPmix, kNone, kPmi2run, kHydra, kMpirun, kFloor };

// The library of the checked exchange.
enum class Client : uint8_t { kSlurmsPmi2, kOurPmi2, kPmix };

// One way to run a row's program.
struct Contender {
  const char* name;
  Plugin plugin = Plugin::kSlurms;
  Launcher launcher = Launcher::kPmi2;
  Client client = Client::kSlurmsPmi2;
  bool ignores_link_rate = false;

  bool uses_our_agent() const {
    return launcher == Launcher::kPmi2run ||
           (launcher <= Launcher::kPmix && plugin != Plugin::kSlurms);
  }
};

enum class Program : uint8_t { kExchange, kTrue, kMpich5, kOpenMpi5 };

enum class Metric : uint8_t {
  kRound,           // The median of the rounds after the first, each until its last rank is done.
  kFirstRound,      // From the moment when the last rank has initialised.
  kWire,            // The time that one link needs for a round's values.
  kRoundAndWire,    // The first round, plus 1.5 times kWire.
  kStep,            // The launcher, from start to exit.
  kMpiInit,         // On the slowest rank.
  kAgentPeak,       // Of the largest process that is a rank's parent.
  kAgentGrowth,     // How far that peak is above the process's size before the first round.
  kStore,           // The shared memory of that process.
  kStoreAllowance,  // 1.5 times the keys and values, and 32 bytes for each key.
  kNodePss,         // Of the first node's slurmstepd and PMIx host together, after the exchange.
  kNodeRss,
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
  int link_megabits = 0;  // 0 is no limit.
  std::vector<Contender> contenders;
  std::vector<Metric> shown;
  int launches = 7;
  Program program = Program::kExchange;
  std::vector<std::string> variables;  // "NAME=value", for every contender.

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
