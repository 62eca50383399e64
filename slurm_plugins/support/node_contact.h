// Where slurmctld reaches a node. slurm.conf lacks that for dynamic nodes, and for those in a
// cloud. Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_SUPPORT_NODE_CONTACT_H_
#define WIREUP_SLURM_PLUGINS_SUPPORT_NODE_CONTACT_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace wireup::slurm {

struct NodeContact {
  std::string address;  // Its NodeAddr, which may be a name.
  uint16_t port = 0;    // 0 stands for SlurmdPort.
};

// NotFound if there is no such node, and Unavailable if slurmctld does not answer.
absl::StatusOr<NodeContact> AskForContact(std::string node);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SUPPORT_NODE_CONTACT_H_
