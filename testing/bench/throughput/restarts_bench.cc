// Runs jobs while Slurm's daemons are killed and restarted at arbitrary moments, on a cluster with
// Slurm's own plugins and on one with ours. WIREUP_SWITCH=NAME chooses the switch driver.
//
//   restarts_bench [JOBS [control]]
//
// Both clusters follow one timetable, so each srun has a twin that meets the same kills. An srun
// hangs before its launch if a killed daemon held its job or a message about it. A few milliseconds
// decide that for a whole batch of jobs, so one run cannot judge those counts: see `control`, with
// which both clusters have Slurm's plugins. The run fails if one of ours alone hangs after its
// launch, or if ours leaves anything behind.

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <future>
#include <iostream>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/status.h"
#include "testing/cluster/cluster.h"
#include "testing/e2e/differential/sites.h"

namespace wireup::cluster {
namespace {

constexpr int kNodes = 4;
constexpr int kJobsForEachKill = 4;
// Two cores keep up with this. If they fell behind, the twins would meet a kill at different
// stages.
constexpr absl::Duration kBetweenJobs = absl::Milliseconds(500);
// A restarted slurmctld may leave pending jobs waiting for a minute, whatever sched_interval says.
constexpr absl::Duration kTimeout = absl::Seconds(75);
// With any plugins, a slurmd that is told to stop may close its port and then wait a minute for a
// step that missed slurmctld. Every job sent to it meanwhile hangs, which would hide all else.
constexpr absl::Duration kKillAfter = absl::Seconds(2);

enum class End : uint8_t { kSucceeded, kFailed, kHungBeforeLaunch, kHungLater };

// Slurm's plugins, then ours.
using Clusters = std::array<std::unique_ptr<Cluster>, 2>;

End EndOf(const Result& srun) {
  if (!srun.timed_out) return srun.ok() ? End::kSucceeded : End::kFailed;
  return absl::StrContains(srun.err, "srun: launching ") ? End::kHungLater : End::kHungBeforeLaunch;
}

const char* Name(End end) {
  constexpr const char* kNames[] = {"succeeded", "failed", "hung before launch", "hung later"};
  return kNames[static_cast<int>(end)];
}

Result RunJob(const Host& login) {
  return login.Run({"srun", "--verbose", "-N2", "pmi_client.sh", "2",
                    "init; touch /tmp/file; fence; sleep 0.3; fence; finalize"},
                   // The client would refuse Slurm's own plugin without this variable.
                   {.environment = {"WIREUP_VERSION=any"}, .timeout = kTimeout});
}

// Calls `action` with each cluster at once. Slurm's result is the first.
template <typename Action>
auto OnBoth(const Clusters& clusters, const Action& action) {
  auto on_stock = std::async(std::launch::async, action, std::ref(*clusters[0]));
  auto on_ours = std::async(std::launch::async, action, std::ref(*clusters[1]));
  return std::array{on_stock.get(), on_ours.get()};
}

// A daemon is down for equally long on both clusters, however long each takes to stop.
absl::Status KillDaemons(const Clusters& clusters, absl::Time start, int kills) {
  std::minstd_rand random(absl::ToUnixMicros(start));
  for (int kill = 0; kill < kills; ++kill) {
    const double place = kill + std::uniform_real_distribution()(random);
    const int victim = static_cast<int>(random() % (kNodes + 1));
    const int signal = random() % 2 == 0 ? SIGKILL : SIGTERM;
    const auto host = [victim](Cluster& cluster) -> const Host& {
      return victim == kNodes ? cluster.login() : cluster.node(victim);
    };
    absl::SleepFor(start + place * kJobsForEachKill * kBetweenJobs - absl::Now());
    OnBoth(clusters, [&](Cluster& cluster) {
      cluster.StopDaemon(host(cluster), signal, kKillAfter);
      return true;
    });
    const auto restart = [&](Cluster& cluster) { return cluster.StartDaemon(host(cluster)); };
    for (const absl::Status& status : OnBoth(clusters, restart)) RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

std::vector<Result> RunJobs(const Host& login, absl::Time start, int jobs) {
  std::vector<std::future<Result>> sruns;
  for (int job = 0; job < jobs; ++job) {
    absl::SleepFor(start + job * kBetweenJobs - absl::Now());
    sruns.push_back(std::async(std::launch::async, RunJob, std::cref(login)));
  }
  std::vector<Result> results(jobs);
  std::ranges::transform(sruns, results.begin(), &std::future<Result>::get);
  return results;
}

// Drained nodes, and the containers of either plugin.
std::string Remains(Cluster& cluster) {
  const std::string list =
      absl::StrCat("ls -d ", kSpoolDir, "/cncu/[0-9]* /var/spool/containers/{,*/}[0-9]*");
  std::string remains = cluster.login().Shell("sinfo -h -R").out;
  for (int index = 0; index < kNodes; ++index) {
    remains += cluster.node(index).Shell(list, {.user = kRoot}).out;
  }
  return remains;
}

std::string RemainsAfterCancelling(Cluster& cluster) {
  // A killed slurmctld forgets its newest jobs, whose extern steps live on with their containers.
  // It ends those when the nodes next report their steps, as they do on a reconfigure.
  cluster.login().Shell("scancel --partition=all; scontrol reconfigure", {.user = kRoot});
  // A slurmstepd may wait a minute for another, and keeps its container meanwhile.
  if (WaitUntil([&] { return Remains(cluster).empty(); }, kTimeout)) return "";
  std::string remains = Remains(cluster) + cluster.login().Shell("squeue -h").out;
  for (int index = 0; index < kNodes; ++index) {
    remains += cluster.node(index).Shell("pgrep -a slurmstepd").out;
  }
  return remains;
}

absl::Status Compare(const std::vector<Result>& stock, const std::vector<Result>& ours) {
  std::map<std::pair<End, End>, int> pairs;
  bool ours_hung_later = false;
  for (size_t job = 0; job < ours.size(); ++job) {
    const Result& their = stock[job];
    const Result& our = ours[job];
    ++pairs[{EndOf(their), EndOf(our)}];
    if (EndOf(our) == End::kHungLater && !their.timed_out) {
      ours_hung_later = true;
      std::cout << "Only ours hung:\n" << our.err;
    }
  }
  for (const auto& [ends, count] : pairs) {
    std::cout << absl::StrFormat("%4d jobs: stock %-18s  ours %s\n", count, Name(ends.first),
                                 Name(ends.second));
  }
  if (ours_hung_later) return absl::InternalError("ours hung after a launch, and stock did not");
  return absl::OkStatus();
}

absl::Status Run(int jobs, bool control) {
  const Options options = {
      .nodes = kNodes, .cpus_per_node = 64, .programs = {"testing/e2e/pmi/pmi_client.sh"}};
  Clusters clusters;
  ASSIGN_OR_RETURN(clusters[0], Cluster::Create(StockSite(options)));
  ASSIGN_OR_RETURN(clusters[1], Cluster::Create(control ? StockSite(options) : OurSite(options)));
  // Both run its job, so that twins have the same id.
  const auto proofs = OnBoth(clusters, CheckOursServe);
  if (!control) RETURN_IF_ERROR(proofs[1]);

  const absl::Time start = absl::Now();
  auto kills = std::async(std::launch::async, KillDaemons, std::cref(clusters), start,
                          jobs / kJobsForEachKill);
  const auto [stock, ours] =
      OnBoth(clusters, [&](Cluster& cluster) { return RunJobs(cluster.login(), start, jobs); });
  RETURN_IF_ERROR(kills.get());
  absl::Status status = Compare(stock, ours);

  const auto [stock_left, ours_left] = OnBoth(clusters, RemainsAfterCancelling);
  if (!stock_left.empty()) std::cout << "Stock left:\n" << stock_left;
  return ours_left.empty() ? status : absl::InternalError("ours left:\n" + ours_left);
}

}  // namespace
}  // namespace wireup::cluster

int main(int argc, char** argv) {
  const int jobs = argc > 1 ? std::max(std::atoi(argv[1]), 1) : 400;
  const absl::Status status =
      wireup::cluster::Run(jobs, argc > 2 && absl::string_view(argv[2]) == "control");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
