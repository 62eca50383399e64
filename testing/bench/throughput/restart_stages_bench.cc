// Compares sruns one by one across the restart of a daemon, on clusters with Slurm's own plugins
// and with ours. WIREUP_SWITCH=NAME chooses the switch driver.
//
// Jobs wait at each stage of their life while a daemon is stopped, so that both clusters meet the
// same event. The run fails if an srun does worse than its twin with Slurm's plugins.

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <future>
#include <iostream>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/status.h"
#include "testing/cluster/cluster.h"
#include "testing/e2e/differential/sites.h"

namespace wireup::cluster {
namespace {

constexpr int kJobsAtEachStage = 5;
// A restarted slurmctld may leave pending jobs waiting for a minute.
constexpr absl::Duration kTimeout = absl::Seconds(75);
// slurmctld saves its state within five seconds.
constexpr absl::Duration kSettleTime = absl::Seconds(6);
constexpr absl::Duration kDownTime = absl::Seconds(2);

// Notes the job's arrival, and waits while the benchmark holds the lock.
constexpr char kPause[] = R"(#!/bin/sh
echo "$SLURM_JOB_ID" >>/mnt/shared/arrived
exec /usr/bin/flock --shared /mnt/shared/lock /bin/true
)";
constexpr char kProlog[] = R"(#!/bin/sh
[ "$SLURM_JOB_USER" != user2 ] || exec /mnt/bin/pause
)";

struct Stage {
  const char* name;
  const char* option = "--quiet";
  const char* script = "init; fence; finalize";
  User user = kUser;
};

constexpr Stage kStages[] = {
    {"in the queue", "--hold"},
    {.name = "in Prolog", .user = kOtherUser},
    {"before the launch", "--prolog=/mnt/bin/pause"},
    {"in a task's prolog", "--task-prolog=/mnt/bin/pause"},
    {.name = "before init", .script = "pause; init; fence; finalize"},
    {.name = "in a fence", .script = "init; ((rank == 0)) || pause; fence; finalize"},
    {.name = "after finalize", .script = "init; fence; finalize; pause"},
};

struct Event {
  int node;  // -1 for slurmctld.
  int signal;
  bool jobs_go_on_meanwhile;
};

// From best to worst.
enum class End : uint8_t { kSucceeded, kFailed, kTimedOut };

struct Outcome {
  End end;
  std::string errors;
};

const char* Name(End end) {
  return end == End::kSucceeded ? "succeeded" : end == End::kFailed ? "failed" : "timed out";
}

std::string Name(const Event& event) {
  return absl::StrCat(event.signal == SIGKILL ? "KILL to " : "TERM to ",
                      event.node < 0 ? "slurmctld" : absl::StrCat("slurmd ", event.node + 1),
                      event.jobs_go_on_meanwhile ? ", jobs go on meanwhile" : "");
}

// Those in the queue run nothing, and so leave no note.
bool AllHaveArrived(const Host& login) {
  const std::set<std::string> jobs =
      absl::StrSplit(login.ReadFile("/mnt/shared/arrived"), '\n', absl::SkipEmpty());
  return jobs.size() == (std::size(kStages) - 1) * kJobsAtEachStage;
}

std::vector<Process> StartJobs(const Host& login) {
  std::vector<Process> sruns;
  for (const Stage& stage : kStages) {
    for (int copy = 0; copy < kJobsAtEachStage; ++copy) {
      // The client would refuse Slurm's own plugin without this variable.
      sruns.push_back(login.Start({"srun", "-N2", stage.option, "pmi_client.sh", "2", stage.script},
                                  {.user = stage.user, .environment = {"WIREUP_VERSION=any"}}));
    }
  }
  return sruns;
}

// The outcomes are in the order of StartJobs.
absl::StatusOr<std::vector<Outcome>> RunEvent(const Event& event, bool ours) {
  const Options options = {.cpus_per_node = 64,
                           .programs = {"testing/e2e/pmi/pmi_client.sh"},
                           .slurm_conf = {"Prolog=/mnt/bin/prolog"},
                           .start_slurm = false};
  ASSIGN_OR_RETURN(const auto cluster,
                   Cluster::Create(ours ? OurSite(options) : StockSite(options)));
  const Host& login = cluster->login();
  RETURN_IF_ERROR(login.WriteFile("/mnt/bin/pause", kPause, 0755));
  RETURN_IF_ERROR(login.WriteFile("/mnt/bin/prolog", kProlog, 0755));
  RETURN_IF_ERROR(cluster->StartSlurm());
  if (ours) RETURN_IF_ERROR(CheckOursServe(*cluster));

  Process lock = login.Start(
      {"sh", "-c", "umask 0; cd /mnt/shared; : >arrived; flock lock sh -c 'echo locked; cat'"},
      {.user = kRoot, .keep_input_open = true});
  if (!lock.WaitForOutput("locked")) return absl::InternalError(lock.err());
  std::vector<Process> sruns = StartJobs(login);
  if (!WaitUntil([&] { return AllHaveArrived(login); })) {
    return absl::DeadlineExceededError("the jobs do not start:\n" + cluster->LogTails());
  }
  absl::SleepFor(kSettleTime);

  const Host& host = event.node < 0 ? login : cluster->node(event.node);
  cluster->StopDaemon(host, event.signal, kDownTime);
  if (event.jobs_go_on_meanwhile) lock.CloseInput();
  absl::SleepFor(kDownTime);
  RETURN_IF_ERROR(cluster->StartDaemon(host));
  lock.CloseInput();
  login.Shell("squeue -h -t PD -o %i | xargs scontrol release", {.user = kRoot});

  const absl::Time deadline = absl::Now() + kTimeout;
  std::vector<Outcome> outcomes;
  for (Process& srun : sruns) {
    const Result result = srun.Wait(std::max(deadline - absl::Now(), absl::ZeroDuration()));
    const End end = result.ok() ? End::kSucceeded : End::kFailed;
    outcomes.push_back({result.timed_out ? End::kTimedOut : end, result.err});
  }
  return outcomes;
}

// How many pairs of sruns ended in each way: with Slurm's plugins, and with ours.
using Tally = std::map<std::pair<End, End>, int>;

absl::Status Compare(const Event& event, Tally& tally) {
  auto on_stock = std::async(std::launch::async, RunEvent, event, /*ours=*/false);
  ASSIGN_OR_RETURN(const std::vector<Outcome> ours, RunEvent(event, /*ours=*/true));
  ASSIGN_OR_RETURN(const std::vector<Outcome> stock, on_stock.get());
  std::cout << Name(event) << '\n';
  for (size_t job = 0; job < ours.size(); ++job) {
    ++tally[{stock[job].end, ours[job].end}];
    if (stock[job].end == End::kSucceeded && ours[job].end == End::kSucceeded) continue;
    std::cout << absl::StrFormat("  %-20s stock %-10s ours %s\n",
                                 kStages[job / kJobsAtEachStage].name, Name(stock[job].end),
                                 Name(ours[job].end));
    if (ours[job].end > stock[job].end) std::cout << ours[job].errors;
  }
  std::cout << std::flush;
  return absl::OkStatus();
}

absl::Status Run() {
  Tally tally;
  for (const int node : {-1, 0, 1}) {
    for (const int signal : {SIGTERM, SIGKILL}) {
      for (const bool meanwhile : {false, true}) {
        RETURN_IF_ERROR(Compare({node, signal, meanwhile}, tally));
      }
    }
  }
  bool worse = false;
  for (const auto& [ends, count] : tally) {
    std::cout << absl::StrFormat("%4d jobs: stock %-10s ours %s\n", count, Name(ends.first),
                                 Name(ends.second));
    worse |= ends.second > ends.first;
  }
  return worse ? absl::InternalError("ours did worse") : absl::OkStatus();
}

}  // namespace
}  // namespace wireup::cluster

int main() {
  const absl::Status status = wireup::cluster::Run();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
