#include "testing/e2e/pmix/fixture.h"

#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "testing/cluster/shared_cluster.h"

namespace wireup::e2e {
namespace {

using cluster::Cluster;

absl::StatusOr<std::unique_ptr<Cluster>> NewCluster() {
  return Cluster::Create(
      {.nodes = 3,
       .cpus_per_node = 16,
       .plugins = {"slurm_plugins/mpi_pmi2.so", "slurm_plugins/pmix/mpi_pmix.so",
                   "slurm_plugins/pmix/mpi_pmix_v4.so", "slurm_plugins/pmix/mpi_pmix_v5.so"},
       .programs = {"pmi2/pmix/60-wireup.sh", "pmi2/run/pmi2run",
                    "slurm_plugins/wireupctl/wireupctl", "testing/programs/mpi_scenario",
                    "testing/programs/openmpi_hello", "testing/programs/openmpi_scenario",
                    "testing/programs/pmix_scenario", "testing/programs/two_agents"},
       .libraries = {"pmi2/client/libpmi.so.0", "pmi2/client/libpmi2.so.0"}});
}

}  // namespace

Words operator+(Words front, const Words& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Cluster& SharedCluster() {
  static cluster::SharedCluster shared(NewCluster());
  return shared.Get();
}

void RequirePrefix(const std::string& prefix) {
  if (prefix.empty() || access(prefix.c_str(), R_OK) == 0) return;
  const std::string message = prefix + " is missing: install micromamba, and run ./dev test";
  if (absl::NullSafeStringView(std::getenv("CI")) == "true") {
    FAIL() << message;
  }
  GTEST_SKIP() << message;
}

cluster::Result RunOnLogin(const Words& command, const Words& environment) {
  return SharedCluster().login().Run(command, {.environment = environment});
}

Words Messages(const cluster::Result& result) {
  Words messages;
  for (const absl::string_view line : absl::StrSplit(result.err, '\n')) {
    for (const absl::string_view prefix : {"mpi/pmi2: ", "mpi/pmix: ", "pmi2run: "}) {
      const size_t start = line.find(prefix);
      if (start != line.npos) messages.emplace_back(line.substr(start + prefix.size()));
    }
  }
  return messages;
}

Words Output(const cluster::Result& result) {
  EXPECT_TRUE(result.ok() && Messages(result).empty()) << result;
  return result.SortedLines();
}

std::vector<cluster::ProcessInfo> HostProcesses() {
  Cluster& cluster = SharedCluster();
  std::vector<cluster::ProcessInfo> found;
  for (int index = 0; index <= cluster.node_count(); ++index) {
    const cluster::Host& host =
        index < cluster.node_count() ? cluster.node(index) : cluster.login();
    for (const cluster::ProcessInfo& process : host.Processes()) {
      if (absl::StrContains(process.command_line, "/wireup-pmix ")) found.push_back(process);
    }
  }
  return found;
}

void ExpectNoFiles() {
  Cluster& cluster = SharedCluster();
  ASSERT_TRUE(cluster.WaitUntilIdle().ok());
  for (int index = 0; index <= cluster.node_count(); ++index) {
    const cluster::Host& host =
        index < cluster.node_count() ? cluster.node(index) : cluster.login();
    const std::string script = absl::StrCat("find /tmp /dev/shm -mindepth 1; find ",
                                            cluster::kSpoolDir, " -name 'pmix.*'");
    std::string files;
    EXPECT_TRUE(cluster::WaitUntil(
        [&] {
          files = host.Shell(script, {.user = cluster::kRoot}).out;
          return files.empty();
        },
        absl::Seconds(20)))
        << host.name() << " has " << files;
  }
}

void PrintTo(Launcher launcher, std::ostream* stream) {
  constexpr const char* kNames[] = {"Srun", "SrunPmix", "Pmi2run"};
  *stream << kNames[static_cast<int>(launcher)];
}

Words LaunchCommand(Launcher launcher, int ranks) {
  const std::string count = absl::StrCat(ranks);
  if (launcher == Launcher::kPmi2run) return {"pmi2run", "-usize", "24", "-n", count};
  return {"salloc",
          "--quiet",
          "-N3",
          "--ntasks-per-node=8",
          "srun",
          launcher == Launcher::kSrun ? "--mpi=pmi2" : "--mpi=pmix",
          "--cpu-bind=none",
          "-mcyclic",
          "-N3",
          "-n",
          count};
}

std::string NodeOf(Launcher launcher, int rank) {
  Cluster& cluster = SharedCluster();
  return (launcher == Launcher::kPmi2run ? cluster.login() : cluster.node(rank % 3)).name();
}

std::string Who(Launcher launcher, int rank) {
  return absl::StrCat("rank ", rank, " on ", NodeOf(launcher, rank));
}

Words ForEachRank(Launcher launcher, int ranks, const std::string& pattern) {
  Words lines;
  for (int rank = 0; rank < ranks; ++rank) {
    lines.push_back(absl::Substitute(pattern, rank, NodeOf(launcher, rank)));
  }
  return lines;
}

}  // namespace wireup::e2e
