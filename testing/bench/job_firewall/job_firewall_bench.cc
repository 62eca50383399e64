// What switch/job_firewall costs a job, beside the same job on a cluster with no switch plugin.
//
// Two clusters run side by side, and take turns. Client and server share one CPU, so that a figure
// is the work for each packet, with no wake-up from idle to hide it. The argument is the number of
// turns.

#include <algorithm>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/status.h"
#include "testing/cluster/cluster.h"
#include "testing/e2e/job_firewall/shell.h"

namespace wireup::cluster {
namespace {

constexpr int kManyJobs = 200;

struct Testbed {
  std::unique_ptr<Cluster> cluster;
  std::optional<JobShell> script;  // On the first node. The server is on the second.
};

struct Case {
  const char* name;
  std::string command;  // Prints one number.
};

absl::Status Start(bool guarded, Testbed& testbed) {
  Options options = {.cpus_per_node = kManyJobs + 8,
                     .programs = {"testing/e2e/job_firewall/reach"}};
  options.nodes = 3;
  if (guarded) {
    options.plugins = {"slurm_plugins/switch_job_firewall.so"};
    options.slurm_conf = {"SwitchType=switch/job_firewall"};
  }
  ASSIGN_OR_RETURN(testbed.cluster, Cluster::Create(options));
  JobShell& script = testbed.script.emplace(testbed.cluster->login(), "sbatch -N3 --wrap");
  script.Run(
      R"(srun --overlap -N1 -w nid00002 taskset -c 0 \
      sh -c 'reach accept :: 5001; reach serve :: 5000; sleep 9999' &
    until reach try nid00002 5000 | grep -q reached; do sleep 0.1; done
    time_step() {
      local start=${EPOCHREALTIME/./}
      srun --overlap "$@" true && echo $((${EPOCHREALTIME/./} - start))e-3
    }
    busy_ticks() { awk '/^cpu / { print $2 + $3 + $4 + $7 + $8 }' /proc/stat; }
    processor_time() {
      local start=$(busy_ticks)
      for _ in {1..40}; do "$@" >/dev/null || return; done
      echo $((($(busy_ticks) - start) * 250))e-3
    }
    time_job() (unset "${!SLURM_J@}" "${!SLURM_N@}" "${!SLURM_T@}"; time_step --quiet "$@"))");
  const std::string stranger =
      testbed.cluster->login().Shell("reach try nid00002 5000", {.user = kOtherUser}).out;
  if (absl::StrContains(stranger, "refused") == guarded) return absl::OkStatus();
  return absl::InternalError("a stranger got " + stranger);
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

absl::Status Compare(const Case& test, int turns, Testbed& stock, Testbed& guarded) {
  std::vector<double> values[2];
  std::vector<double> ratios;
  std::vector<double> differences;
  for (int turn = 0; turn < turns; ++turn) {
    for (const int side : {turn % 2, 1 - turn % 2}) {
      const std::string output = (side == 0 ? stock : guarded).script->Run(test.command);
      if (!absl::SimpleAtod(output, &values[side].emplace_back()))
        return absl::UnknownError(output);
    }
    ratios.push_back(values[1].back() / values[0].back());
    differences.push_back(values[1].back() - values[0].back());
  }
  std::printf("%-44s %10.2f %10.2f %8.3f %+11.2f\n", test.name, Median(values[0]),
              Median(values[1]), Median(ratios), Median(differences));
  std::fflush(stdout);
  return absl::OkStatus();
}

absl::Status AddJobs(Testbed& testbed) {
  const Host& login = testbed.cluster->login();
  RETURN_IF_ERROR(login
                      .Shell(absl::StrCat("sbatch -o /dev/null -w nid00002 --array=2-", kManyJobs,
                                          " --wrap 'exec sleep 8888'"))
                      .status());
  const auto all_run = [&] {
    return std::ssize(testbed.cluster->node(1).Processes("sleep 8888")) == kManyJobs - 1;
  };
  return WaitUntil(all_run, absl::Minutes(3))
             ? absl::OkStatus()
             : absl::DeadlineExceededError("the jobs did not start");
}

absl::Status Run(int turns) {
  Testbed stock;
  Testbed guarded;
  RETURN_IF_ERROR(Start(/*guarded=*/false, stock));
  RETURN_IF_ERROR(Start(/*guarded=*/true, guarded));
  const std::string reach = "taskset -c 0 reach ";
  const std::vector<Case> packets = {
      {"TCP throughput, Mbit/s", reach + "stream nid00002 5000 100"},
      {"TCP round trip, us", reach + "tcp nid00002 5000 3000"},
      {"UDP round trip, us", reach + "udp nid00002 5000 10000"},
      {"A new connection, us", reach + "connects nid00002 5001 500"}};

  std::printf("Medians of %d turns%26s %10s %10s %8s %11s\n", turns, "", "no plugin", "firewall",
              "ratio", "difference");
  for (const Case& test : packets) RETURN_IF_ERROR(Compare(test, turns, stock, guarded));
  RETURN_IF_ERROR(Compare({"A step on 2 nodes, ms", "sleep 0.05; time_step -N2 -w nid0000[1-2]"},
                          turns, stock, guarded));
  RETURN_IF_ERROR(
      Compare({"A job of one step on 1 node, ms", "time_job -w nid00002"}, turns, stock, guarded));
  RETURN_IF_ERROR(Compare(
      {"Processor time for a step on 2 nodes, ms", "processor_time time_step -N2 -w nid0000[1-2]"},
      std::min(turns, 9), stock, guarded));
  RETURN_IF_ERROR(
      Compare({"Processor time for a job on 1 node, ms", "processor_time time_job -w nid00002"},
              std::min(turns, 9), stock, guarded));

  std::printf("With a process spinning on every CPU:\n");
  stock.script->Run("for _ in $(seq $(nproc)); do (while :; do :; done) & spinners+=($!); done");
  for (const Case& test : packets)
    RETURN_IF_ERROR(Compare(test, std::min(turns, 15), stock, guarded));
  stock.script->Run("kill ${spinners[*]}");

  RETURN_IF_ERROR(AddJobs(stock));
  RETURN_IF_ERROR(AddJobs(guarded));
  std::printf("With %d jobs on the server's node:\n", kManyJobs);
  for (const Case& test : packets) RETURN_IF_ERROR(Compare(test, turns, stock, guarded));
  RETURN_IF_ERROR(
      Compare({"A job of one step on 1 node, ms", "time_job -w nid00002"}, turns, stock, guarded));
  const Result memory = guarded.cluster->node(1).Shell("ps -o rss= -C wireup-guard");
  std::printf("The service's resident memory, KiB: %s", memory.out.c_str());
  return memory.status();
}

}  // namespace
}  // namespace wireup::cluster

int main(int argc, char** argv) {
  int turns = 41;
  absl::Status status = absl::InvalidArgumentError("the argument is a number of turns");
  if (argc < 2 || (absl::SimpleAtoi(argv[1], &turns) && turns > 0)) {
    status = wireup::cluster::Run(turns);
  }
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
