// The job networks of this node, which its slurmstepds share through one locked file.
//
// A network lasts while a step holds it. Only descriptors keep its namespace alive, so the kernel
// frees that of a killed slurmstepd, and the next call here removes the rest. Needs root.

#ifndef WIREUP_DRIVERS_ARIES_LINUX_NODE_NETWORKS_H_
#define WIREUP_DRIVERS_ARIES_LINUX_NODE_NETWORKS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/state_file.h"
#include "common/unique_fd.h"
#include "drivers/aries/options.h"
#include "drivers/aries/state.pb.h"
#include "drivers/switch_types.h"

namespace wireup::aries {

inline constexpr StateFormat kNodeStateFormat = {.kind = "aries.node", .version = 1};

struct Membership {
  uint32_t network_id = 0;
  std::vector<std::string> nodes;  // All that the step should reach.
  uint64_t bytes_per_second = 0;   // What the step adds to the job's limit; 0 for no limit.
};

// A step's hold on its job's network.
class NetworkHold {
 public:
  // Builds the network if this step is its first here. After a failure, nothing of the step is
  // left.
  static absl::StatusOr<std::unique_ptr<NetworkHold>> Join(const SwitchHost& host,
                                                           const Options& options,
                                                           const NodeStep& step,
                                                           const Membership& membership);

  int namespace_fd() const { return namespace_.get(); }

  // The last step takes the network down, and the last network the gateway.
  absl::Status Leave();

 private:
  Options options_;
  UniqueFd namespace_;
  // This step's part of the node's file, in case that is moved away while the step runs.
  proto::NodeState own_state_;
};

// Removes what killed steps have left.
absl::Status SweepNetworks(const Options& options);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_LINUX_NODE_NETWORKS_H_
