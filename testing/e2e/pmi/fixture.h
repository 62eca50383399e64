// Runs jobs whose ranks are scripts for pmi_client.sh, as an ordinary user.

#ifndef WIREUP_TESTING_E2E_PMI_FIXTURE_H_
#define WIREUP_TESTING_E2E_PMI_FIXTURE_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "testing/cluster/cluster.h"

namespace wireup::e2e {

using Words = std::vector<std::string>;

// `options` with our plugin and the test programs added. It aborts the test program on failure.
std::unique_ptr<cluster::Cluster> NewCluster(cluster::Options options);

// Four nodes of eight CPUs, for the tests that do it no harm.
cluster::Cluster& SharedCluster();

Words Client(int version, const std::string& script);
Words operator+(Words front, const Words& back);

// An MPI library, and our program for its binary interface.
struct Mpi {
  const char* label;
  const char* program;
  const char* prefix;  // Of conda-forge's, which ./dev test fetches. Empty for the distribution's.

  // A command of the shell that runs mpi_scenario on it.
  std::string Scenario(const std::string& arguments) const;
};

inline constexpr Mpi kMpich = {"SystemMpich", "mpi_scenario", ""};
inline constexpr Mpi kMpich5 = {"Mpich5", "mpi_scenario", "/var/cache/wireup/mpich5"};
inline constexpr Mpi kOpenMpi = {"SystemOpenMpi", "openmpi_scenario", ""};
inline constexpr Mpi kOpenMpi5 = {"OpenMpi5", "openmpi_scenario", "/var/cache/wireup/openmpi5"};

inline void PrintTo(const Mpi& mpi, std::ostream* stream) { *stream << mpi.label; }

// For SetUp. If `prefix` names a missing folder, the test is skipped, or fails in CI.
void RequirePrefix(const std::string& prefix);

// The lines that Wireup wrote among a launcher's errors, less their prefix.
Words Messages(const cluster::Result& result);

// Expects success with no message, and gives the sorted lines of output.
Words Output(const cluster::Result& result);

// The processes of ordinary users, and step daemons, on all hosts.
Words JobProcesses(cluster::Cluster& cluster);

struct Launcher {
  bool is_srun;
  int version;
};

inline void PrintTo(const Launcher& launcher, std::ostream* stream) {
  *stream << (launcher.is_srun ? "Srun" : "Pmi2run") << "InPmi" << launcher.version;
}

// A test that must hold under srun and pmi2run, in PMI-1 and PMI-2. Under srun, ranks are dealt in
// turn to two nodes; under both there are 16 task slots.
class LauncherTest : public testing::TestWithParam<Launcher> {
 protected:
  void TearDown() override;

  static int version() { return GetParam().version; }
  static Words Command(int ranks);
  static cluster::Result Launch(int ranks, const std::string& script,
                                const Words& environment = {});

  // As in messages: "rank 1 on nid00002".
  static std::string Who(int rank);
  static std::string NodeOf(int rank);
};

#define WIREUP_FOR_LAUNCHERS(suite, ...)                               \
  INSTANTIATE_TEST_SUITE_P(Under, suite, testing::Values(__VA_ARGS__), \
                           testing::PrintToStringParamName())
#define WIREUP_FOR_BOTH_VERSIONS(suite)                                                 \
  WIREUP_FOR_LAUNCHERS(suite, Launcher{true, 1}, Launcher{true, 2}, Launcher{false, 1}, \
                       Launcher{false, 2})
#define WIREUP_FOR_VERSION(suite, version) \
  WIREUP_FOR_LAUNCHERS(suite, Launcher{true, version}, Launcher{false, version})

}  // namespace wireup::e2e

#endif  // WIREUP_TESTING_E2E_PMI_FIXTURE_H_
