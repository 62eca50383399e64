#include "testing/bench/pmi/testbed.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/status.h"

namespace wireup::bench {
namespace {

using enum Contender;
using enum Metric;

// The NAME=VALUE words of the line that one rank printed.
using Report = std::map<std::string, std::string>;

double Number(const std::string& text) { return std::strtod(text.c_str(), nullptr); }

std::string Launcher(const Row& row, Contender contender, const std::string& job) {
  if (contender == kFloor) return absl::StrCat("floor ", row.ranks());
  if (contender == kHydra) return absl::StrCat("mpiexec.hydra -n ", row.ranks());
  if (contender == kPmi2run || contender == kPmi2runOurClient) {
    return absl::StrCat("pmi2run -n ", row.ranks());
  }
  return absl::StrCat("srun --jobid=", job, " --mpi=", contender == kPmix ? "pmix" : "pmi2", " -N",
                      row.nodes, " -n", row.ranks(), " --ntasks-per-node=", row.ranks_per_node);
}

std::string Program(const Row& row, Contender contender) {
  if (row.real_mpi) return "mpi_hello";
  return absl::StrCat(contender == kPmix ? "exchange_pmix" : "exchange_pmi2",
                      " --times=1 --memory=1 --rounds=", row.rounds, " --puts=", row.puts,
                      " --bytes=", row.bytes, " --peers=", row.peers, " --gets=", row.gets,
                      " --warm=", row.warm ? 1 : 0);
}

absl::StatusOr<std::vector<Report>> ReadReports(const Row& row, Contender contender,
                                                const cluster::Result& result) {
  RETURN_IF_ERROR(result.status());
  const double gets = static_cast<double>(row.rounds) * row.peers * row.gets;
  std::vector<Report> reports;
  for (const std::string& line : result.SortedLines()) {
    Report& report = reports.emplace_back();
    for (const absl::string_view word : absl::StrSplit(line, ' ')) {
      report.insert(std::pair<std::string, std::string>(absl::StrSplit(word, '=')));
    }
    if (Number(report["size"]) != row.ranks() ||
        (report["wireup"] != "none") != UsesOurAgent(contender) ||
        (report["store"] == "shared") != UsesOurClient(contender) ||
        (!row.real_mpi && Number(report["checked"]) != gets)) {
      return absl::InternalError("a rank did not do what was to be measured: " + line);
    }
  }
  if (std::ssize(reports) == row.ranks()) return reports;
  return absl::InternalError(absl::StrCat("only ", reports.size(), " ranks reported"));
}

double Largest(const std::vector<Report>& reports, const std::string& field) {
  double largest = 0;
  for (const Report& report : reports) largest = std::max(largest, Number(report.at(field)));
  return largest;
}

// All hosts have the same monotonic clock.
std::vector<double> RoundMilliseconds(const Row& row, const std::vector<Report>& reports) {
  std::vector<double> ends(row.rounds + 1);  // That of init comes first.
  for (const Report& report : reports) {
    const std::vector<std::string> times = absl::StrSplit(report.at("times_us"), ',');
    for (size_t i = 0; i < ends.size(); ++i) {
      ends[i] = std::max(ends[i], Number(times[0]) + (i > 0 ? Number(times.at(i)) : 0));
    }
  }
  std::vector<double> rounds(row.rounds);
  for (size_t i = 0; i < rounds.size(); ++i) rounds[i] = (ends[i + 1] - ends[i]) / 1000;
  return rounds;
}

double StoreAllowanceMebibytes(const Row& row) {
  constexpr int kShortestKey = sizeof("k0-0-0") - 1;
  const double keys = static_cast<double>(row.rounds) * row.ranks() * row.puts;
  return keys * (1.5 * (kShortestKey + row.bytes) + 32) / (1 << 20);
}

}  // namespace

absl::StatusOr<Testbed> Testbed::Create(int nodes) {
  Testbed testbed;
  ASSIGN_OR_RETURN(testbed.stock_, CreateSite(nodes, /*with_plugin=*/false));
  ASSIGN_OR_RETURN(testbed.ours_, CreateSite(nodes, /*with_plugin=*/true));
  return testbed;
}

absl::StatusOr<Testbed::Site> Testbed::CreateSite(int nodes, bool with_plugin) {
  cluster::Options options = {
      .nodes = nodes,
      .cpus_per_node = 64,
      .programs = {"pmi2/run/pmi2run", "testing/bench/pmi/floor", "testing/programs/exchange_pmi2",
                   "testing/programs/exchange_pmix", "testing/programs/mpi_hello"},
      .libraries = {"pmi2/client/libpmi2.so.0"}};
  if (with_plugin) options.plugins = {"slurm_plugins/mpi_pmi2.so"};
  Site site;
  ASSIGN_OR_RETURN(site.cluster, cluster::Cluster::Create(options));
  const cluster::Result allocation = site.cluster->login().Shell(
      absl::StrCat("salloc --no-shell --exclusive -N", nodes, " && squeue -h -o %i"));
  RETURN_IF_ERROR(allocation.status());
  site.job = std::string(absl::StripAsciiWhitespace(allocation.out));
  return site;
}

absl::StatusOr<Sample> Testbed::Measure(const Row& row, Contender contender) {
  Site& site = UsesOurAgent(contender) ? ours_ : stock_;
  cluster::RunOptions options = {.timeout = absl::Seconds(30)};
  if (UsesOurClient(contender)) {
    options.environment = {absl::StrCat("LD_LIBRARY_PATH=", cluster::kLibraryDir)};
  }
  const std::string command = Launcher(row, contender, site.job) + " " + Program(row, contender);
  const cluster::Result result = site.cluster->login().Run(absl::StrSplit(command, ' '), options);
  // A step's daemons outlive srun, and must not take the processor from the next launch.
  const auto steps_are_gone = [&] {
    for (int node = 0; node < row.nodes; ++node) {
      if (!site.cluster->node(node).Processes("slurmstepd").empty()) return false;
    }
    return true;
  };
  if (!cluster::WaitUntil(steps_are_gone)) return absl::DeadlineExceededError("a step did not end");
  ASSIGN_OR_RETURN(const std::vector<Report> reports, ReadReports(row, contender, result));

  if (row.real_mpi) return Sample{{kMpiInit, Largest(reports, "init_ms")}};
  const std::vector<double> rounds = RoundMilliseconds(row, reports);
  Sample sample = {{kFirstRound, rounds.front()},
                   {kStep, absl::ToDoubleMilliseconds(result.elapsed)},
                   {kAgentPeak, Largest(reports, "agent_peak_kb") / 1024},
                   {kStore, Largest(reports, "agent_shared_kb") / 1024},
                   {kStoreAllowance, StoreAllowanceMebibytes(row)}};
  if (rounds.size() > 1) sample[kRound] = Median({rounds.begin() + 1, rounds.end()});
  return sample;
}

}  // namespace wireup::bench
