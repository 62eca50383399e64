#include "pmi2/launch/open_mpi.h"

#include <unistd.h>

#include <functional>

#include "common/key_value.h"
#include "common/status.h"

namespace wireup::pmi {
namespace {

// Open MPI names its shared memory and session folders by this, so jobs on a node must differ.
// The low 16 bits count the jobs of one launcher, from 1.
uint32_t JobNumber(const TaskSetup& setup) {
  for (const auto& [name, value] : setup.environment) {
    if (name == "PMI_JOBID") return (1 + std::hash<std::string>()(value) % 0x7fff) << 16 | 1;
  }
  return 0;
}

}  // namespace

absl::Status PrepareOpenMpi(absl::string_view setting, const std::string& plugin_folder,
                            TaskSetup& setup) {
  if (setting.empty()) return absl::OkStatus();
  std::string library(setting);
  if (setting.front() != '/') {
    const KeyValue pair = {kOpenMpiVariable, library, "the environment"};
    ASSIGN_OR_RETURN(const bool wanted, pair.AsBool());
    if (!wanted) return absl::OkStatus();
    library = plugin_folder + "/client/libpmi.so.0";
  }
  // Without it each rank would silently run as a job of one.
  if (access(library.c_str(), R_OK) != 0) return ErrnoError(kOpenMpiVariable, " needs ", library);
  setup.environment.emplace_back("FLUX_JOB_ID", absl::StrCat(JobNumber(setup)));
  setup.environment.emplace_back("FLUX_PMI_LIBRARY_PATH", library);
  return absl::OkStatus();
}

}  // namespace wireup::pmi
