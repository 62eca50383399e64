#include "drivers/federation/step_outline.h"

#include <bitset>

#include "common/status.h"

namespace wireup::federation {
namespace {

absl::StatusOr<Layout> MakeLayout(const absl::flat_hash_map<std::string, Node>& declared,
                                  absl::Span<const std::string> nodes,
                                  absl::Span<const std::vector<uint32_t>> tasks) {
  size_t total = 0;
  for (const std::vector<uint32_t>& ids : tasks) total += ids.size();
  if (total == 0 || total > kMaxTasks || nodes.size() != tasks.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a table holds 1 to ", kMaxTasks, " tasks, and the step has ", total));
  }
  constexpr uint32_t kNowhere = UINT32_MAX;
  Layout layout = {.task_nodes = std::vector<uint32_t>(total, kNowhere)};
  absl::flat_hash_map<const Node*, uint32_t> indices;
  indices.reserve(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (tasks[i].empty()) continue;
    const auto node = declared.find(nodes[i]);
    if (node == declared.end()) {
      return absl::NotFoundError(absl::StrCat(kAdapterConfigFileName, " does not declare node ",
                                              nodes[i], "; --network=ip needs no adapter"));
    }
    const auto [index, is_new] = indices.try_emplace(&node->second, layout.nodes.size());
    if (is_new) {
      layout.nodes.push_back(&node->second);
      layout.task_counts.push_back(0);
    }
    layout.task_counts[index->second] += tasks[i].size();
    for (const uint32_t task : tasks[i]) {
      if (task >= total || layout.task_nodes[task] != kNowhere) {
        return absl::InvalidArgumentError(absl::StrCat("the layout misplaces task ", task));
      }
      layout.task_nodes[task] = index->second;
    }
  }
  return layout;
}

absl::Status CheckShared(const Layout& layout, absl::string_view name) {
  const Adapter* first = FindAdapter(layout.nodes[0]->adapters, name);
  for (const Node* node : layout.nodes) {
    const Adapter* adapter = FindAdapter(node->adapters, name);
    if (adapter == nullptr) {
      return absl::NotFoundError(absl::StrCat("node ", node->name, " has no adapter ", name));
    }
    if (adapter->network_id != first->network_id) {
      return absl::FailedPreconditionError(absl::StrCat(
          name, " is on network ", first->network_id, " on node ", layout.nodes[0]->name,
          " but on network ", adapter->network_id, " on node ", node->name));
    }
  }
  return absl::OkStatus();
}

// Only an adapter that every node has, on the same network, can carry a table.
absl::StatusOr<std::vector<Table>> ChooseTables(const NetworkOption& option, const Layout& layout) {
  if (option.adapters == NetworkOption::Adapters::kNamed) {
    RETURN_IF_ERROR(CheckShared(layout, option.name));
    return std::vector<Table>{{.adapter = option.name}};
  }
  std::vector<Table> tables;
  absl::Status obstacle = absl::NotFoundError(layout.nodes[0]->name + " has none");
  for (const Adapter& adapter : layout.nodes[0]->adapters) {
    obstacle = CheckShared(layout, adapter.name);
    if (obstacle.ok()) tables.push_back({.adapter = adapter.name});
  }
  if (tables.empty()) return WithContext(obstacle, "the step's nodes share no adapter");
  if (option.adapters == NetworkOption::Adapters::kFirst) tables.resize(1);
  return tables;
}

// Gives each node its endpoint for `table`, unless the step could not fit even on idle nodes.
absl::Status AddEndpoints(const Layout& layout, const Table& table, proto::StepDetails& details) {
  std::bitset<UINT16_MAX + 1> lids;
  for (int i = 0; i < std::ssize(layout.nodes); ++i) {
    const Node& node = *layout.nodes[i];
    const Adapter& adapter = *FindAdapter(node.adapters, table.adapter);
    if (layout.task_counts[i] > adapter.windows->size()) {
      return absl::OutOfRangeError(absl::StrCat(
          "the step has ", layout.task_counts[i], " tasks on node ", node.name, ", whose ",
          adapter.name, " has only ", adapter.windows->size(), " windows"));
    }
    if (lids[adapter.lid]) {
      return absl::FailedPreconditionError(
          absl::StrCat("node ", node.name, " shares lid ", adapter.lid, " with another node"));
    }
    lids[adapter.lid] = true;
    proto::Endpoint& endpoint = *details.mutable_nodes(i)->add_endpoints();
    endpoint.set_lid(adapter.lid);
    endpoint.set_network_id(adapter.network_id);
    endpoint.set_position(&adapter - node.adapters.data());
    if (!adapter.interface.empty()) endpoint.set_interface(adapter.interface);
    if (!adapter.address.empty()) endpoint.set_address(adapter.address);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Layout> OutlineStep(const absl::flat_hash_map<std::string, Node>& declared,
                                   const NetworkOption& option, absl::Span<const std::string> nodes,
                                   absl::Span<const std::vector<uint32_t>> tasks, Step& step) {
  ASSIGN_OR_RETURN(Layout layout, MakeLayout(declared, nodes, tasks));
  ASSIGN_OR_RETURN(step.info.tables, ChooseTables(option, layout));
  for (const Node* node : layout.nodes) step.details.add_nodes()->set_name(node->name);
  for (const Table& table : step.info.tables) {
    RETURN_IF_ERROR(AddEndpoints(layout, table, step.details));
  }
  return layout;
}

}  // namespace wireup::federation
