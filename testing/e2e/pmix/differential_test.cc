// Runs one seeded libpmix client under Slurm's mpi/pmix and under ours. Whatever succeeds there
// must succeed here, with the same values. --gtest_repeat goes on to further seeds.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "testing/cluster/cluster.h"

namespace wireup::e2e {
namespace {

using cluster::Cluster;
using cluster::Result;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;

constexpr int kSeedsInARun = 10;
// Slurm's server may leave a call unanswered. What came before it is still compared.
constexpr absl::Duration kPatienceWithSlurms = absl::Seconds(10);

std::unique_ptr<Cluster> NewCluster(std::vector<std::string> plugins) {
  return Cluster::Create({.nodes = 3,
                          .plugins = std::move(plugins),
                          .programs = {"testing/programs/pmix_walk"}})
      .value();
}

Cluster& Stock() {
  static const std::unique_ptr<Cluster> cluster = NewCluster({});
  return *cluster;
}

Cluster& Ours() {
  static const std::unique_ptr<Cluster> cluster =
      NewCluster({"slurm_plugins/mpi_pmi2.so", "slurm_plugins/pmix/mpi_pmix.so",
                  "slurm_plugins/pmix/mpi_pmix_v4.so", "slurm_plugins/pmix/mpi_pmix_v5.so"});
  return *cluster;
}

// The seed also picks the layout. Each task first proves whose plugin serves it.
Result Walk(Cluster& cluster, const std::string& type, int seed, const std::string& calls = "") {
  const int nodes = 1 + seed % 3;
  const int ranks = nodes + 1 + seed / 3 % 4;
  return cluster.login().Run(
      {"srun", "--mpi=" + type, absl::StrCat("-wnid0000[1-", nodes, "]"), absl::StrCat("-n", ranks),
       seed % 2 == 0 ? "-mblock" : "-mcyclic", "sh", "-c",
       absl::StrCat("[ ", &cluster == &Ours() ? "-n" : "-z",
                    " \"$WIREUP_VERSION\" ] && exec pmix_walk ", seed, " ", calls)},
      {.timeout = &cluster == &Ours() ? cluster::kDefaultTimeout : kPatienceWithSlurms});
}

std::map<std::string, std::string> Outcomes(const Result& result) {
  std::map<std::string, std::string> outcomes;
  for (const std::string& line : result.SortedLines()) {
    outcomes.insert(absl::StrSplit(line, absl::MaxSplits(": ", 1)));
  }
  return outcomes;
}

TEST(PmixDifferentialTest, WhatSucceedsUnderSlurmsSucceedsAlike) {
  static int seed = 0;
  int finished = 0;
  for (int run = 0; run < kSeedsInARun; ++run) {
    SCOPED_TRACE(absl::StrCat("seed ", ++seed));
    const Result stock = Walk(Stock(), "pmix", seed);
    if (!stock.ok()) std::cout << "Under Slurm's, seed " << seed << " fails: " << stock.err << "\n";
    finished += stock.ok() ? 1 : 0;
    ASSERT_THAT(stock.out, HasSubstr("fact job")) << stock;
    for (const char* type : {"pmix", "pmi2"}) {
      const Result result = Walk(Ours(), type, seed);
      ASSERT_TRUE(result.ok()) << type << ": " << result;
      std::map<std::string, std::string> ours = Outcomes(result);
      for (const auto& [call, outcome] : Outcomes(stock)) {
        if (absl::StartsWith(outcome, "failed") || outcome == "wrong") continue;
        // For the rank within its program, Slurm 26.05 gives that within its node.
        const std::vector<std::string> words = absl::StrSplit(call, ' ');
        const std::string& expected = words.back() == "pmix.apprank" ? words.end()[-2] : outcome;
        EXPECT_EQ(ours[call], expected) << type << ": " << call;
      }
    }
  }
  EXPECT_GE(finished, kSeedsInARun / 2) << "there was little to compare";
}

TEST(PmixWalkTest, ACorrectProgramGetsNoErrorAndNoVerdict) {
  static int seed = 1000000;
  for (int run = 0; run < 2 * kSeedsInARun; ++run) {
    SCOPED_TRACE(absl::StrCat("seed ", ++seed));
    const Result result = Walk(Ours(), run % 4 < 2 ? "pmi2" : "pmix", seed, "all");
    ASSERT_TRUE(result.ok()) << result;
    EXPECT_THAT(result.err, Not(HasSubstr("mpi/pmi")));
    EXPECT_THAT(Outcomes(result), Contains(Pair(HasSubstr("finalize"), "ok")));
    for (const auto& [call, outcome] : Outcomes(result)) {
      EXPECT_TRUE(outcome == "ok" || absl::StrContains(call, " fact ")) << call << ": " << outcome;
    }
  }
}

}  // namespace
}  // namespace wireup::e2e
