#include "testing/bench/pmi/testbed.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/status.h"

namespace wireup::bench {
namespace {

using enum Metric;

// The NAME=VALUE words of the line that one rank printed.
using Report = std::map<std::string, std::string>;

double Number(const std::string& text) { return std::strtod(text.c_str(), nullptr); }

// Where ./dev puts the newer MPI libraries. The distribution's programs run on them.
std::string MpiPrefix(Program program) {
  if (program == Program::kMpich5) return "/var/cache/wireup/mpich5";
  return program == Program::kOpenMpi5 ? "/var/cache/wireup/openmpi5" : "";
}

std::string LaunchCommand(const Row& row, Launcher launcher) {
  const std::string prefix = MpiPrefix(row.program);
  const std::string ranks = absl::StrCat(" -n ", row.ranks());
  const std::string hydra_options = absl::StrCat(ranks, " -ppn ", row.ranks_per_node);
  const std::string srun =
      absl::StrCat("srun -N", row.nodes, ranks, " --ntasks-per-node=", row.ranks_per_node);
  switch (launcher) {
    case Launcher::kPmi2:
      return srun + " --mpi=pmi2";
    case Launcher::kPmix:
      return srun + " --mpi=pmix";
    case Launcher::kNone:
      return srun + " --mpi=none";
    case Launcher::kPmi2run:
      return "pmi2run" + hydra_options;
    case Launcher::kHydra:
      return (prefix.empty() ? "" : prefix + "/bin/") + "mpiexec.hydra" + hydra_options;
    case Launcher::kMpirun:
      // The nodes share their processors, so binding would put several ranks on the first.
      return absl::StrCat(prefix, "/bin/mpirun", ranks, " --bind-to none --map-by ",
                          row.nodes > 1 ? "node" : "slot", ":oversubscribe");
    case Launcher::kFloor:
      return absl::StrCat("floor ", row.ranks());
  }
  return "";
}

std::string ProgramCommand(const Row& row, Client client) {
  if (row.program == Program::kTrue) return "true";
  if (row.program != Program::kExchange) {
    return absl::StrCat("env LD_LIBRARY_PATH=", MpiPrefix(row.program), "/lib ",
                        row.program == Program::kMpich5 ? "mpi_hello" : "openmpi_hello");
  }
  return absl::StrCat(client == Client::kPmix ? "exchange_pmix" : "exchange_pmi2",
                      " --times=1 --memory=1 --rounds=", row.rounds, " --puts=", row.puts,
                      " --bytes=", row.bytes, " --peers=", row.peers, " --gets=", row.gets,
                      " --warm=", row.warm ? 1 : 0);
}

absl::StatusOr<std::vector<Report>> ReadReports(const Row& row, const Contender& contender,
                                                const cluster::Result& result) {
  const double gets = static_cast<double>(row.rounds) * row.peers * row.gets;
  std::vector<Report> reports;
  for (const std::string& line : result.SortedLines()) {
    Report& report = reports.emplace_back();
    for (const absl::string_view word : absl::StrSplit(line, ' ')) {
      report.insert(std::pair<std::string, std::string>(absl::StrSplit(word, '=')));
    }
    if (Number(report["size"]) != row.ranks() ||
        (report["wireup"] != "none") != contender.uses_our_agent() ||
        (report["store"] == "shared") != (contender.client == Client::kOurPmi2) ||
        (row.program == Program::kExchange && Number(report["checked"]) != gets)) {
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

void AddExchangeFigures(const Row& row, const std::vector<Report>& reports, Sample& sample) {
  const std::vector<double> rounds = RoundMilliseconds(row, reports);
  sample[kFirstRound] = rounds.front();
  if (rounds.size() > 1) sample[kRound] = Median({rounds.begin() + 1, rounds.end()});
  sample[kAgentPeak] = Largest(reports, "agent_peak_kb") / 1024;
  sample[kAgentGrowth] = Largest(reports, "agent_growth_kb") / 1024;
  sample[kStore] = Largest(reports, "agent_shared_kb") / 1024;
  sample[kStoreAllowance] = StoreAllowanceMebibytes(row);
  if (row.link_megabits == 0) return;
  sample[kWire] = 8e-3 * row.ranks() * row.puts * row.bytes / row.link_megabits;
  sample[kRoundAndWire] = rounds.front() + 1.5 * sample[kWire];
}

// The sum of a field of smaps_rollup over the processes that serve a node's ranks.
double DaemonMebibytes(const cluster::Host& node, const std::string& field) {
  double kilobytes = 0;
  for (const char* name : {"slurmstepd", "wireup-pmix"}) {
    for (const cluster::ProcessInfo& process : node.Processes(name)) {
      const std::string text = node.ReadFile(absl::StrCat("/proc/", process.pid, "/smaps_rollup"));
      const size_t start = text.find("\n" + field + ":");
      if (start != std::string::npos) kilobytes += Number(text.substr(start + field.size() + 2));
    }
  }
  return kilobytes / 1024;
}

// Keeps the step alive after its program, to look at its first node.
cluster::Result RunAndWeigh(const Row& row, const Contender& contender, cluster::Cluster& cluster,
                            cluster::RunOptions options, Sample& sample) {
  std::vector<std::string> command = absl::StrSplit(LaunchCommand(row, contender.launcher), ' ');
  command.insert(command.end(), {"sh", "-c", ProgramCommand(row, contender.client) + " && cat"});
  options.keep_input_open = true;
  cluster::Process step = cluster.login().Start(command, options);
  if (!cluster::WaitUntil([&] { return std::ranges::count(step.out(), '\n') == row.ranks(); })) {
    return step.Wait(absl::ZeroDuration());
  }
  sample[kNodePss] = DaemonMebibytes(cluster.node(0), "Pss");
  sample[kNodeRss] = DaemonMebibytes(cluster.node(0), "Rss");
  step.CloseInput();
  return step.Wait();
}

// A step's daemons outlive srun, and must not take the processor from the next launch.
absl::Status AwaitEndOfSteps(cluster::Cluster& cluster) {
  for (int node = 0; node < cluster.node_count(); ++node) {
    if (!cluster::WaitUntil([&] { return cluster.node(node).Processes("slurmstepd").empty(); })) {
      return absl::DeadlineExceededError("a step did not end");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Testbed::Site*> Testbed::SiteFor(const Row& row, const Contender& contender) {
  if (std::exchange(nodes_, row.nodes) != row.nodes) sites_.clear();
  const std::pair key(contender.plugin, contender.ignores_link_rate ? 0 : row.link_megabits);
  if (sites_.contains(key)) return &sites_.at(key);

  cluster::Options options = {
      .nodes = row.nodes,
      .cpus_per_node = 64,
      .programs = {"pmi2/run/pmi2run", "testing/bench/pmi/floor", "testing/programs/exchange_pmi2",
                   "testing/programs/exchange_pmix", "testing/programs/mpi_hello",
                   "testing/programs/openmpi_hello"},
      .libraries = {"pmi2/client/libpmi2.so.0"}};
  if (contender.plugin == Plugin::kOurs) {
    options.plugins = {"slurm_plugins/mpi_pmi2.so", "slurm_plugins/pmix/mpi_pmix.so",
                       "slurm_plugins/pmix/mpi_pmix_v4.so", "slurm_plugins/pmix/mpi_pmix_v5.so"};
  }
  if (contender.plugin == Plugin::kOtherBuild) options.plugins = {other_build_};
  Site site;
  ASSIGN_OR_RETURN(site.cluster, cluster::Cluster::Create(options));
  slurm_version_ = site.cluster->slurm_version();
  if (key.second > 0) RETURN_IF_ERROR(site.cluster->LimitLinks(key.second));
  cluster::Process& salloc = site.salloc.emplace(
      site.cluster->login().Start({"salloc", "--exclusive", absl::StrCat("-N", row.nodes), "sh",
                                   "-c", "env | grep ^SLURM_ && echo allocated >&2 && exec cat"},
                                  {.keep_input_open = true}));
  if (!salloc.WaitForOutput("allocated\n")) return absl::InternalError("salloc: " + salloc.err());
  site.variables = absl::StrSplit(salloc.out(), '\n', absl::SkipEmpty());
  return &sites_.emplace(key, std::move(site)).first->second;
}

absl::StatusOr<Sample> Testbed::Measure(const Row& row, const Contender& contender) {
  const std::string prefix = MpiPrefix(row.program);
  if (!prefix.empty() && access(prefix.c_str(), R_OK) != 0) {
    return ErrnoError("install micromamba and run ./dev test, to fetch ", prefix);
  }
  ASSIGN_OR_RETURN(Site* const site, SiteFor(row, contender));
  cluster::RunOptions options = {.timeout = absl::Seconds(30)};
  // On one node, the other launchers run without Slurm.
  if (row.nodes > 1 || contender.launcher <= Launcher::kNone) options.environment = site->variables;
  for (const std::string& variable : row.variables) options.environment.push_back(variable);
  if (contender.client == Client::kOurPmi2) {
    options.environment.push_back(absl::StrCat("LD_LIBRARY_PATH=", cluster::kLibraryDir));
  }
  const std::string command =
      LaunchCommand(row, contender.launcher) + " " + ProgramCommand(row, contender.client);
  Sample sample;
  const cluster::Result result =
      row.shown.front() == kNodePss
          ? RunAndWeigh(row, contender, *site->cluster, options, sample)
          : site->cluster->login().Run(absl::StrSplit(command, ' '), options);
  RETURN_IF_ERROR(AwaitEndOfSteps(*site->cluster));
  RETURN_IF_ERROR(result.status());
  sample[kStep] = absl::ToDoubleMilliseconds(result.elapsed);
  if (row.program == Program::kTrue) return sample;

  ASSIGN_OR_RETURN(const std::vector<Report> reports, ReadReports(row, contender, result));
  if (row.program == Program::kExchange) {
    AddExchangeFigures(row, reports, sample);
  } else {
    sample[kMpiInit] = Largest(reports, "init_ms");
  }
  return sample;
}

}  // namespace wireup::bench
