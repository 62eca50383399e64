// Whole jobs under seeded delays, splits and losses.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <numeric>
#include <random>

#include "pmi2/sim/exchange_program.h"

namespace wireup::pmi::sim {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int kSeeds = 150;
constexpr int kRounds = 4;

// A random layout and tree, with nodes that start in any order and some of them late.
class RandomJob {
 public:
  explicit RandomJob(int seed) : random_(seed), options_(MakeOptions(seed)) {
    for (int node = 0; node < nodes(); ++node) {
      const Time delay(Pick(Pick(8) == 0 ? 3'000'000 : 2000));
      last_start_ = std::max(last_start_, delay);
      simulation().fabric().After(delay, [this, node] { simulation().StartNode(node); });
    }
  }

  int Pick(int count) { return static_cast<int>(random_() % count); }
  int nodes() const { return static_cast<int>(options_.job.nodes.size()); }
  int ranks() const { return ranks_; }
  ExchangeProgram& program() { return program_; }
  Simulation& simulation() { return program_.simulation(); }

  // Runs the job with `mishap` at a random moment of it.
  void RunWith(std::function<void()> mishap) {
    simulation().fabric().After(last_start_ + Time(Pick(60'000)), std::move(mishap));
    // Well before a fence would be reported as slow.
    ASSERT_TRUE(simulation().fabric().Run(20s)) << "the job does not come to rest";
    EXPECT_THAT(program_.faults(), IsEmpty());
    for (int rank = 0; rank < ranks(); ++rank) EXPECT_TRUE(simulation().HasEnded(rank)) << rank;
    for (int node = 0; node < nodes(); ++node) EXPECT_TRUE(simulation().HasLeft(node)) << node;
  }

  // Unless the job failed, each rank that was `spared` ran to its end with all the data.
  void ExpectAllOrNothing(const std::function<bool(int node, int rank)>& spared) {
    if (simulation().failure()) return;
    for (int node = 0; node < nodes(); ++node) {
      for (const int rank : options_.job.nodes[node].ranks) {
        if (!spared(node, rank)) continue;
        EXPECT_TRUE(program_.finalized(rank)) << rank;
        EXPECT_EQ(program_.fences_passed(rank), kRounds);
        if (rank == options_.job.nodes[node].ranks[0]) ExpectAllData(simulation().store(node));
      }
    }
  }

 private:
  Simulation::Options MakeOptions(int seed) {
    JobSpec job = BlockJob(1 + Pick(24), 1, {.tree_width = 2 + Pick(4)});
    ranks_ = static_cast<int>(job.nodes.size());
    for (int extra = Pick(2 * ranks_); extra > 0; --extra) {
      job.nodes[Pick(static_cast<int>(job.nodes.size()))].ranks.push_back(ranks_++);
    }
    return {.job = job, .seed = static_cast<uint64_t>(seed), .max_delay = 1ms};
  }

  void ExpectAllData(const KeyStore& store) {
    EXPECT_EQ(store.key_count(), static_cast<size_t>(ranks() * kRounds));
    for (int i = 0; i < ranks() * kRounds; ++i) {
      if (store.Get(program_.Key(i / kRounds, i % kRounds)) !=
          program_.Value(i / kRounds, i % kRounds)) {
        ADD_FAILURE() << program_.Key(i / kRounds, i % kRounds);
      }
    }
  }

  std::mt19937 random_;
  int ranks_ = 0;
  const Simulation::Options options_;
  ExchangeProgram program_{options_, kRounds, 20};
  Time last_start_{0};
};

void ForEachSeed(const std::function<void(RandomJob&)>& check) {
  for (int seed = 0; seed < kSeeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomJob job(seed);
    check(job);
  }
}

TEST(SimulationTest, EachFenceCompletesOnceWithTheSameDataEverywhere) {
  ForEachSeed([](RandomJob& job) {
    job.RunWith([] {});
    ASSERT_FALSE(job.simulation().failure()) << job.simulation().failure()->message;
    EXPECT_THAT(job.simulation().reports(), IsEmpty());
    job.ExpectAllOrNothing([](int, int) { return true; });
  });
}

TEST(SimulationTest, AKilledRankEndsTheJobAndIsNamed) {
  int failures = 0;
  ForEachSeed([&](RandomJob& job) {
    const int victim = job.Pick(job.ranks());
    job.RunWith([&] { job.simulation().Exit(victim, SIGSEGV); });
    job.ExpectAllOrNothing([&](int, int rank) { return rank != victim; });
    if (const auto& failure = job.simulation().failure()) {
      ++failures;
      EXPECT_THAT(failure->message, HasSubstr("rank " + std::to_string(victim) + " on "));
      EXPECT_EQ(failure->exit_status, 128 + SIGSEGV);
    }
  });
  EXPECT_GT(failures, kSeeds / 3);
}

TEST(SimulationTest, ALostNodeEndsTheJobAndIsNamed) {
  int failures = 0;
  ForEachSeed([&](RandomJob& job) {
    const int victim = job.Pick(job.nodes());
    job.RunWith([&] { job.simulation().LoseNode(victim); });
    job.ExpectAllOrNothing([&](int node, int) { return node != victim; });
    if (const auto& failure = job.simulation().failure()) {
      ++failures;
      EXPECT_THAT(failure->message, HasSubstr(" n" + std::to_string(victim) + " ("));
    }
  });
  EXPECT_GT(failures, kSeeds / 3);
}

TEST(SimulationTest, ALostLauncherEndsTheJob) {
  ForEachSeed([](RandomJob& job) {
    job.RunWith([&] { job.simulation().LoseLeader(); });
    job.ExpectAllOrNothing([](int, int) { return true; });
    if (const auto& failure = job.simulation().failure()) {
      EXPECT_THAT(failure->message, HasSubstr("the launcher"));
    }
  });
}

TEST(SimulationTest, SeveralMishapsAtOnceStillEndTheJob) {
  ForEachSeed([](RandomJob& job) {
    job.RunWith([&] {
      job.simulation().LoseNode(job.Pick(job.nodes()));
      job.simulation().LoseNode(job.Pick(job.nodes()));
      job.simulation().Exit(job.Pick(job.ranks()));
      if (job.Pick(2) == 0) job.simulation().LoseLeader();
    });
  });
}

TEST(SimulationTest, RanksThatNeverUsePmiEndSilentlyInAnyOrder) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Simulation job({.job = BlockJob(12, 2, {.tree_width = 2}), .seed = seed, .max_delay = 1ms});
    std::mt19937 random(seed);
    for (int node = 0; node < 12; ++node) {
      job.fabric().After(Time(random() % 3'000'000), [&job, node] { job.StartNode(node); });
    }
    for (int rank = 0; rank < 24; ++rank) {
      job.fabric().After(Time(random() % 4'000'000), [&job, rank] { job.Exit(rank); });
    }
    ASSERT_TRUE(job.fabric().Run(20s));
    ASSERT_FALSE(job.failure()) << seed << ": " << job.failure()->message;
    ASSERT_THAT(job.reports(), IsEmpty());
  }
}

TEST(SimulationTest, ConnectionsAreBoundedByTheWidthAndNotTheSize) {
  constexpr int kWidth = 8;
  for (const int nodes : {300, 900}) {
    ExchangeProgram program({.job = BlockJob(nodes, 1, {.tree_width = kWidth}),
                             .max_delay = 100us,
                             .is_modelled = [](int) { return true; }},
                            /*rounds=*/2, /*value_bytes=*/8);
    Simulation& job = program.simulation();
    job.StartAllNodes();
    ASSERT_TRUE(job.fabric().Run(20s));
    EXPECT_TRUE(program.finalized(nodes - 1));
    EXPECT_LE(job.leader_load().most_links, kMaxNewcomers + 1);
    for (int node = 0; node < nodes; ++node) EXPECT_LE(job.node_load(node).most_links, kWidth + 2);
  }
}

}  // namespace
}  // namespace wireup::pmi::sim
