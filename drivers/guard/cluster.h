// What the guard needs from Slurm. Each call may wait, and may come from any thread.

#ifndef WIREUP_DRIVERS_GUARD_CLUSTER_H_
#define WIREUP_DRIVERS_GUARD_CLUSTER_H_

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace wireup::guard {

// A heterogeneous job is described whole.
struct JobDescription {
  std::vector<uint32_t> components;  // Their job ids, the leader's first.
  uid_t uid = 0;
  std::vector<std::string> nodes;     // NodeNames, each once.
  std::vector<std::string> networks;  // The --network of each component that has one.
};

class Cluster {
 public:
  virtual ~Cluster() = default;

  // A credential of root's for `text`, which only root on a host of the cluster can read.
  virtual absl::StatusOr<std::string> Sign(const std::string& text) const = 0;
  // The text of such a credential. An error for any other.
  virtual absl::StatusOr<std::string> Verify(const std::string& credential) const = 0;

  // Asks slurmctld.
  virtual absl::StatusOr<JobDescription> DescribeJob(uint32_t job_id) const = 0;

  // The names or addresses of every slurmctld.
  virtual std::vector<std::string> Controllers() const = 0;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_CLUSTER_H_
