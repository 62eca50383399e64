#include "slurm_plugins/mpi/srun_options.h"

#include <dlfcn.h>
#include <unistd.h>

#include <span>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

extern "C" {
#include "src/common/slurm_opt.h"
}

namespace wireup::slurm {
namespace {

std::span<char*> Command([[maybe_unused]] const srun_opt_t& srun,
                         [[maybe_unused]] const slurm_opt_t& common) {
#if WIREUP_SLURM_SINCE(23, 2)
  return {common.argv, static_cast<size_t>(common.argc)};
#else
  return {srun.argv, static_cast<size_t>(srun.argc)};
#endif
}

absl::string_view BaseName(absl::string_view path) { return path.substr(path.rfind('/') + 1); }

// As /etc/shells has it.
bool IsShell(absl::string_view program) {
  bool found = false;
  while (const char* shell = getusershell()) found |= BaseName(shell) == BaseName(program);
  endusershell();
  return found;
}

bool IsInteractiveShell(std::span<char*> command) {
  for (size_t i = 1; i < command.size(); ++i) {
    const absl::string_view word = command[i];
    if (!absl::StartsWith(word, "-")) return false;
    if (word == "--rcfile" || word == "--init-file" || word == "-o") ++i;
  }
  return !command.empty() && IsShell(command[0]);
}

}  // namespace

SrunOptions ReadSrunOptions() {
  // srun exports its options under these names, for Slurm's own plugins.
  const auto* srun = static_cast<const srun_opt_t*>(dlsym(RTLD_DEFAULT, "sropt"));
  auto* common = static_cast<slurm_opt_t*>(dlsym(RTLD_DEFAULT, "opt"));
  if (srun == nullptr || common == nullptr) return {};
  SrunOptions options = {.keeps_running = srun->kill_bad_exit == 0 || common->no_kill,
                         .has_terminal = static_cast<bool>(srun->pty)};
  options.is_interactive_shell =
      options.has_terminal && IsInteractiveShell(Command(*srun, *common));
  options.has_default_mpi = !slurm_option_set_by_cli(common, LONG_OPT_MPI) &&
                            xstrcmp(srun->mpi_type, slurm_conf.mpi_default) == 0;
  if (common->export_env != nullptr) options.exported = common->export_env;
  const std::pair<const char*, const char*> inherited[] = {{"--chdir=", common->chdir},
                                                           {"--container=", common->container},
                                                           {"--network=", common->network},
                                                           {"--task-prolog=", srun->task_prolog},
                                                           {"--task-epilog=", srun->task_epilog}};
  for (const auto& [option, value] : inherited) {
    if (value != nullptr) options.inherited.push_back(absl::StrCat(option, value));
  }
  if (srun->labelio) options.inherited.emplace_back("--label");
  return options;
}

}  // namespace wireup::slurm
