#ifndef WIREUP_SLURM_PLUGINS_MPI_STEP_TYPE_H_
#define WIREUP_SLURM_PLUGINS_MPI_STEP_TYPE_H_

#include <string>

namespace wireup::slurm {

// The plugin by which Slurm reached us: "pmi2", or one of slurm_plugins/pmix, such as "pmix_v4".
struct StepType {
  std::string name;

  bool is_pmix() const { return name.starts_with("pmix"); }
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_MPI_STEP_TYPE_H_
