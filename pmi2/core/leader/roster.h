#ifndef WIREUP_PMI2_CORE_LEADER_ROSTER_H_
#define WIREUP_PMI2_CORE_LEADER_ROSTER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmi2/core/messages.pb.h"
#include "wireup/job.h"

namespace wireup::pmi {

// Which rank runs where, and which nodes have joined. Thread-compatible.
//
// Nodes take their places in the tree in the order in which they join. So a node's parent is
// always there already, and one that is late keeps nobody else from being heard.
class Roster {
 public:
  static absl::StatusOr<Roster> Create(std::vector<NodeLayout> nodes);

  // The node's place, less the key; nothing if it is unknown or has joined before.
  std::optional<proto::Assignment> Admit(const proto::Join& join, uint32_t tree_width);

  // All nodes must have joined.
  proto::Positions Positions() const;

  const std::vector<NodeLayout>& nodes() const { return nodes_; }
  const std::vector<int>& node_of_rank() const { return node_of_rank_; }
  size_t size() const { return node_of_rank_.size(); }
  const proto::Layout& layout() const { return layout_; }
  bool has_joined(size_t node) const { return positions_[node].has_value(); }
  std::optional<uint32_t> position(size_t node) const { return positions_[node]; }
  size_t joined_count() const { return places_.size(); }
  const NodeLayout& node_at(uint32_t position) const { return nodes_[places_[position].node]; }
  const std::string& name_at(uint32_t position) const { return node_at(position).name; }
  bool all_joined() const { return places_.size() == nodes_.size(); }
  std::vector<std::string> AbsentNodes() const;

  // "rank 3 on n1" or "ranks 3-5,9 on n[1-2]", cut short if long. All must be of this job.
  std::string Describe(const std::vector<uint32_t>& ranks) const;

  // The nodes of these ranks, each once.
  std::string HostlistOf(const std::vector<uint32_t>& ranks) const;

 private:
  struct Place {
    int node;
    uint32_t port;
  };

  Roster() = default;

  proto::Peer PeerAt(uint32_t position) const;
  std::vector<std::string> NodesOf(const std::vector<uint32_t>& ranks) const;

  std::vector<NodeLayout> nodes_;
  std::vector<int> node_of_rank_;
  proto::Layout layout_;
  std::vector<std::optional<uint32_t>> positions_;  // By node.
  std::vector<Place> places_;                       // By position.
};

// "3-5,9".
std::string RankList(std::vector<uint32_t> ranks);

// "n[1-2,7]", cut short if long.
std::string DescribeNodes(std::vector<std::string> names);

// What the agents of such a job need to know.
absl::StatusOr<proto::Job> DescribeJob(const JobSpec& spec, const Roster& roster);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_ROSTER_H_
