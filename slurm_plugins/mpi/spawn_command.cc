#include "slurm_plugins/mpi/spawn_command.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "pmi2/launch/allocation.h"

namespace wireup::slurm {
namespace {

// Programs choose their number of threads by SLURM_CPUS_PER_TASK, so the new tasks still get it.
std::string ExportOption(const SpawnOptions& options) {
  const std::string& exported = options.srun.exported;
  if (std::getenv("SLURM_CPUS_PER_TASK") == nullptr || absl::EqualsIgnoreCase(exported, "NONE")) {
    return absl::StrCat("--export=", exported);
  }
  return absl::StrCat("--export=", exported, ",SLURM_CPUS_PER_TASK=", options.cpus_per_task);
}

// The one that is running, unless another program launches steps through libslurm.
std::string SrunPath() {
  std::error_code ignored;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", ignored);
  return self.filename() == "srun" ? self : "srun";
}

}  // namespace

decltype(pmi::LeaderOptions::spawn) SpawnWithSrun(const SpawnOptions& options) {
  std::vector<std::string> environment;
  // It comes first, and so wins: srun has set the variable again, to name its own cluster.
  if (!options.cluster.empty()) environment.push_back("SLURM_WORKING_CLUSTER=" + options.cluster);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (pmi::SuitsAnyStep(*entry)) environment.emplace_back(*entry);
  }
  std::vector<std::string> inherited = options.srun.inherited;
  inherited.push_back(ExportOption(options));
  if (options.oversubscribe) inherited.emplace_back("--overcommit");
  // Slurm would bind the new tasks to the very CPUs of the old.
  if (options.site_binds_cpus) inherited.emplace_back("--cpu-bind=none");
  return [=](int ranks, const std::string& program) {
    pmi::LauncherCommand command = {.path = SrunPath(), .environment = environment};
    command.arguments = {
        "srun",
        "--mpi=" + options.mpi,
        absl::StrCat("--jobid=", options.job_id),
        absl::StrCat("--job-name=", program.substr(program.rfind('/') + 1)),
        absl::StrCat("--ntasks=", ranks),
        // The leader has found the room. Slurm would count the first step as holding every CPU.
        "--overlap",
        "--distribution=arbitrary",
        "--nodelist=/dev/stdin",
        "--input=none",
    };
    command.arguments.insert(command.arguments.end(), inherited.begin(), inherited.end());
    // Each task gets its real command from its agent.
    command.arguments.emplace_back("/bin/false");
    return command;
  };
}

}  // namespace wireup::slurm
