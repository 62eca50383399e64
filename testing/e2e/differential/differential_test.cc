// Runs each ordinary use of Slurm in uses.txt on a cluster with Slurm's own plugins and on one with
// ours, and compares what the user sees. DIFFERENTIAL_ONLY=TEXT runs the uses whose name has TEXT,
// and prints what they give. WIREUP_SWITCH=NAME chooses the switch driver.

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/file.h"
#include "testing/cluster/cluster.h"
#include "testing/e2e/differential/sites.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {
namespace {

using ::testing::HasSubstr;

constexpr int kUsesAtOnce = 8;
constexpr int kSecondsForAUse = 90;

// Slurm's own messages depend on timing, so a use that differs among others is tried again alone.
constexpr int kTriesAlone = 2;
constexpr int kMaxUsesToTryAgain = 8;

struct Use {
  std::string name;
  std::string script;
  std::vector<std::string> shows;       // With Slurm's own plugins.
  std::vector<std::string> ours_shows;  // Only if they differ.
  std::string differs;                  // Why that is intended.
  std::string not_on;
  bool as_root = false;
};

std::vector<Use> ParseUses(absl::string_view text) {
  std::vector<Use> uses;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::ConsumePrefix(&line, "== ")) {
      uses.push_back({.name = std::string(line)});
    } else if (uses.empty()) {
      continue;
    } else if (absl::ConsumePrefix(&line, "shows: ")) {
      uses.back().shows.emplace_back(line);
    } else if (absl::ConsumePrefix(&line, "ours shows: ")) {
      uses.back().ours_shows.emplace_back(line);
    } else if (absl::ConsumePrefix(&line, "differs: ")) {
      uses.back().differs = std::string(line);
    } else if (absl::ConsumePrefix(&line, "not on: ")) {
      uses.back().not_on = std::string(line);
    } else if (line == "as root") {
      uses.back().as_root = true;
    } else {
      absl::StrAppend(&uses.back().script, line, "\n");
    }
  }
  return uses;
}

absl::StatusOr<std::unique_ptr<Cluster>> StartCluster(bool ours) {
  const Options options = {
      .nodes = 4,
      .cpus_per_node = 48,
      .programs = {"testing/e2e/differential/observe.sh", "testing/programs/exchange_pmi1",
                   "testing/programs/mpi_hello"},
      .libraries = {"testing/programs/old_libstdcxx.so"},
      .slurm_conf = {"KillWait=10", "SchedulerType=sched/backfill",
                     "SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0,sched_"
                     "min_interval=0",
                     "MessageTimeout=30", "LaunchParameters=use_interactive_step",
                     "MpiParams=ports=12000-12999", "Prolog=/mnt/bin/node_script",
                     "Epilog=/mnt/bin/node_script",
                     "PartitionName=all Nodes=nid[00001-00003] Default=YES",
                     "PartitionName=whole Nodes=nid00004"},
      .start_slurm = false};
  auto cluster = Cluster::Create(ours ? OurSite(options) : StockSite(options));
  if (!cluster.ok()) return cluster;
  absl::Status status =
      (*cluster)->login().WriteFile("/mnt/bin/node_script",
                                    "#!/bin/sh\necho $SLURM_SCRIPT_CONTEXT $SLURMD_NODENAME "
                                    ">>/mnt/shared/scripts.$SLURM_JOB_ID\n",
                                    0755);
  status.Update((*cluster)->StartSlurm());
  if (!status.ok()) return status;
  return cluster;
}

// Empty if the use behaves as the table says.
std::string Compare(const Use& use, Cluster& stock_cluster, Cluster& our_cluster) {
  const auto start = [&use](Cluster& cluster) {
    return cluster.login().Start({"observe.sh", std::to_string(kSecondsForAUse)},
                                 {.user = use.as_root ? kRoot : kUser,
                                  .input = use.script,
                                  .timeout = absl::Seconds(2 * kSecondsForAUse)});
  };
  Process on_stock = start(stock_cluster);
  const std::string ours = start(our_cluster).Wait().out;
  const std::string stock = on_stock.Wait().out;

  if (std::getenv("DIFFERENTIAL_ONLY") != nullptr) std::cout << "== " + use.name + "\n" + ours;

  std::string problems;
  for (const std::string& text : use.shows) {
    if (!absl::StrContains(stock, text)) absl::StrAppend(&problems, "stock lacks: ", text, "\n");
  }
  for (const std::string& text : use.ours_shows) {
    if (!absl::StrContains(ours, text)) absl::StrAppend(&problems, "ours lacks: ", text, "\n");
  }
  if (use.differs.empty() && ours != stock) problems += "they differ\n";
  if (problems.empty()) return "";
  return absl::StrCat("== ", use.name, "\n", problems, "-- stock\n", stock, "-- ours\n", ours);
}

TEST(DifferentialTest, OrdinaryUsesGiveWhatTheyGiveWithSlurmsOwnPlugins) {
  ASSERT_OK_AND_ASSIGN(const std::string table,
                       ReadFile("testing/e2e/differential/uses.txt", size_t{1} << 20));
  std::vector<Use> uses = ParseUses(table);
  ASSERT_GE(uses.size(), 60);
  for (const Use& use : uses) {
    // Without this, a use could pass by failing in the same way on both clusters.
    ASSERT_FALSE(use.shows.empty()) << use.name;
    ASSERT_EQ(use.differs.empty(), use.ours_shows.empty()) << use.name;
  }
  if (const char* only = std::getenv("DIFFERENTIAL_ONLY")) {
    std::erase_if(uses, [only](const Use& use) { return !absl::StrContains(use.name, only); });
  }
  ASSERT_OK_AND_ASSIGN(const auto stock, StartCluster(/*ours=*/false));
  ASSERT_OK_AND_ASSIGN(const auto ours, StartCluster(/*ours=*/true));
  std::erase_if(uses, [&](const Use& use) {
    if (use.not_on.empty() || !stock->slurm_version().starts_with(use.not_on)) return false;
    std::cerr << "SKIPPED on Slurm " << use.not_on << ": " << use.name << "\n";
    return true;
  });

  std::vector<std::string> problems(uses.size());
  {
    std::atomic<size_t> next = 0;
    std::vector<std::jthread> workers(kUsesAtOnce);
    for (std::jthread& worker : workers) {
      worker = std::jthread([&] {
        for (size_t i = 0; (i = next++) < uses.size();)
          problems[i] = Compare(uses[i], *stock, *ours);
      });
    }
  }
  const auto differing =
      std::ranges::count_if(problems, [](const auto& text) { return !text.empty(); });
  for (size_t i = 0; i < uses.size(); ++i) {
    for (int tries = 0;
         tries < kTriesAlone && differing <= kMaxUsesToTryAgain && !problems[i].empty(); ++tries) {
      std::cerr << "Trying again alone:\n" << problems[i];
      problems[i] = Compare(uses[i], *stock, *ours);
    }
    EXPECT_TRUE(problems[i].empty()) << problems[i];
  }

  ours->login().Shell("scancel --partition=all", {.user = kRoot});
  EXPECT_OK(ours->WaitUntilIdle());
  EXPECT_THAT(ours->Log(ours->node(0)), HasSubstr(": reclaimed "));
  EXPECT_THAT(ours->login().Run({"scontrol", "show", "config"}).out,
              HasSubstr("switch/" + ChosenSwitch()));
}

}  // namespace
}  // namespace wireup::cluster
