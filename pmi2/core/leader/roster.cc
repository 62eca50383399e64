#include "pmi2/core/leader/roster.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/hostlist.h"
#include "common/ranges.h"
#include "pmi2/core/layout.h"
#include "pmi2/core/limits.h"
#include "pmi2/wire/process_mapping.h"

namespace wireup::pmi {
namespace {

constexpr size_t kMaxListBytes = 200;

std::string CutShort(std::string list, size_t count) {
  if (list.size() <= kMaxListBytes) return list;
  list.resize(kMaxListBytes);
  return absl::StrCat(list, "... (", count, " in all)");
}

}  // namespace

absl::StatusOr<Roster> Roster::Create(std::vector<NodeLayout> nodes) {
  Roster roster;
  size_t size = 0;
  for (const NodeLayout& node : nodes) {
    if (node.name.empty() || node.ranks.empty()) {
      return absl::InvalidArgumentError("each node of a job needs a name and a rank");
    }
    size += node.ranks.size();
  }
  if (size == 0) return absl::InvalidArgumentError("a job needs a node");
  if (size > kMaxRanks) {
    return absl::InvalidArgumentError(absl::StrCat("a job has at most ", kMaxRanks, " ranks"));
  }
  roster.node_of_rank_.assign(size, -1);
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (const int rank : nodes[node].ranks) {
      if (static_cast<size_t>(rank) >= size || roster.node_of_rank_[rank] != -1) {
        return absl::InvalidArgumentError(
            absl::StrCat("rank ", rank, " is repeated, or has no place in a job of ", size));
      }
      roster.node_of_rank_[rank] = static_cast<int>(node);
    }
  }
  Layout layout = {.node_of_rank = roster.node_of_rank_};
  for (const NodeLayout& node : nodes) layout.names.push_back(node.name);
  roster.layout_ = EncodeLayout(layout);
  roster.positions_.resize(nodes.size());
  roster.nodes_ = std::move(nodes);
  return roster;
}

std::optional<proto::Assignment> Roster::Admit(const proto::Join& join, uint32_t tree_width) {
  if (join.first_rank() >= size()) return std::nullopt;
  const int node = node_of_rank_[join.first_rank()];
  if (has_joined(node)) return std::nullopt;
  const auto position = static_cast<uint32_t>(places_.size());
  positions_[node] = position;
  places_.push_back({node, join.port()});
  proto::Assignment assignment;
  assignment.set_position(position);
  *assignment.mutable_layout() = layout_;
  if (position == 0) return assignment;
  *assignment.mutable_parent() = PeerAt((position - 1) / tree_width);
  *assignment.mutable_previous() = PeerAt(position - 1);
  if (all_joined()) *assignment.mutable_top() = PeerAt(0);
  return assignment;
}

proto::Positions Roster::Positions() const {
  proto::Positions positions;
  for (const std::optional<uint32_t> position : positions_) positions.add_of_node(*position);
  return positions;
}

std::vector<std::string> Roster::AbsentNodes() const {
  std::vector<std::string> names;
  for (size_t node = 0; node < nodes_.size(); ++node) {
    if (!has_joined(node)) names.push_back(nodes_[node].name);
  }
  return names;
}

proto::Peer Roster::PeerAt(uint32_t position) const {
  proto::Peer peer;
  peer.set_node(name_at(position));
  peer.set_port(places_[position].port);
  return peer;
}

std::vector<std::string> Roster::NodesOf(const std::vector<uint32_t>& ranks) const {
  std::vector<std::string> names;
  std::vector<bool> named(nodes_.size());
  for (const uint32_t rank : ranks) {
    const int node = node_of_rank_[rank];
    if (!named[node]) names.push_back(nodes_[node].name);
    named[node] = true;
  }
  UniqHosts(names);
  return names;
}

std::string Roster::Describe(const std::vector<uint32_t>& ranks) const {
  return absl::StrCat(ranks.size() == 1 ? "rank " : "ranks ",
                      CutShort(RankList(ranks), ranks.size()), " on ",
                      DescribeNodes(NodesOf(ranks)));
}

std::string Roster::HostlistOf(const std::vector<uint32_t>& ranks) const {
  return RangedHostlist(NodesOf(ranks));
}

std::string RankList(std::vector<uint32_t> ranks) {
  std::ranges::sort(ranks);
  std::vector<NumberRange> ranges;
  ranges.reserve(ranks.size());
  for (const uint32_t rank : ranks) ranges.push_back({rank, rank});
  return FormatRanges(ranges);
}

std::string DescribeNodes(std::vector<std::string> names) {
  UniqHosts(names);
  return CutShort(RangedHostlist(names), names.size());
}

absl::StatusOr<proto::Job> DescribeJob(const JobSpec& spec, const Roster& roster) {
  if (spec.id.empty() || spec.id.size() >= kMaxJobIdBytes ||
      spec.id.find_first_of(" \n") != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("a job id is one word of under ", kMaxJobIdBytes, " bytes"));
  }
  proto::Job job;
  job.set_id(spec.id);
  job.set_size(roster.size());
  job.set_node_count(roster.nodes().size());
  size_t slots = 0;
  for (const NodeSlots& node : spec.slots) slots += std::max(node.count, 0);
  job.set_universe_size(std::max(slots, roster.size()));
  job.set_pmi1_mapping(ProcessMapping(roster.node_of_rank(), kMaxPmi1MappingBytes).value_or(""));
  job.set_pmi2_mapping(ProcessMapping(roster.node_of_rank(), kMaxPmi2MappingBytes).value_or(""));
  job.set_mapping_is_whole(WholeMappingFits(roster.node_of_rank(), kMaxPmi1MappingBytes));
  const JobPolicy& policy = spec.policy;
  job.set_tree_width(std::clamp<int>(policy.tree_width, kMinTreeWidth, kMaxTreeWidth));
  job.set_fence_warning_seconds(std::max(policy.fence_warning_seconds, 0));
  job.set_fence_timeout_seconds(std::max(policy.fence_timeout_seconds, 0));
  job.set_end_on_early_exit(policy.end_on_early_exit);
  job.set_group_barriers(policy.group_barriers);
  job.set_trace(policy.trace);
  job.set_verbose(policy.verbose);
  return job;
}

}  // namespace wireup::pmi
