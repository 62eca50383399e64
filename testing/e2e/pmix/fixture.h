// Runs PMIx jobs as an ordinary user, with no variable set.

#ifndef WIREUP_TESTING_E2E_PMIX_FIXTURE_H_
#define WIREUP_TESTING_E2E_PMIX_FIXTURE_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "testing/cluster/cluster.h"

namespace wireup::e2e {

using Words = std::vector<std::string>;

Words operator+(Words front, const Words& back);

// Three nodes of 16 CPUs.
cluster::Cluster& SharedCluster();

inline constexpr char kOpenMpi5Prefix[] = "/var/cache/wireup/openmpi5";

// For SetUp. Skips the test, or fails it in CI, if that MPI library has not been fetched.
void RequirePrefix(const std::string& prefix);

cluster::Result RunOnLogin(const Words& command, const Words& environment = {});

// The lines that Wireup wrote among a launcher's errors, less their prefix.
Words Messages(const cluster::Result& result);

// Expects success with no message, and gives the sorted lines of output.
Words Output(const cluster::Result& result);

// The PMIx host processes on all hosts.
std::vector<cluster::ProcessInfo> HostProcesses();

// Expects that no job is left, and no file in a node's /tmp or /dev/shm, or of PMIx in its spool.
void ExpectNoFiles();

// kSrunPmix is --mpi=pmix.
enum class Launcher : uint8_t { kSrun, kSrunPmix, kPmi2run };

void PrintTo(Launcher launcher, std::ostream* stream);

// Under srun the ranks are dealt in turn to all three nodes. Both leave room to spawn.
Words LaunchCommand(Launcher launcher, int ranks);
std::string NodeOf(Launcher launcher, int rank);
// As in messages: "rank 1 on nid00002".
std::string Who(Launcher launcher, int rank);

// `pattern` once for each rank, with its number for $0 and its node for $1.
Words ForEachRank(Launcher launcher, int ranks, const std::string& pattern);

}  // namespace wireup::e2e

#endif  // WIREUP_TESTING_E2E_PMIX_FIXTURE_H_
