// Runs jobs while Slurm's daemons are killed and restarted, on a cluster with Slurm's own plugins
// and on one with ours, at the same time. WIREUP_SWITCH=NAME chooses the switch driver.
//
//   restarts_bench [JOBS]
//
// Slurm loses some messages when a daemon is killed, so a few sruns hang by chance on both
// clusters. The run fails if more of ours hang than chance explains, or if only ours leaves a node
// drained or a container behind.

#include <array>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <future>
#include <iostream>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/status.h"
#include "testing/cluster/cluster.h"
#include "testing/e2e/differential/sites.h"

namespace wireup::cluster {
namespace {

constexpr int kNodes = 4;
constexpr int kAtOnce = 32;
constexpr int kJobsForEachKill = 4;
// A restarted slurmctld may leave pending jobs waiting for a minute, whatever sched_interval says.
constexpr absl::Duration kTimeout = absl::Seconds(75);
// With any plugins, a slurmd that is told to stop may close its port and then wait a minute for a
// step that missed slurmctld. Every job sent to it meanwhile hangs, which would hide all else.
constexpr absl::Duration kKillAfter = absl::Seconds(2);

struct Outcome {
  int succeeded = 0;
  int failed = 0;
  // The sruns that timed out: before any task started, while tasks ran, and after all had ended.
  std::array<int, 3> timed_out = {};
  int kills = 0;
  std::map<std::string, int> last_words;  // Of the sruns that did not succeed.
  std::string remains;
};

// The last line, without the numbers that tell one job or node from another.
std::string LastWords(const Result& result) {
  const std::vector<std::string> lines = absl::StrSplit(result.err, '\n', absl::SkipEmpty());
  std::string words = lines.empty() ? "" : lines.back();
  std::erase_if(words, absl::ascii_isdigit);
  return (result.timed_out ? "timed out: " : "failed: ") + words;
}

// Both clusters get the same kills, after the same numbers of jobs.
absl::Status KillDaemons(Cluster& cluster, const std::atomic<int>& started, int jobs, int& kills) {
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (; (kills + 1) * kJobsForEachKill <= jobs; ++kills) {
    while (started < (kills + 1) * kJobsForEachKill) absl::SleepFor(absl::Milliseconds(20));
    const int victim = static_cast<int>(random() % (kNodes + 1));
    const int signal = random() % 2 == 0 ? SIGKILL : SIGTERM;
    const Host& host = victim == kNodes ? cluster.login() : cluster.node(victim);
    cluster.StopDaemon(host, signal, kKillAfter);
    RETURN_IF_ERROR(cluster.StartDaemon(host));
  }
  return absl::OkStatus();
}

std::string Remains(Cluster& cluster) {
  std::string remains = cluster.login().Shell("sinfo -h -R").out;
  for (int index = 0; index < kNodes; ++index) {
    remains +=
        cluster.node(index)
            .Shell(absl::StrCat("ls ", kSpoolDir, "/cncu /var/spool/containers | grep '^[0-9]'"),
                   {.user = kRoot})
            .out;
  }
  return remains;
}

absl::StatusOr<Outcome> Endure(Cluster& cluster, int jobs) {
  Outcome outcome;
  std::vector<Result> results(jobs);
  std::atomic<int> started = 0;
  {
    std::vector<std::jthread> users(kAtOnce);
    for (std::jthread& user : users) {
      user = std::jthread([&] {
        for (int job = 0; (job = started++) < jobs;) {
          results[job] = cluster.login().Run(
              {"srun", "-N2", "pmi_client.sh", "2",
               "echo began; init; touch /tmp/file; fence; sleep 0.3; fence; finalize; echo ended"},
              // The client would refuse Slurm's own plugin without this variable.
              {.environment = {"WIREUP_VERSION=any"}, .timeout = kTimeout});
        }
      });
    }
    RETURN_IF_ERROR(KillDaemons(cluster, started, jobs, outcome.kills));
  }
  for (const Result& result : results) {
    if (!result.ok()) ++outcome.last_words[LastWords(result)];
    if (result.timed_out) {
      ++outcome.timed_out[result.out.empty() ? 0 : result.SortedLines().size() < 4 ? 1 : 2];
    } else {
      ++(result.ok() ? outcome.succeeded : outcome.failed);
    }
  }
  cluster.login().Shell("scancel --partition=all", {.user = kRoot});
  // A slurmstepd that missed slurmctld reports again after a minute, and keeps its container.
  if (!WaitUntil([&] { return Remains(cluster).empty(); }, kTimeout))
    outcome.remains = Remains(cluster);
  return outcome;
}

absl::Status Run(int jobs) {
  const Options options = {
      .nodes = kNodes, .cpus_per_node = 64, .programs = {"testing/e2e/pmi/pmi_client.sh"}};
  ASSIGN_OR_RETURN(const auto stock_cluster, Cluster::Create(StockSite(options)));
  ASSIGN_OR_RETURN(const auto our_cluster, Cluster::Create(OurSite(options)));
  RETURN_IF_ERROR(our_cluster->login().Shell("srun printenv WIREUP_VERSION").status());
  auto on_stock = std::async(std::launch::async, [&] { return Endure(*stock_cluster, jobs); });
  ASSIGN_OR_RETURN(const Outcome ours, Endure(*our_cluster, jobs));
  ASSIGN_OR_RETURN(const Outcome stock, on_stock.get());
  for (const Outcome* outcome : {&stock, &ours}) {
    std::cout << absl::StrFormat(
        "%s: %d kills; %d jobs succeeded and %d failed; %d timed out before "
        "their tasks, %d during them and %d after them\n",
        outcome == &ours ? "ours" : "stock", outcome->kills, outcome->succeeded, outcome->failed,
        outcome->timed_out[0], outcome->timed_out[1], outcome->timed_out[2]);
    for (const auto& [words, count] : outcome->last_words) {
      std::cout << absl::StrFormat("%6d %s\n", count, words);
    }
    if (!outcome->remains.empty())
      std::cout << "Drained nodes, and containers that are left:\n" << outcome->remains;
  }
  bool worse = !ours.remains.empty() && stock.remains.empty();
  for (size_t stage = 0; stage < ours.timed_out.size(); ++stage) {
    const int our = ours.timed_out[stage];
    const int their = stock.timed_out[stage];
    // Two standard deviations of the difference between two such counts.
    worse |= our - their > 2 * std::sqrt(our + their);
  }
  return worse ? absl::InternalError("ours did worse") : absl::OkStatus();
}

}  // namespace
}  // namespace wireup::cluster

int main(int argc, char** argv) {
  const absl::Status status =
      wireup::cluster::Run(argc > 1 ? std::max(std::atoi(argv[1]), 1) : 400);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
