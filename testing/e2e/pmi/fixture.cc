#include "testing/e2e/pmi/fixture.h"

#include <unistd.h>

#include <cstdlib>
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "testing/cluster/shared_cluster.h"

namespace wireup::e2e {

using cluster::Cluster;
using cluster::Result;

std::unique_ptr<Cluster> NewCluster(cluster::Options options) {
  options.plugins.emplace_back("slurm_plugins/mpi_pmi2.so");
  options.programs = {"pmi2/run/pmi2run",
                      "slurm_plugins/wireupctl/wireupctl",
                      "testing/e2e/pmi/pmi_client.sh",
                      "testing/e2e/pmi/torch_standin.py",
                      "testing/programs/exchange_pmi2",
                      "testing/programs/exchange_pmix",
                      "testing/programs/mpi_hello",
                      "testing/programs/mpi_peer",
                      "testing/programs/mpi_scenario",
                      "testing/programs/openmpi_peer",
                      "testing/programs/openmpi_scenario",
                      "testing/programs/own_leader"};
  options.libraries = {"pmi2/client/libpmi.so.0"};
  options.slurm_conf.insert(options.slurm_conf.begin(), "MpiDefault=pmi2");
  absl::StatusOr<std::unique_ptr<Cluster>> created = Cluster::Create(std::move(options));
  if (created.ok()) return *std::move(created);
  std::cerr << created.status() << "\n";
  std::abort();
}

Cluster& SharedCluster() {
  // Only the backfill scheduler starts heterogeneous jobs.
  static cluster::SharedCluster shared(
      NewCluster({.nodes = 4,
                  .slurm_conf = {"SchedulerType=sched/backfill",
                                 "SchedulerParameters=bf_interval=1,batch_sched_delay=0,"
                                 "sched_min_interval=0,sched_interval=1",
                                 "MpiParams=ports=20000-20999"}}));
  return shared.Get();
}

Words Client(int version, const std::string& script) {
  return {"pmi_client.sh", absl::StrCat(version), script};
}

Words operator+(Words front, const Words& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

std::string Mpi::Scenario(const std::string& arguments) const {
  const std::string library =
      *prefix == '\0' ? "" : absl::StrCat("env LD_LIBRARY_PATH=", prefix, "/lib ");
  return absl::StrCat(library, program, " ", arguments);
}

void RequirePrefix(const std::string& prefix) {
  if (prefix.empty() || access(prefix.c_str(), R_OK) == 0) return;
  const std::string message = prefix + " is missing: install micromamba, and run ./dev test";
  ASSERT_NE(absl::NullSafeStringView(std::getenv("CI")), "true") << message;
  GTEST_SKIP() << message;
}

Words Messages(const Result& result) {
  Words messages;
  for (const absl::string_view line : absl::StrSplit(result.err, '\n')) {
    for (const absl::string_view prefix : {"mpi/pmi2: ", "mpi/pmix: ", "pmi2run: "}) {
      const size_t start = line.find(prefix);
      if (start != line.npos) messages.emplace_back(line.substr(start + prefix.size()));
    }
  }
  return messages;
}

Words Output(const Result& result) {
  EXPECT_TRUE(result.ok() && Messages(result).empty()) << result;
  return result.SortedLines();
}

Words JobProcesses(Cluster& cluster) {
  Words found;
  for (int index = 0; index <= cluster.node_count(); ++index) {
    const cluster::Host& host =
        index < cluster.node_count() ? cluster.node(index) : cluster.login();
    for (const cluster::ProcessInfo& process : host.Processes()) {
      if (process.uid == cluster::kUser.id || absl::StrContains(process.command_line, "stepd")) {
        found.push_back(absl::StrCat(host.name(), ": ", process.command_line));
      }
    }
  }
  return found;
}

void LauncherTest::TearDown() {
  EXPECT_TRUE(cluster::WaitUntil([] { return JobProcesses(SharedCluster()).empty(); }))
      << testing::PrintToString(JobProcesses(SharedCluster()));
}

Words LauncherTest::Command(int ranks) {
  const std::string count = absl::StrCat(ranks);
  if (!GetParam().is_srun) return {"pmi2run", "-usize", "16", "-n", count};
  std::string nodes = NodeOf(0);
  for (int rank = 1; rank < ranks; ++rank) absl::StrAppend(&nodes, ",", NodeOf(rank));
  return {"salloc",
          "--quiet",
          "-n16",
          "--nodelist=nid[00001-00002]",
          "srun",
          ranks == 1 ? "-N1" : "--distribution=arbitrary",
          "--nodelist=" + nodes,
          "-n",
          count};
}

Result LauncherTest::Launch(int ranks, const std::string& script, const Words& environment) {
  return SharedCluster().login().Run(Command(ranks) + Client(version(), script),
                                     {.environment = environment, .timeout = absl::Seconds(40)});
}

std::string LauncherTest::Who(int rank) {
  return absl::StrCat("rank ", rank, " on ", NodeOf(rank));
}

std::string LauncherTest::NodeOf(int rank) {
  return (GetParam().is_srun ? SharedCluster().node(rank % 2) : SharedCluster().login()).name();
}

}  // namespace wireup::e2e
