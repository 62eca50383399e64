#ifndef WIREUP_PMI2_PMIX_HOST_OWN_JOB_H_
#define WIREUP_PMI2_PMIX_HOST_OWN_JOB_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmi2/core/layout.h"
#include "pmi2/core/pmix.pb.h"
#include "pmi2/pmix/names.h"

namespace wireup::pmi {

// What a host knows of its own job from the start. Thread-compatible.
struct OwnJob {
  static absl::StatusOr<OwnJob> From(const proto::pmix::Setup& setup);

  // Nothing for a rank of another host.
  std::optional<int> TaskOf(uint32_t rank) const;
  // This host's place in `layout`.
  int node() const { return layout.node_of_rank[tasks.front().rank()]; }

  proto::Job job;
  Namespaces namespaces;
  std::string name;  // Its namespace.
  Layout layout;
  std::vector<proto::pmix::Setup::Task> tasks;
  std::map<uint32_t, int> task_of_rank;
  std::vector<int> program_of_rank;
  // Another component of a heterogeneous job runs on this machine, with a host of its own.
  bool shares_node = false;
  std::string store_directory;  // Empty unless libpmix is to share its store with the clients.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_OWN_JOB_H_
