#include "drivers/federation/tables.h"

#include <algorithm>
#include <utility>

#include "common/status.h"

namespace wireup::federation {
namespace {

// Tries `attempt` on one window after another, and keeps the first failure.
class Patience {
 public:
  Patience(int rounds, Clock& clock) : rounds_(rounds), clock_(clock) {}

  template <typename Attempt>
  bool Try(const LocalWindows& windows, uint16_t id, Attempt attempt) {
    absl::Status result;
    for (int round = 0; round < rounds_; ++round) {
      result = attempt();
      if (result.ok()) return true;
      if (rounds_ > 1) clock_.Sleep(absl::Seconds(1));
    }
    rounds_ = std::min(rounds_, kHastyRounds);
    failure_.Update(WithContext(result, "window ", id, " of ", windows.adapter));
    return false;
  }

  const absl::Status& failure() const { return failure_; }

 private:
  int rounds_;
  Clock& clock_;
  absl::Status failure_;
};

absl::Status Disagreement(absl::string_view what) {
  return absl::FailedPreconditionError(absl::StrCat("this node's ", kDeclarationFileName,
                                                    " and the controller's disagree about ", what));
}

absl::Status CheckDeclared(const LocalTable& table, const std::vector<Adapter>& adapters) {
  const std::string& name = table.windows.adapter;
  const Adapter* adapter = FindAdapter(adapters, name);
  if (adapter == nullptr) return Disagreement(absl::StrCat("whether it has an adapter ", name));
  const proto::Endpoint& endpoint = table.endpoint();
  if (adapter - adapters.data() != endpoint.position()) {
    return Disagreement("the order of its adapters");
  }
  if (adapter->windows == nullptr) return absl::OkStatus();
  if (adapter->interface != endpoint.interface() || adapter->address != endpoint.address()) {
    return Disagreement(absl::StrCat("the interface or address of ", name));
  }
  for (const uint16_t id : table.windows.ids) {
    if (!HasWindow(*adapter, id)) return Disagreement(absl::StrCat("window ", id, " of ", name));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<LocalTable>> FindLocalTables(const Step& step, const NodeStep& launch,
                                                        absl::string_view node_name,
                                                        const std::vector<Adapter>& adapters) {
  const auto& nodes = step.details.nodes();
  const auto node = static_cast<uint32_t>(
      std::find_if(nodes.begin(), nodes.end(),
                   [&](const proto::StepNode& each) { return each.name() == node_name; }) -
      nodes.begin());
  std::vector<uint32_t> tasks;
  for (uint32_t task = 0; task < step.task_nodes.size(); ++task) {
    if (step.task_nodes[task] == node) tasks.push_back(task);
  }
  std::vector<uint32_t> launched;
  if (launch.node_index < launch.layout.task_ids.size()) {
    launched = launch.layout.task_ids[launch.node_index];
  }
  std::sort(launched.begin(), launched.end());
  if (tasks.empty() || tasks != launched) {
    return absl::InvalidArgumentError(
        absl::StrCat("the step's table is for other tasks than those launched on ", node_name));
  }

  std::vector<LocalTable> tables;
  for (int index = 0; index < std::ssize(step.info.tables); ++index) {
    LocalTable table = {.step = &step,
                        .index = index,
                        .node = static_cast<int>(node),
                        .manager_pid = launch.manager_pid};
    table.windows = {.adapter = table.table().adapter,
                     .position = table.endpoint().position(),
                     .key = step.info.key,
                     .uid = launch.uid};
    std::vector<uint16_t>& ids = table.windows.ids;
    for (const uint32_t task : tasks) ids.push_back(table.table().entries[task].window);
    if (WindowList(ids)->size() != ids.size()) {
      return absl::InvalidArgumentError("the step's table gives two tasks one window");
    }
    RETURN_IF_ERROR(CheckDeclared(table, adapters));
    tables.push_back(std::move(table));
  }
  return tables;
}

absl::Status AwaitWindows(Backend& backend, const LocalWindows& windows, Clock& clock) {
  Patience patience(kPatientRounds, clock);
  for (const uint16_t id : windows.ids) {
    patience.Try(windows, id, [&] { return backend.CheckUnloaded(windows, id); });
  }
  return WithContext(patience.failure(), "a window did not become free");
}

absl::Status LoadTable(Backend& backend, const LocalTable& table,
                       const std::vector<Location>& locations) {
  const std::string& adapter = table.windows.adapter;
  if (table.step->info.bulk_transfer) {
    ASSIGN_OR_RETURN(const size_t steps, backend.BulkSteps(adapter));
    if (steps >= kMaxBulkSteps) {
      return absl::ResourceExhaustedError(
          absl::StrCat(steps, " steps already use bulk transfer on ", adapter));
    }
  }
  return WithContext(backend.Load(table, locations), "cannot load the table of ", adapter);
}

absl::Status UnloadTables(Backend& backend, std::vector<LocalWindows>& tables, int rounds,
                          Clock& clock) {
  Patience patience(rounds, clock);
  absl::Status status;
  std::erase_if(tables, [&](const LocalWindows& windows) {
    bool unloaded = true;
    for (const uint16_t id : windows.ids) {
      unloaded &= patience.Try(windows, id, [&] {
        return backend.Unload(windows, id).ok() ? absl::OkStatus() : backend.Clean(windows, id);
      });
    }
    const absl::Status result = unloaded ? backend.ForgetTable(windows) : patience.failure();
    status.Update(result);
    return result.ok();
  });
  return WithContext(status, "cannot unload");
}

}  // namespace wireup::federation
