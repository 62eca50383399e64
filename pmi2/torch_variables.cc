#include "pmi2/torch_variables.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

namespace wireup::pmi {

// Nodes count in the order of their ranks.
TorchVariables::TorchVariables(const Layout& layout, int own_rank, std::string address,
                               uint16_t port)
    : address_(std::move(address)), port_(port), size_(layout.node_of_rank.size()) {
  const int own_node = layout.node_of_rank[own_rank];
  absl::flat_hash_set<int> earlier_nodes;
  for (int rank = 0; rank < std::ssize(layout.node_of_rank); ++rank) {
    const int node = layout.node_of_rank[rank];
    if (node == own_node) local_ranks_.push_back(rank);
    if (local_ranks_.empty()) earlier_nodes.insert(node);
  }
  node_rank_ = earlier_nodes.size();
}

void TorchVariables::AddTo(TaskSetup& setup, int rank) const {
  const auto add = [&setup](const char* name, const auto& value) {
    setup.environment.emplace_back(name, absl::StrCat(value));
  };
  add("MASTER_ADDR", address_);
  add("MASTER_PORT", port_);
  add("RANK", rank);
  add("WORLD_SIZE", size_);
  add("LOCAL_RANK", std::ranges::find(local_ranks_, rank) - local_ranks_.begin());
  add("LOCAL_WORLD_SIZE", local_ranks_.size());
  add("NODE_RANK", node_rank_);
  // To torchrun, a node is one torchrun.
  add("PET_MASTER_ADDR", address_);
  add("PET_MASTER_PORT", port_);
  add("PET_NNODES", size_);
  add("PET_NODE_RANK", rank);
}

}  // namespace wireup::pmi
