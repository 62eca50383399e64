// Jobs and steps a second with all our plugins on, beside Slurm's own mpi/pmi2 and
// job_container/tmpfs. WIREUP_SWITCH=NAME chooses the switch driver.
//
//   throughput_bench [ROUNDS]
//
// Two clusters take turns at a burst of work that keeps this machine's processors busy. A burst
// lasts until its last slurmstepd has gone. Each figure is the median of the rounds. The
// processor time is that of all the cluster's processes, and suffers less from a busy machine.

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/clock.h"
#include "common/status.h"
#include "common/unique_fd.h"
#include "testing/cluster/cluster.h"
#include "testing/e2e/differential/sites.h"

namespace wireup::cluster {
namespace {

constexpr int kBurst = 24;
constexpr int kAtOnce = 8;

struct Work {
  const char* name;
  const char* command;
  bool in_allocation = false;
};

constexpr Work kWork[] = {{"batch jobs", "sbatch -Q -o /dev/null --wrap true"},
                          {"srun jobs on two nodes", "srun -Q -N2 true"},
                          {"steps on two nodes", "srun -Q -N2 -n2 --overlap true", true}};

double Quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[std::lround(share * static_cast<double>(values.size() - 1))];
}

bool IsBusy(Cluster& cluster, const Work& work) {
  const size_t extern_steps = work.in_allocation ? 1 : 0;
  for (int index = 0; index < cluster.node_count(); ++index) {
    if (cluster.node(index).Processes("slurmstepd").size() > extern_steps) return true;
  }
  return !work.in_allocation && !cluster.login().Run({"squeue", "-h"}).out.empty();
}

// Counts the processor time of this process and all its later descendants. getrusage would miss
// slurmstepd, for which nobody waits.
UniqueFd StartProcessorClock() {
  perf_event_attr event = {
      .type = PERF_TYPE_SOFTWARE, .size = sizeof(event), .config = PERF_COUNT_SW_TASK_CLOCK};
  event.inherit = 1;
  return UniqueFd(
      static_cast<int>(syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)));
}

// 0 if the kernel does not allow the count.
double Seconds(const UniqueFd& clock) {
  uint64_t nanoseconds = 0;
  return read(clock.get(), &nanoseconds, sizeof(nanoseconds)) < 0
             ? 0
             : static_cast<double>(nanoseconds) / 1e9;
}

absl::StatusOr<double> RateOfBurst(Cluster& cluster, const Work& work) {
  const std::string job = work.in_allocation ? "export SLURM_JOB_ID=$(<held); " : "";
  const absl::Duration start = Clock::Real().Monotonic();
  const Result burst = cluster.login().Shell(
      absl::StrCat(job, "seq ", kBurst, " | xargs -I% -P", kAtOnce, " ", work.command));
  if (!burst.ok()) return WithContext(burst.status(), cluster.LogTails());
  while (IsBusy(cluster, work)) {
    if (Clock::Real().Monotonic() - start > kDefaultTimeout) {
      return absl::DeadlineExceededError("the jobs do not end:\n" + cluster.LogTails());
    }
    Clock::Real().Sleep(absl::Milliseconds(10));
  }
  return kBurst / absl::ToDoubleSeconds(Clock::Real().Monotonic() - start);
}

absl::Status Run(int rounds) {
  const UniqueFd processor = StartProcessorClock();
  const Options options = {.nodes = 2, .cpus_per_node = 2 * kBurst};
  std::array<std::unique_ptr<Cluster>, 2> clusters;
  ASSIGN_OR_RETURN(clusters[0], Cluster::Create(StockSite(options)));
  ASSIGN_OR_RETURN(clusters[1], Cluster::Create(OurSite(options)));
  RETURN_IF_ERROR(CheckOursServe(*clusters[1]));

  std::cout << absl::StrFormat("%-28s %7s %7s %6s  %-13s %s\n", "A second, with " + ChosenSwitch(),
                               "stock", "ours", "ratio", "quartiles", "processor ms");
  for (const Work& work : kWork) {
    for (const auto& cluster : clusters) {
      RETURN_IF_ERROR(cluster->WaitUntilIdle());
      if (!work.in_allocation) continue;
      RETURN_IF_ERROR(
          cluster->login().Shell("salloc -Q -N2 --no-shell && squeue -h -o %i >held").status());
    }
    std::array<std::vector<double>, 2> rates;
    std::vector<double> ratios;
    std::array<std::vector<double>, 2> milliseconds;
    for (int round = 0; round < rounds; ++round) {
      for (const int side : {round % 2, 1 - round % 2}) {
        const double before = Seconds(processor);
        const absl::StatusOr<double> rate = RateOfBurst(*clusters[side], work);
        if (!rate.ok()) return WithContext(rate.status(), side == 0 ? "stock cluster" : "ours");
        rates[side].push_back(*rate);
        milliseconds[side].push_back((Seconds(processor) - before) * 1000 / kBurst);
      }
      ratios.push_back(rates[1].back() / rates[0].back());
    }
    std::cout << absl::StrFormat("%-28s %7.1f %7.1f %6.2f  %.2f to %.2f  %.1f and %.1f\n",
                                 work.name, Quantile(rates[0], 0.5), Quantile(rates[1], 0.5),
                                 Quantile(ratios, 0.5), Quantile(ratios, 0.25),
                                 Quantile(ratios, 0.75), Quantile(milliseconds[0], 0.5),
                                 Quantile(milliseconds[1], 0.5))
              << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace wireup::cluster

int main(int argc, char** argv) {
  const absl::Status status = wireup::cluster::Run(argc > 1 ? std::max(std::atoi(argv[1]), 1) : 15);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
