// Finds the files that an srun on this node has opened for a step's output, among its descriptors.
// Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_FILES_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_FILES_H_

#include <optional>

#include "drivers/container_driver.h"
#include "slurm_plugins/container/srun_question.pb.h"

namespace wireup::slurm {

// nullopt if that srun has none, or has gone.
std::optional<OpenOutputs> OutputsOfSrun(const SrunQuestion& question);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_SRUN_FILES_H_
