#include "slurm_plugins/mpi/spawn_command.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace wireup::slurm {
namespace {

// srun reads these as options, and they describe the step that spawns, not the new one.
constexpr absl::string_view kStepVariablePrefixes[] = {
    "SLURM_ARBITRARY_NODELIST",
    "SLURM_BCAST",
    "SLURM_CPU_BIND",
    "SLURM_DIST",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_HET_SIZE",
    "SLURM_HOSTFILE",
    "SLURM_JOB_NUM_NODES",
    "SLURM_MEM_BIND",
    "SLURM_NNODES",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_PTY",
    "SLURM_SRUN_COMM",
    "SLURM_STDINMODE",
    "SLURM_STEP",
    "SLURM_TASKS_PER_NODE",
};

bool DescribesStep(absl::string_view entry) {
  return std::ranges::any_of(kStepVariablePrefixes,
                             [entry](auto prefix) { return absl::StartsWith(entry, prefix); });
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
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!DescribesStep(*entry)) environment.emplace_back(*entry);
  }
  return [=](int ranks, const std::string& program) {
    pmi::LauncherCommand command = {.path = SrunPath(), .environment = environment};
    command.arguments = {
        "srun",
        "--mpi=pmi2",
        absl::StrCat("--jobid=", options.job_id),
        absl::StrCat("--job-name=", program.substr(program.rfind('/') + 1)),
        absl::StrCat("--ntasks=", ranks),
        // The leader has found the room. Slurm would count the first step as holding every CPU.
        "--overlap",
        options.oversubscribe ? "--overcommit"
                              : absl::StrCat("--cpus-per-task=", options.cpus_per_task),
        "--distribution=arbitrary",
        "--nodelist=/dev/stdin",
        "--input=none",
    };
    // It would bind the new tasks to the very CPUs of the old.
    if (options.site_binds_cpus) command.arguments.emplace_back("--cpu-bind=none");
    command.arguments.emplace_back(
        "/bin/false");  // Each task gets its real command from its agent.
    return command;
  };
}

}  // namespace wireup::slurm
