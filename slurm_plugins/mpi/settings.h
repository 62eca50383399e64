#ifndef WIREUP_SLURM_PLUGINS_MPI_SETTINGS_H_
#define WIREUP_SLURM_PLUGINS_MPI_SETTINGS_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "common/log.h"
#include "common/settings.h"
#include "wireup/job.h"

namespace wireup::pmi {

// The keys of wireup.conf that start with Pmi.
struct PmiSettings {
  JobPolicy policy;  // Read by srun. A user's variables come before it.
  PortRange node_ports;
  int link_timeout_seconds = 0;
  size_t store_bytes = 0;
  bool serve_pmix = true;
  bool torch = false;  // Read by srun.
};

absl::StatusOr<PmiSettings> ReadPmiSettings(const Settings& settings);

// From the file at `path`, which need not exist. A bad line is logged at `level`, and ignored.
absl::StatusOr<PmiSettings> LoadPmiSettings(const std::string& path, LogLevel level);

}  // namespace wireup::pmi

#endif  // WIREUP_SLURM_PLUGINS_MPI_SETTINGS_H_
