#include "testing/bench/pmi/plan.h"

#include "absl/strings/str_cat.h"

namespace wireup::bench {
namespace {

using enum Contender;
using enum Metric;
using enum Goal::Bound;

Row TwoPeers(int nodes, int ranks_per_node) {
  Row row = {.name = absl::StrCat(nodes, "x", ranks_per_node),
             .description = "one put, a fence, 2 gets",
             .nodes = nodes,
             .ranks_per_node = ranks_per_node,
             .contenders = {kStock, kPmix, kWireup, kWireupOurClient, kFloor},
             .shown = {kRound, kFirstRound, kAgentPeak}};
  if (nodes == 1)
    row.contenders.insert(row.contenders.end() - 1, {kHydra, kPmi2run, kPmi2runOurClient});
  return row;
}

Row AllPeers(int nodes, int ranks_per_node) {
  Row row = TwoPeers(nodes, ranks_per_node);
  row.name += "-all";
  row.description = "one put, a fence, a get from every rank";
  row.launches = 5;
  row.rounds = 4;
  row.peers = row.ranks();
  return row;
}

Row ManyPuts(int puts, std::vector<Contender> contenders) {
  return {.name = absl::StrCat("4x1-", puts),
          .description = absl::StrCat(puts, " puts of 100 bytes each, a fence, 2 gets"),
          .nodes = 4,
          .contenders = std::move(contenders),
          .shown = {kFirstRound, kAgentPeak},
          .launches = 5,
          .rounds = 1,
          .puts = puts,
          .bytes = 100,
          .warm = true};
}

// The exchange ends with a fence of its own.
Row WholeStep(int nodes, int ranks_per_node) {
  return {.name = absl::StrCat(nodes, "x", ranks_per_node, "-step"),
          .description = "a whole step with three fences",
          .nodes = nodes,
          .ranks_per_node = ranks_per_node,
          .contenders = {kStock, kPmix, kWireup},
          .shown = {kStep},
          .launches = 21,
          .rounds = 2};
}

Row RealMpi(int nodes, int ranks_per_node, std::vector<Contender> contenders) {
  return {.name = absl::StrCat(nodes, "x", ranks_per_node, "-mpi"),
          .description = "MPICH",
          .nodes = nodes,
          .ranks_per_node = ranks_per_node,
          .contenders = std::move(contenders),
          .shown = {kMpiInit},
          .launches = 5,
          .real_mpi = true};
}

Row Store(int ranks_per_node) {
  const int ranks = 2 * ranks_per_node;
  return {.name = absl::StrCat("2x", ranks_per_node, "-store"),
          .description = "12,800 values, all read by every rank",
          .nodes = 2,
          .ranks_per_node = ranks_per_node,
          .contenders = {kWireupOurClient},
          .shown = {kStore, kStoreAllowance, kAgentPeak},
          .launches = 1,
          .rounds = 1,
          .puts = 12'800 / ranks,
          .peers = ranks,
          .gets = 12'800 / ranks};
}

Goal Faster(const std::string& row, Contender ours, const char* than, Contender other, double ratio,
            Metric metric = kRound) {
  return {absl::StrCat(row, ": times faster than ", than),
          {row, other, metric},
          {row, ours, metric},
          kAtLeast,
          ratio};
}

Goal NearFloor(const std::string& row, double ratio, Metric metric) {
  return {row + ": times the floor", {row, kWireup, metric}, {row, kFloor, metric}, kAtMost, ratio};
}

Goal Linear(int puts) {
  const std::string row = absl::StrCat("4x1-", puts);
  return {row + ": times the cost of a tenth of the keys",
          {row, kWireup, kFirstRound},
          {absl::StrCat("4x1-", puts / 10), kWireup, kFirstRound},
          kAtMost,
          12};
}

Goal SmallStore(const std::string& row) {
  return {row + ": the store's share of its allowance",
          {row, kWireupOurClient, kStore},
          {row, kWireupOurClient, kStoreAllowance},
          kAtMost,
          1};
}

}  // namespace

std::vector<Row> Rows() {
  return {TwoPeers(32, 1),
          TwoPeers(32, 4),
          TwoPeers(8, 16),
          TwoPeers(1, 64),
          AllPeers(8, 16),
          AllPeers(1, 64),
          ManyPuts(400, {kStock, kWireup, kWireupOurClient, kFloor}),
          ManyPuts(4'000, {kStock, kPmix, kWireup, kWireupOurClient, kFloor}),
          ManyPuts(40'000, {kWireup, kWireupOurClient}),
          WholeStep(32, 4),
          WholeStep(4, 1),
          RealMpi(4, 1, {kStock, kWireup}),
          RealMpi(1, 2, {kStock, kWireup, kHydra, kPmi2run}),
          Store(1),
          Store(64)};
}

std::vector<Goal> Goals() {
  return {Faster("32x1", kWireup, "Slurm's pmi2", kStock, 10),
          Faster("32x4", kWireup, "Slurm's pmi2", kStock, 5),
          Faster("8x16", kWireup, "Slurm's pmi2", kStock, 3),
          NearFloor("8x16", 1.5, kRound),
          Faster("32x1", kWireup, "PMIx", kPmix, 1),
          Faster("32x4", kWireup, "PMIx", kPmix, 1),
          Faster("8x16", kWireup, "PMIx", kPmix, 1),
          Faster("8x16-all", kWireupOurClient, "PMIx, with our libpmi2", kPmix, 8),
          Faster("1x64", kPmi2run, "Hydra, under pmi2run", kHydra, 2),
          NearFloor("4x1-4000", 1.3, kFirstRound),
          Linear(4'000),
          Linear(40'000),
          Faster("32x4-step", kWireup, "Slurm's pmi2", kStock, 1, kStep),
          Faster("32x4-step", kWireup, "PMIx", kPmix, 1, kStep),
          Faster("4x1-step", kWireup, "Slurm's pmi2", kStock, 1, kStep),
          SmallStore("2x1-store"),
          SmallStore("2x64-store")};
}

}  // namespace wireup::bench
