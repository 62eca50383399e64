// Open MPI 4 has no PMI client, but its "flux" component loads a PMI-1 library by path.

#ifndef WIREUP_PMI2_LAUNCH_OPEN_MPI_H_
#define WIREUP_PMI2_LAUNCH_OPEN_MPI_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "wireup/node_agent.h"

namespace wireup::pmi {

// Yes, no, or the absolute path of the library.
inline constexpr char kOpenMpiVariable[] = "WIREUP_OPENMPI";

// Adds to a task's environment what `setting`, the value of that variable, asks for.
// `plugin_folder` is where our plugins are installed. Call it as the task's user.
absl::Status PrepareOpenMpi(absl::string_view setting, const std::string& plugin_folder,
                            TaskSetup& setup);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_LAUNCH_OPEN_MPI_H_
