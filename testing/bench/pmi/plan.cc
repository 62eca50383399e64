#include "testing/bench/pmi/plan.h"

#include "absl/strings/str_cat.h"

namespace wireup::bench {
namespace {

using enum Metric;
using enum Goal::Bound;

constexpr Contender kStock = {"Slurm's pmi2"};
constexpr Contender kPmix = {"Slurm's PMIx", Plugin::kSlurms, Launcher::kPmix, Client::kPmix};
constexpr Contender kNoMpi = {"--mpi=none", Plugin::kOurs, Launcher::kNone};
constexpr Contender kWireup = {"Wireup", Plugin::kOurs};
constexpr Contender kOurClient = {"Wireup, our libpmi2", Plugin::kOurs, Launcher::kPmi2,
                                  Client::kOurPmi2};
constexpr Contender kWireupPmix = {"Wireup, libpmix", Plugin::kOurs, Launcher::kPmi2,
                                   Client::kPmix};
constexpr Contender kOurPmix = {"Wireup's --mpi=pmix", Plugin::kOurs, Launcher::kPmix,
                                Client::kPmix};
constexpr Contender kFreeLinks = {
    .name = "Wireup, no limit", .plugin = Plugin::kOurs, .ignores_link_rate = true};
constexpr Contender kOtherBuild = {"The other build", Plugin::kOtherBuild};
constexpr Contender kHydra = {"Hydra", Plugin::kSlurms, Launcher::kHydra};
constexpr Contender kMpirun = {"mpirun", Plugin::kSlurms, Launcher::kMpirun};
constexpr Contender kPmi2run = {"pmi2run", Plugin::kSlurms, Launcher::kPmi2run};
constexpr Contender kPmi2runOurClient = {"pmi2run, our libpmi2", Plugin::kSlurms,
                                         Launcher::kPmi2run, Client::kOurPmi2};
constexpr Contender kFloor = {"Floor", Plugin::kSlurms, Launcher::kFloor};

Row TwoPeers(int nodes, int ranks_per_node) {
  Row row = {.name = absl::StrCat(nodes, "x", ranks_per_node),
             .description = "one put, a fence, 2 gets",
             .nodes = nodes,
             .ranks_per_node = ranks_per_node,
             .contenders = {kStock, kPmix, kWireup, kOurClient, kWireupPmix, kOurPmix, kOtherBuild,
                            kFloor},
             .shown = {kRound, kFirstRound, kAgentPeak},
             .launches = 5};
  if (nodes == 1) {
    row.contenders.insert(row.contenders.end() - 1, {kHydra, kPmi2run, kPmi2runOurClient});
  }
  return row;
}

Row AllPeers(int nodes, int ranks_per_node) {
  Row row = TwoPeers(nodes, ranks_per_node);
  row.name += "-all";
  row.description = "one put, a fence, a get from every rank";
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

Row SlowLinks(int nodes, int puts, std::vector<Contender> contenders) {
  return {.name = absl::StrCat(nodes, "x1-", puts, "-links"),
          .description = absl::StrCat(puts, " puts of 1,000 bytes each, on links of 100 Mbit/s"),
          .nodes = nodes,
          .link_megabits = 100,
          .contenders = std::move(contenders),
          .shown = {kFirstRound, kWire, kAgentGrowth, kStore},
          .launches = 5,
          .rounds = 1,
          .puts = puts,
          .bytes = 1000,
          .warm = true};
}

// The exchange ends with a fence of its own.
Row ExchangeStep(int nodes, int ranks_per_node, int launches) {
  return {.name = absl::StrCat(nodes, "x", ranks_per_node, "-step"),
          .description = "a whole step with three fences",
          .nodes = nodes,
          .ranks_per_node = ranks_per_node,
          .contenders = {kStock, kPmix, kWireup, kWireupPmix, kOurPmix, kOtherBuild},
          .shown = {kStep},
          .launches = launches,
          .rounds = 2};
}

Row EmptyStep() {
  return {.name = "2x2-true",
          .description = "a whole step of true",
          .nodes = 2,
          .ranks_per_node = 2,
          .contenders = {kNoMpi, kStock, kPmix, kWireup, kOurPmix, kOtherBuild},
          .shown = {kStep},
          .launches = 51,
          .program = Program::kTrue};
}

Row MpiJob(int nodes, int ranks_per_node, Program program, std::vector<Contender> contenders) {
  const bool is_mpich = program == Program::kMpich5;
  return {.name = absl::StrCat(nodes, "x", ranks_per_node, is_mpich ? "-mpich" : "-openmpi"),
          .description = is_mpich ? "a whole job of MPICH 5" : "a whole job of Open MPI 5",
          .nodes = nodes,
          .ranks_per_node = ranks_per_node,
          .contenders = std::move(contenders),
          .shown = {kStep, kMpiInit},
          .launches = 7,
          .program = program};
}

// Left to choose, Open MPI 5 sleeps for a second when it closes its libfabric transport.
Row OverTcp(Row row) {
  row.name += "-tcp";
  row.description += ", told to use shared memory and TCP";
  row.variables = {"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,sm,tcp"};
  return row;
}

Row Store(int ranks_per_node) {
  const int ranks = 2 * ranks_per_node;
  return {.name = absl::StrCat("2x", ranks_per_node, "-store"),
          .description = "12,800 values, all read by every rank",
          .nodes = 2,
          .ranks_per_node = ranks_per_node,
          .contenders = {kOurClient},
          .shown = {kStore, kStoreAllowance, kAgentPeak},
          .launches = 1,
          .rounds = 1,
          .puts = 12'800 / ranks,
          .peers = ranks,
          .gets = 12'800 / ranks};
}

Row NodeMemory() {
  return {.name = "32x4-memory",
          .description = "a node's daemons, after every rank has read every rank",
          .nodes = 32,
          .ranks_per_node = 4,
          .contenders = {kStock, kPmix, kWireup, kWireupPmix, kOurPmix},
          .shown = {kNodePss, kNodeRss},
          .launches = 1,
          .rounds = 1,
          .peers = 128};
}

Goal Faster(const std::string& row, Contender ours, Contender other, double ratio,
            Metric metric = kRound) {
  return {absl::StrCat(row, ": ", other.name, " / ", ours.name),
          {row, other, metric},
          {row, ours, metric},
          kAtLeast,
          ratio};
}

Goal Near(const std::string& row, Contender ours, Contender other, double ratio, Metric metric) {
  Goal goal = Faster(row, other, ours, ratio, metric);
  goal.bound = kAtMost;
  return goal;
}

Goal NearWire(const std::string& row) {
  return {row + ": Wireup / (no limit + 1.5 wire)",
          {row, kWireup, kFirstRound},
          {row, kFreeLinks, kRoundAndWire},
          kAtMost,
          1};
}

Goal SmallPeak(const std::string& row, Contender ours) {
  return {absl::StrCat(row, ": growth / store, ", ours.name),
          {row, ours, kAgentGrowth},
          {row, ours, kStore},
          kAtMost,
          1.3};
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
          {row, kOurClient, kStore},
          {row, kOurClient, kStoreAllowance},
          kAtMost,
          1};
}

}  // namespace

std::vector<Row> Rows() {
  using enum Program;
  return {
      TwoPeers(32, 1),
      TwoPeers(32, 4),
      ExchangeStep(32, 4, 7),
      NodeMemory(),
      TwoPeers(8, 16),
      AllPeers(8, 16),
      TwoPeers(1, 64),
      AllPeers(1, 64),
      SlowLinks(8, 64, {kStock, kPmix, kWireup, kWireupPmix, kOurPmix, kFreeLinks, kOtherBuild}),
      SlowLinks(24, 64, {kStock, kPmix, kWireup, kWireupPmix, kOurPmix, kFreeLinks, kOtherBuild}),
      SlowLinks(24, 640, {kWireup, kFreeLinks}),
      SlowLinks(64, 64, {kPmix, kWireup, kFreeLinks}),
      ManyPuts(400, {kStock, kWireup, kOurClient, kOtherBuild, kFloor}),
      ManyPuts(4'000, {kStock, kPmix, kWireup, kOurClient, kOurPmix, kOtherBuild, kFloor}),
      ManyPuts(40'000, {kWireup, kOurClient, kOtherBuild}),
      ExchangeStep(4, 1, 21),
      MpiJob(4, 2, kMpich5, {kStock, kWireup, kOtherBuild}),
      MpiJob(4, 1, kMpich5, {kHydra, kPmi2run}),
      MpiJob(4, 1, kOpenMpi5, {kMpirun, kPmi2run}),
      MpiJob(1, 2, kMpich5, {kStock, kWireup, kHydra, kPmi2run}),
      MpiJob(1, 2, kOpenMpi5, {kPmix, kWireup, kMpirun, kPmi2run}),
      MpiJob(2, 2, kOpenMpi5, {kPmix, kWireup, kOurPmix}),
      OverTcp(MpiJob(2, 2, kOpenMpi5, {kPmix, kWireup, kOurPmix})),
      EmptyStep(),
      Store(1),
      Store(64)};
}

std::vector<Goal> Goals() {
  std::vector<Goal> goals = {Faster("32x1", kWireup, kStock, 15),
                             Faster("32x4", kWireup, kStock, 6),
                             Faster("8x16", kWireup, kStock, 3),
                             Near("8x16", kWireup, kFloor, 1.2, kRound),
                             Faster("32x1", kWireup, kPmix, 1),
                             Faster("32x4", kWireup, kPmix, 1),
                             Faster("8x16", kWireup, kPmix, 1),
                             Faster("8x16-all", kOurClient, kPmix, 8),
                             Faster("1x64", kPmi2run, kHydra, 2),
                             NearWire("8x1-64-links"),
                             NearWire("24x1-64-links"),
                             NearWire("24x1-640-links"),
                             NearWire("64x1-64-links"),
                             Faster("24x1-64-links", kWireup, kPmix, 5, kFirstRound),
                             SmallPeak("24x1-640-links", kWireup),
                             SmallPeak("24x1-640-links", kFreeLinks),
                             Near("4x1-4000", kWireup, kFloor, 1.3, kFirstRound),
                             Linear(4'000),
                             Linear(40'000),
                             Faster("32x4-step", kWireup, kStock, 1, kStep),
                             Faster("32x4-step", kWireup, kPmix, 1, kStep),
                             Faster("4x1-step", kWireup, kStock, 1, kStep),
                             Faster("4x2-mpich", kWireup, kStock, 1.5, kStep),
                             Faster("2x2-openmpi", kWireup, kPmix, 1.3, kStep),
                             Near("2x2-true", kWireup, kNoMpi, 1.05, kStep),
                             Faster("1x2-mpich", kPmi2run, kHydra, 1, kStep),
                             Faster("4x1-mpich", kPmi2run, kHydra, 1, kStep),
                             Faster("1x2-openmpi", kPmi2run, kMpirun, 1, kStep),
                             Faster("4x1-openmpi", kPmi2run, kMpirun, 1, kStep),
                             Near("32x4-memory", kWireupPmix, kPmix, 1, kNodePss),
                             SmallStore("2x1-store"),
                             SmallStore("2x64-store")};
  for (const Row& row : Rows()) {
    goals.push_back(Faster(row.name, kWireup, kOtherBuild, 1, row.shown.front()));
    const double ratio = row.name.ends_with("-step") ? 1.3 : 1;
    goals.push_back(Faster(row.name, kOurPmix, kPmix, ratio, row.shown.front()));
  }
  return goals;
}

}  // namespace wireup::bench
