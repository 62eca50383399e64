// The time that a container adds to a job: ours beside Slurm's job_container/tmpfs.
//
// Clusters that differ only in their plugins take turns at running a job. A job lasts from
// the start of srun until its node has neither a slurmstepd nor the job's container. The time that
// srun sleeps between the node being ready and its own next look is left out: it would hide the
// making of the container.

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/status.h"
#include "testing/cluster/cluster.h"

namespace wireup::cluster {
namespace {

constexpr int kRounds = 200;
constexpr int kRemovals = 5;
constexpr char kMillion[] = "1000000";

struct Contestant {
  std::string plugin;
  // slurmstepd then loads the libraries that our plugins share, whichever is selected.
  bool with_switch_plugin = false;
  std::unique_ptr<Cluster> cluster;
  std::vector<double> job_milliseconds;
  std::vector<double> removal_milliseconds;
};

double MillisecondsNow() { return absl::ToDoubleMilliseconds(Clock::Real().Monotonic()); }

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

absl::Status Start(Contestant& contestant) {
  std::vector<std::string> plugins;
  plugins.emplace_back("slurm_plugins/job_container_cncu.so");
  if (contestant.with_switch_plugin) plugins.emplace_back("slurm_plugins/switch_cray_aries.so");
  ASSIGN_OR_RETURN(
      contestant.cluster,
      Cluster::Create(
          {.nodes = 1,
           .plugins = plugins,
           .programs = {"testing/e2e/cncu/litter"},
           .slurm_conf = {"PrologFlags=Contain", "JobContainerType=" + contestant.plugin},
           .files = {
               {"job_container.conf", "AutoBasePath=true\nBasePath=/var/spool/containers\n"}}}));
  return absl::OkStatus();
}

// The moment at which `condition` came to hold.
absl::StatusOr<double> When(const char* event, absl::FunctionRef<bool()> condition) {
  const double deadline = MillisecondsNow() + absl::ToDoubleMilliseconds(kDefaultTimeout);
  while (MillisecondsNow() < deadline) {
    if (condition()) return MillisecondsNow();
    Clock::Real().Sleep(absl::Microseconds(300));
  }
  return absl::DeadlineExceededError(absl::StrCat("waited in vain for ", event));
}

absl::StatusOr<double> WhenClean(const Contestant& contestant) {
  const Host& node = contestant.cluster->node(0);
  // tmpfs cleans up in slurmstepd. Ours may leave that to slurmd.
  return When("a clean node", [&] {
    const auto containers = ListDirectory(node.Path(absl::StrCat(kSpoolDir, "/cncu")));
    return (!containers.ok() || containers->empty()) && node.Processes("slurmstepd").empty();
  });
}

absl::Status TimeEmptyJob(Contestant& contestant) {
  const double start = MillisecondsNow();
  Process srun = contestant.cluster->login().Start({"srun", "true"});
  const Host& node = contestant.cluster->node(0);
  // The extern step starts `sleep` once the container is there.
  ASSIGN_OR_RETURN(const double ready,
                   When("the extern step", [&] { return !node.Processes("sleep ").empty(); }));
  ASSIGN_OR_RETURN(const double launched, When("the step", [&] {
                     return node.Processes("slurmstepd").size() > 1 || !srun.running();
                   }));
  ASSIGN_OR_RETURN(const double clean, WhenClean(contestant));
  contestant.job_milliseconds.push_back(ready - start + clean - launched);
  return srun.Wait().status();
}

absl::Status TimeRemoval(Contestant& contestant) {
  RETURN_IF_ERROR(contestant.cluster->login().Run({"srun", "litter", "files", kMillion}).status());
  const double start = MillisecondsNow();
  ASSIGN_OR_RETURN(const double clean, WhenClean(contestant));
  contestant.removal_milliseconds.push_back(clean - start);
  return absl::OkStatus();
}

// The clusters keep their spool in memory, where this costs nothing.
absl::StatusOr<double> TimeSaveOnDisk() {
  const std::string path = absl::StrCat("/var/tmp/wireup-bench.", getpid());
  std::vector<double> times;
  for (int round = 0; round < kRounds; ++round) {
    const double start = MillisecondsNow();
    RETURN_IF_ERROR(ReplaceFile(path, std::string(100, 'x')));
    times.push_back(MillisecondsNow() - start);
    RETURN_IF_ERROR(RemoveFile(path));
  }
  return Median(times);
}

absl::Status Run() {
  Contestant none = {"job_container/none"};
  Contestant tmpfs = {"job_container/tmpfs"};
  Contestant ours = {"job_container/cncu"};
  Contestant installed_tmpfs = {.plugin = tmpfs.plugin, .with_switch_plugin = true};
  Contestant installed_ours = {.plugin = ours.plugin, .with_switch_plugin = true};
  std::vector<Contestant*> turns = {&none, &tmpfs, &ours, &installed_tmpfs, &installed_ours};
  for (Contestant* contestant : turns) RETURN_IF_ERROR(Start(*contestant));
  for (int round = 0; round < kRounds; ++round) {
    for (Contestant* contestant : turns) RETURN_IF_ERROR(TimeEmptyJob(*contestant));
    std::ranges::rotate(turns, turns.begin() + 1);
  }
  for (int round = 0; round < kRemovals; ++round) {
    for (Contestant* contestant : {&tmpfs, &ours}) RETURN_IF_ERROR(TimeRemoval(*contestant));
  }
  if (!absl::StrContains(ours.cluster->Log(ours.cluster->node(0)),
                         absl::StrCat(kMillion, " files"))) {
    return absl::InternalError("our plugin did not report the files:\n" + ours.cluster->LogTails());
  }
  ASSIGN_OR_RETURN(const double save, TimeSaveOnDisk());

  const auto row = [](const char* name, double theirs, double our) {
    std::cout << absl::StrFormat("%-40s %8.1f %8.1f %6.2f\n", name, theirs, our, our / theirs);
  };
  std::cout << absl::StrFormat("%-40s %8s %8s %6s\n", "Milliseconds", "tmpfs", "cncu", "ratio");
  row("an empty job", Median(tmpfs.job_milliseconds), Median(ours.job_milliseconds));
  row("  with our switch plugin in PluginDir", Median(installed_tmpfs.job_milliseconds),
      Median(installed_ours.job_milliseconds));
  row("removing a million files", Median(tmpfs.removal_milliseconds),
      Median(ours.removal_milliseconds));
  std::cout << absl::StrFormat("With no container, an empty job takes %.1f ms.\n",
                               Median(none.job_milliseconds));
  std::cout << absl::StrFormat("With the spool on this machine's disk, cncu adds %.1f ms.\n", save);
  return absl::OkStatus();
}

}  // namespace
}  // namespace wireup::cluster

int main() {
  const absl::Status status = wireup::cluster::Run();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
