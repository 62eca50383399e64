#ifndef WIREUP_PMI2_PMIX_HOST_JOBS_H_
#define WIREUP_PMI2_PMIX_HOST_JOBS_H_

#include <hwloc.h>

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "pmi2/pmix/host/agent_link.h"
#include "pmi2/pmix/host/own_job.h"

namespace wireup::pmi {

// Starts libpmix's server and describes jobs to it. Use it on the loop's thread only.
class Jobs {
 public:
  // Both must outlive it.
  Jobs(const OwnJob& own, AgentLink& agent) : own_(own), agent_(agent) {}

  // `upcalls` is a pmix_server_module_t. Afterwards libpmix expects the node's ranks.
  absl::Status StartServer(void* upcalls);

  // Call it before the first client comes.
  void AddSurroundings(const proto::pmix::Surroundings& surroundings);

  // Calls `then` once libpmix knows all of `names`, or with false if one is no running job. libpmix
  // must hear of a namespace before it stores anything for it, or later collectives would hang.
  void Introduce(std::vector<std::string> names, std::function<void(bool)> then);

  // Of a namespace that libpmix knows.
  const Layout& LayoutOf(const std::string& name) const { return layouts_.at(name); }
  size_t SizeOf(const std::string& name) const { return LayoutOf(name).node_of_rank.size(); }

 private:
  absl::Status RegisterOwn();
  absl::Status RegisterOther(const std::string& name, const std::string& encoded_layout);

  const OwnJob& own_;
  AgentLink& agent_;
  hwloc_topology_t topology_ = nullptr;  // Never freed: libpmix uses it.
  std::map<std::string, Layout> layouts_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_JOBS_H_
