#ifndef WIREUP_SLURM_PLUGINS_MPI_SRUN_OPTIONS_H_
#define WIREUP_SLURM_PLUGINS_MPI_SRUN_OPTIONS_H_

#include <string>
#include <vector>

namespace wireup::slurm {

// What the user asked of this srun that Slurm does not tell an MPI plugin.
struct SrunOptions {
  // --kill-on-bad-exit=0 or --no-kill: the other ranks are to run on when one is lost.
  bool keeps_running = false;
  // --pty: the user types to rank 0.
  bool has_terminal = false;
  // And the command is a shell with nothing to run, so the other tasks end at once.
  bool is_interactive_shell = false;
  // The command line has no --mpi, and the step's type is the site's MpiDefault.
  bool has_default_mpi = false;
  // The value of --export, or "ALL".
  std::string exported = "ALL";
  // Further options with which a spawned job must be launched to start as this one did.
  std::vector<std::string> inherited;
};

// The defaults, if this program launches steps through libslurm and is not srun.
SrunOptions ReadSrunOptions();

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_SRUN_OPTIONS_H_
