#include "drivers/federation/window_allocator.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/status.h"
#include "drivers/federation/step_outline.h"

namespace wireup::federation {

void WindowAllocator::SetNodes(std::vector<Node> nodes) {
  nodes_.clear();
  nodes_.reserve(nodes.size());
  adapter_names_.clear();
  for (Node& node : nodes) {
    for (const Adapter& adapter : node.adapters) adapter_names_.insert(adapter.name);
    std::string name = node.name;
    nodes_.emplace(std::move(name), std::move(node));
  }
}

absl::StatusOr<Step> WindowAllocator::Plan(absl::string_view network,
                                           absl::Span<const std::string> nodes,
                                           absl::Span<const std::vector<uint32_t>> tasks) const {
  const NetworkOption option = ParseNetworkOption(network, adapter_names_);
  Step step;
  if (option.adapters == NetworkOption::Adapters::kNone) return step;

  ASSIGN_OR_RETURN(Layout layout, OutlineStep(nodes_, option, nodes, tasks, step));

  // The step would fit on idle nodes, so any failure from here on means that it must wait.
  struct Cursor {
    const Adapter* adapter;
    const Usage* usage;
    size_t next = 0;
  };
  for (Table& table : step.info.tables) {
    std::vector<Cursor> cursors;
    cursors.reserve(layout.nodes.size());
    for (const Node* node : layout.nodes) {
      cursors.push_back(
          {FindAdapter(node->adapters, table.adapter), &UsageOf(node->name, table.adapter)});
      if (option.bulk_transfer && cursors.back().usage->bulk_steps >= kMaxBulkSteps) {
        return absl::UnavailableError(absl::StrCat(kMaxBulkSteps, " steps use bulk transfer on ",
                                                   table.adapter, " of node ", node->name));
      }
    }
    table.entries.reserve(layout.task_nodes.size());
    for (const uint32_t node : layout.task_nodes) {
      auto& [adapter, usage, next] = cursors[node];
      const std::vector<uint16_t>& windows = *adapter->windows;
      while (next < windows.size() && usage->IsBusy(windows[next])) ++next;
      if (next == windows.size()) {
        return absl::UnavailableError(absl::StrCat("too few windows are free on ", table.adapter,
                                                   " of node ", layout.nodes[node]->name));
      }
      const auto task = static_cast<uint16_t>(table.entries.size());
      table.entries.push_back({task, adapter->lid, windows[next++]});
    }
  }
  ASSIGN_OR_RETURN(step.info.key, FreeKey());
  step.info.description = absl::StrCat("slurm federation driver key=", step.info.key);
  step.info.bulk_transfer = option.bulk_transfer;
  step.task_nodes = std::move(layout.task_nodes);
  return step;
}

absl::StatusOr<uint16_t> WindowAllocator::FreeKey() const {
  if (allocations_.size() == kMaxKey) return absl::UnavailableError("every key is in use");
  uint16_t key = next_key_;
  while (allocations_.contains(key)) key = key % kMaxKey + 1;
  return key;
}

void WindowAllocator::set_next_key(uint32_t counter) {
  next_key_ = std::max(counter % (kMaxKey + 1), 1U);
}

const WindowAllocator::Usage& WindowAllocator::UsageOf(absl::string_view node,
                                                       absl::string_view adapter) const {
  if (const auto found = usage_.find(node); found != usage_.end()) {
    for (const Usage& usage : found->second) {
      if (usage.adapter == adapter) return usage;
    }
  }
  static const Usage& idle = *new Usage;
  return idle;
}

absl::Status WindowAllocator::CheckFree(const Allocation& allocation) const {
  const Step& step = *allocation.step;
  if (allocations_.contains(step.info.key)) {
    return absl::AlreadyExistsError(absl::StrCat("key ", step.info.key, " is another step's"));
  }
  for (const Table& table : step.info.tables) {
    std::vector<const Usage*> usages;
    for (const proto::StepNode& node : step.details.nodes()) {
      usages.push_back(&UsageOf(node.name(), table.adapter));
    }
    for (const TableEntry& entry : table.entries) {
      const uint32_t node = step.task_nodes[entry.task];
      if (usages[node]->IsBusy(entry.window) && !allocation.released_nodes.contains(node)) {
        return absl::AlreadyExistsError(
            absl::StrCat("window ", entry.window, " of ", table.adapter, " on node ",
                         step.details.nodes(static_cast<int>(node)).name(), " is another step's"));
      }
    }
  }
  return absl::OkStatus();
}

void WindowAllocator::SetBusy(const Step& step, const absl::flat_hash_set<uint32_t>& skipped,
                              bool busy) {
  for (const Table& table : step.info.tables) {
    // A node's vector may move when the map grows, but its elements stay where they are.
    std::vector<Usage*> usages(step.details.nodes_size());
    for (int i = 0; i < step.details.nodes_size(); ++i) {
      if (skipped.contains(i)) continue;
      std::vector<Usage>& all = usage_[step.details.nodes(i).name()];
      const auto found = std::find_if(all.begin(), all.end(), [&](const Usage& usage) {
        return usage.adapter == table.adapter;
      });
      usages[i] = found != all.end() ? &*found : &all.emplace_back(Usage{.adapter = table.adapter});
      if (step.info.bulk_transfer) usages[i]->bulk_steps += busy ? 1 : -1;
    }
    for (const TableEntry& entry : table.entries) {
      Usage* usage = usages[step.task_nodes[entry.task]];
      if (usage == nullptr) continue;
      if (entry.window >= usage->busy.size()) usage->busy.resize(entry.window / 64 * 64 + 64);
      usage->busy[entry.window] = busy;
    }
  }
}

absl::Status WindowAllocator::Hold(Allocation allocation) {
  RETURN_IF_ERROR(CheckFree(allocation));
  const uint16_t key = allocation.step->info.key;
  SetBusy(*allocation.step, allocation.released_nodes, /*busy=*/true);
  allocations_.emplace(key, std::move(allocation));
  set_next_key(key + 1);
  return absl::OkStatus();
}

absl::Status WindowAllocator::CheckDeclared(const Step& step) const {
  for (const Table& table : step.info.tables) {
    for (const TableEntry& entry : table.entries) {
      const std::string& name =
          step.details.nodes(static_cast<int>(step.task_nodes[entry.task])).name();
      const auto node = nodes_.find(name);
      const Adapter* adapter =
          node == nodes_.end() ? nullptr : FindAdapter(node->second.adapters, table.adapter);
      if (adapter == nullptr || !HasWindow(*adapter, entry.window)) {
        return absl::NotFoundError(absl::StrCat("window ", entry.window, " of ", table.adapter,
                                                " on node ", name, " is not declared"));
      }
    }
  }
  return absl::OkStatus();
}

const Allocation* WindowAllocator::Find(StepIdentity step) const {
  const auto found = allocations_.find(step.key);
  if (found == allocations_.end()) return nullptr;
  return found->second.step->details.serial() == step.serial ? &found->second : nullptr;
}

void WindowAllocator::Release(const Step& step, absl::Span<const std::string> nodes) {
  if (Find(step) == nullptr) return;
  const auto entry = allocations_.find(step.info.key);
  auto& [held, released] = entry->second;
  const absl::flat_hash_set<absl::string_view> named(nodes.begin(), nodes.end());
  absl::flat_hash_set<uint32_t> untouched;
  for (int i = 0; i < held->details.nodes_size(); ++i) {
    if (!named.contains(held->details.nodes(i).name()) || !released.insert(i).second) {
      untouched.insert(i);
    }
  }
  SetBusy(*held, untouched, /*busy=*/false);
  if (std::ssize(released) == held->details.nodes_size()) allocations_.erase(entry);
}

void WindowAllocator::Release(const Step& step) {
  if (const Allocation* allocation = Find(step)) {
    SetBusy(*allocation->step, allocation->released_nodes, /*busy=*/false);
    allocations_.erase(uint16_t{step.info.key});  // A copy, since `step` may go with the entry.
  }
}

}  // namespace wireup::federation
