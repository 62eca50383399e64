// What the guard asks of Slurm, through Slurm's own library. Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_GUARD_SLURM_CLUSTER_H_
#define WIREUP_SLURM_PLUGINS_GUARD_SLURM_CLUSTER_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/settings.h"
#include "drivers/guard/cluster.h"
#include "slurm_plugins/wireupctl/slurm_library.h"

namespace wireup::guard {

class SlurmCluster final : public Cluster {
 public:
  explicit SlurmCluster(const wireupctl::SlurmLibrary& library) : slurm_(library.handle()) {}

  absl::StatusOr<std::string> Sign(const std::string& text) const override;
  absl::StatusOr<std::string> Verify(const std::string& credential) const override;
  absl::StatusOr<JobDescription> DescribeJob(uint32_t job_id) const override;
  std::vector<std::string> Controllers() const override;

  // The one that this program was built for.
  static std::string SlurmVersion();

  // From slurm.conf.
  std::string SwitchType() const;
  uid_t SlurmUser() const;
  // Empty if it lists no node on this host.
  std::string OwnNodeName() const;

  // wireup.conf. Its problems are logged.
  Settings LoadSettings() const;

  // The NodeAddr of each node, as slurmctld knows it.
  std::map<std::string, std::string> NodeAddresses() const;

 private:
  absl::Status SlurmError(const std::string& what) const;
  std::string TakeText(char* text) const;

  void* slurm_;
};

}  // namespace wireup::guard

#endif  // WIREUP_SLURM_PLUGINS_GUARD_SLURM_CLUSTER_H_
