// Usage: scaling_bench [PLOT.svg]
// Simulates the start and first fence of ever larger jobs, and prints what each party had to do.

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "common/file.h"
#include "common/status.h"
#include "pmi2/sim/exchange_program.h"
#include "testing/bench/scaling/plot.h"

namespace wireup::bench {
namespace {

using pmi::sim::Load;

constexpr int kRanksPerNode = 128;
constexpr size_t kValueBytes = 256;
constexpr double kMiB = 1 << 20;

struct Measures {
  Load agent;  // The highest of any, for each figure.
  Load leader;
  size_t store_bytes = 0;
};

// Nodes join in order, so these are the first of each level: one whole path down the tree.
bool HoldsItsStore(int node) {
  int first_of_level = 0;
  while (first_of_level < node) first_of_level = first_of_level * pmi::JobPolicy().tree_width + 1;
  return node == first_of_level;
}

absl::StatusOr<Measures> Simulate(int nodes) {
  pmi::sim::ExchangeProgram program({.job = pmi::sim::BlockJob(nodes, kRanksPerNode),
                                     .store_bytes = size_t{1} << 30,
                                     .is_modelled = std::not_fn(HoldsItsStore)},
                                    /*rounds=*/1, kValueBytes);
  pmi::sim::Simulation& job = program.simulation();
  job.StartAllNodes();
  job.fabric().Run(std::chrono::minutes(1));
  if (job.failure()) return absl::InternalError(job.failure()->message);
  if (!program.faults().empty()) return absl::InternalError(program.faults().front());
  if (program.values_checked() < kRanksPerNode) return absl::InternalError("no value was read");
  Measures most = {.leader = job.leader_load(), .store_bytes = job.store(0).footprint()};
  for (int node = 0; node < nodes; ++node) {
    if (!job.HasLeft(node)) return absl::InternalError("the job did not finish");
    const Load& load = job.node_load(node);
    most.agent = {
        std::max(most.agent.messages, load.messages), std::max(most.agent.bytes, load.bytes),
        std::max(most.agent.most_links, load.most_links), std::max(most.agent.work, load.work)};
  }
  return most;
}

absl::Status Run(const char* plot_path) {
  const std::vector<double> sizes = {10, 100, 1000, 10000};
  std::vector<Panel> panels;
  for (const char* title : {"Messages", "MiB moved", "Work, ms", "Connections"}) {
    panels.push_back({title, {{"busiest agent"}, {"srun"}}});
  }
  panels.push_back({"Store, MiB", {{"each node"}}});

  absl::PrintF("SIMULATED: %d ranks a node, one value of %d bytes each. Busiest agent / srun.\n",
               kRanksPerNode, kValueBytes);
  absl::PrintF("%6s", "Nodes");
  for (const Panel& panel : panels) absl::PrintF("%20s", panel.title);
  for (const double nodes : sizes) {
    ASSIGN_OR_RETURN(const Measures measures, Simulate(static_cast<int>(nodes)));
    for (const int party : {0, 1}) {
      const Load& load = party == 0 ? measures.agent : measures.leader;
      panels[0].series[party].values.push_back(static_cast<double>(load.messages));
      panels[1].series[party].values.push_back(static_cast<double>(load.bytes) / kMiB);
      panels[2].series[party].values.push_back(static_cast<double>(load.work.count()) / 1e6);
      panels[3].series[party].values.push_back(static_cast<double>(load.most_links));
    }
    panels[4].series[0].values.push_back(static_cast<double>(measures.store_bytes) / kMiB);
    absl::PrintF("\n%6g", nodes);
    for (const Panel& panel : panels) {
      std::string cell;
      for (const Series& series : panel.series) {
        const double value = series.values.back();
        absl::StrAppend(
            &cell, cell.empty() ? "" : " / ",
            value < 100 ? absl::StrFormat("%.2g", value) : absl::StrFormat("%.0f", value));
      }
      absl::PrintF("%20s", cell);
    }
  }
  absl::PrintF("\n");
  if (plot_path == nullptr) return absl::OkStatus();
  return ReplaceFile(
      plot_path,
      Plot("Simulated start and first fence, by the number of nodes (128 ranks each)", sizes,
           panels),
      0644);
}

}  // namespace
}  // namespace wireup::bench

int main(int argc, char** argv) {
  const absl::Status status = wireup::bench::Run(argc > 1 ? argv[1] : nullptr);
  if (!status.ok()) absl::FPrintF(stderr, "\n%s\n", status.message());
  return status.ok() ? 0 : 1;
}
