#ifndef WIREUP_SLURM_PLUGINS_WIREUPCTL_DISCOVER_H_
#define WIREUP_SLURM_PLUGINS_WIREUPCTL_DISCOVER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace wireup::wireupctl {

// This machine's lines of federation.conf. Its NodeName is `node_name`, or if that is empty, the
// one that slurm.conf gives its host name. Works without any configuration.
absl::StatusOr<std::string> DiscoverNode(const std::string& node_name,
                                         const std::vector<std::string>& adapters);

}  // namespace wireup::wireupctl

#endif  // WIREUP_SLURM_PLUGINS_WIREUPCTL_DISCOVER_H_
