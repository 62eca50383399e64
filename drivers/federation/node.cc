#include "drivers/federation/node.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "common/file.h"
#include "common/log.h"
#include "common/status.h"

namespace wireup::federation {
namespace {

absl::Status Disagreement(absl::string_view what) {
  return absl::FailedPreconditionError(absl::StrCat("this node's ", kAdapterConfigFileName,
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

// Destruction without Finish() leaves the windows to the next sweep.
class LoadedStep final : public SwitchStep {
 public:
  LoadedStep(std::unique_ptr<Backend> backend, const Options& options, const NodeStep& launch,
             uint16_t key, Clock& clock)
      : backend_(std::move(backend)),
        store_(NodeStore(options)),
        name_(absl::StrCat(launch.job_id, ".", launch.step_id, ".", key)),
        clock_(clock) {
    record_.set_key(key);
    record_.set_uid(launch.uid);
    record_.set_job_id(launch.job_id);
    record_.set_step_id(launch.step_id);
    record_.set_backend(options.backend);
    record_.set_first_port(options.first_port);
  }

  absl::Status Lock() {
    ASSIGN_OR_RETURN(const FileLock node_lock, LockNode(store_));
    ASSIGN_OR_RETURN(RecordStore::Lock lock, store_.TryAcquire(name_));
    lock_.emplace(std::move(lock));
    return absl::OkStatus();
  }

  // After an error, Finish() unloads what was loaded.
  absl::Status Load(std::vector<LocalTable>& tables, uint32_t first_task) {
    std::vector<std::vector<Location>> locations;
    for (const LocalTable& table : tables) {
      ASSIGN_OR_RETURN(locations.emplace_back(), backend_->Locate(table));
    }
    for (LocalTable& table : tables) RETURN_IF_ERROR(LoadTable(table, locations[table.index]));
    std::string text;
    for (size_t task = 0; task < locations[0].size(); ++task) {
      for (const LocalTable& table : tables) {
        const Location& location = locations[table.index][task];
        absl::StrAppend(&text, first_task + task, " ", table.windows.adapter, " ", location.address,
                        " ", location.port, "\n");
      }
    }
    return ReplaceFile(table_path(), text, 0444);
  }

  Environment TaskEnvironment() const override {
    return {{"FEDERATION_KEY", absl::StrCat(record_.key())}, {"FEDERATION_TABLE", table_path()}};
  }

  absl::Status Finish() override {
    absl::Status status = UnloadTables(*backend_, loaded_, Retry(kRounds, clock_));
    status.Update(RemoveFile(table_path()));
    status.Update(loaded_.empty() ? store_.Remove(name_) : SaveRecord());
    lock_.reset();
    return status;
  }

 private:
  absl::Status LoadTable(LocalTable& table, std::vector<Location>& locations) {
    const LocalWindows& windows = table.windows;
    Retry retry(kRounds, clock_);
    for (const uint16_t id : windows.ids) {
      retry.Try(windows, id, [&] { return backend_->CheckUnloaded(windows, id); });
    }
    RETURN_IF_ERROR(WithContext(retry.failure(), "a window did not become free"));

    ASSIGN_OR_RETURN(const FileLock node_lock, LockNode(store_));
    if (table.step->info.bulk_transfer) {
      ASSIGN_OR_RETURN(const size_t steps, backend_->BulkSteps(windows.adapter));
      if (steps >= kMaxBulkSteps) {
        return absl::ResourceExhaustedError(
            absl::StrCat(steps, " steps already use bulk transfer on ", windows.adapter));
      }
    }
    RETURN_IF_ERROR(backend_->ReplaceBusyWindows(table, locations));
    // The record comes first, so that a sweep finds the windows if this process is killed.
    loaded_.push_back(windows);
    absl::Status status = SaveRecord();
    if (status.ok()) status = backend_->Load(table, locations);
    if (!status.ok()) loaded_.pop_back();
    return WithContext(status, "cannot load the table of ", windows.adapter);
  }

  absl::Status SaveRecord() const { return store_.Save(name_, WithTables(record_, loaded_)); }
  std::string table_path() const { return store_.Path(name_, kTableSuffix); }

  const std::unique_ptr<Backend> backend_;
  const RecordStore store_;
  const std::string name_;
  Clock& clock_;
  std::optional<RecordStore::Lock> lock_;
  proto::LoadRecord record_;  // Without its tables, which are `loaded_`.
  std::vector<LocalWindows> loaded_;
};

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

absl::StatusOr<std::vector<Adapter>> ReadNodeAdapters(const SwitchHost& host) {
  const auto log = [](const absl::Status& problem) {
    LogError("ignoring a bad setting: ", problem.message());
  };
  ASSIGN_OR_RETURN(const auto config, AdapterConfig::Read(host.configuration_directory, log));
  return config.AdaptersOf(host.node_name);
}

absl::StatusOr<std::unique_ptr<SwitchStep>> LoadStep(const SwitchHost& host, const Options& options,
                                                     const NodeStep& launch, const Step& step,
                                                     Clock& clock) {
  ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, NewBackend(options, host.slurm_ports));
  ASSIGN_OR_RETURN(const std::vector<Adapter> adapters, ReadNodeAdapters(host));
  ASSIGN_OR_RETURN(std::vector<LocalTable> tables,
                   FindLocalTables(step, launch, host.node_name, adapters));
  auto started =
      std::make_unique<LoadedStep>(std::move(backend), options, launch, step.info.key, clock);
  RETURN_IF_ERROR(started->Lock());
  const absl::Status loaded = started->Load(tables, launch.heterogeneous.task_offset);
  if (loaded.ok()) return started;
  if (const absl::Status undone = started->Finish(); !undone.ok()) LogError(undone.message());
  return loaded;
}

}  // namespace wireup::federation
