#include "slurm_plugins/support/node_contact.h"

// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {

absl::StatusOr<NodeContact> AskForContact(std::string node) {
  node_info_msg_t* reply = nullptr;
  if (slurm_load_node_single(&reply, node.data(), SHOW_ALL) != SLURM_SUCCESS) {
    return absl::UnavailableError("slurmctld does not answer");
  }
  absl::StatusOr<NodeContact> contact = absl::NotFoundError("there is no such node");
  if (reply->record_count == 1 && reply->node_array[0].node_addr != nullptr) {
    contact = NodeContact{reply->node_array[0].node_addr, reply->node_array[0].port};
  }
  slurm_free_node_info_msg(reply);
  return contact;
}

}  // namespace wireup::slurm
