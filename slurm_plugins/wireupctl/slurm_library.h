#ifndef WIREUP_SLURM_PLUGINS_WIREUPCTL_SLURM_LIBRARY_H_
#define WIREUP_SLURM_PLUGINS_WIREUPCTL_SLURM_LIBRARY_H_

#include <dlfcn.h>
#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "wireup/job.h"

// Slurm's function or variable `name`, with the type that its header gives it.
#define FROM_SLURM(handle, name) (*reinterpret_cast<decltype(&(name))>(dlsym(handle, #name)))

namespace wireup::wireupctl {

// A step that srun launched. Of a heterogeneous one, its first component.
struct RunningStep {
  uint32_t job = 0;
  uint32_t step = 0;
  uint32_t component = 0;
  uid_t owner = 0;
  std::string nodes;  // A hostlist.
  std::string srun_host;
};

// Slurm's own library. It is loaded only when needed, so that the doctor runs where Slurm does not.
// Thread-safe.
class SlurmLibrary {
 public:
  static absl::StatusOr<SlurmLibrary> Load();

  // `name` is as squeue prints it: 7, 7_1 in an array, or 7+1 in a heterogeneous job.
  absl::StatusOr<uint32_t> FindJob(const std::string& name) const;

  absl::StatusOr<std::vector<RunningStep>> StepsOf(uint32_t job) const;

  // Has each node's slurmd pass `message` to the step's StatusSocket, and waits for them all. False
  // if none could.
  bool SendToAgents(const RunningStep& step, const std::string& message) const;

  // SrunPortRange, on which the site lets its hosts call Slurm's commands.
  pmi::PortRange SrunPorts() const;

  // For FROM_SLURM.
  void* handle() const { return handle_; }

 private:
  explicit SlurmLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace wireup::wireupctl

#endif  // WIREUP_SLURM_PLUGINS_WIREUPCTL_SLURM_LIBRARY_H_
