#include "drivers/federation/unloading.h"

#include <set>
#include <string>
#include <utility>

#include "common/log.h"
#include "common/ranges.h"
#include "drivers/federation/linux/backend.h"

namespace wireup::federation {
namespace {

// A window of the dead step `name` may have come free, and be a live step's by now. This takes
// those out of `tables`, and returns false if it cannot read every live step's record.
bool DropWindowsOfLiveSteps(const RecordStore& store, const std::string& name,
                            std::vector<LocalWindows>& tables) {
  const absl::StatusOr<std::set<std::string>> names = store.Names();
  bool complete = names.ok();
  for (const std::string& other : names.value_or(std::set<std::string>())) {
    if (other == name || store.TryAcquire(other).ok()) continue;
    proto::LoadRecord record;
    if (const absl::Status status = store.Load(other, record); !status.ok() && store.Has(other)) {
      LogError(status.message());
      complete = false;
    }
    for (const proto::LoadedWindows& live : record.tables()) {
      for (LocalWindows& windows : tables) {
        if (windows.adapter != live.adapter()) continue;
        std::erase_if(windows.ids, [&](uint16_t id) { return std::ranges::count(live.ids(), id); });
      }
    }
  }
  std::erase_if(tables, [](const LocalWindows& windows) { return windows.ids.empty(); });
  return complete;
}

absl::Status UnloadDeadStep(const RecordStore& store, const std::string& name, Options options,
                            Clock& clock) {
  LogWarning("unloading the windows that step ", name.substr(0, name.rfind('.')), " left behind");
  proto::LoadRecord record;
  const absl::Status read = store.Load(name, record);
  if (read.ok()) {
    options.backend = record.backend();
    options.first_port = record.first_port();
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Backend> backend, NewBackend(options));
  std::vector<LocalWindows> tables;
  if (!read.ok()) {
    if (!absl::IsDataLoss(read)) return read;
    ASSIGN_OR_RETURN(const std::string copy, store.KeepDamaged(name));
    LogError(read.message(), "; it is kept as ", copy);
    tables = backend->LoadedWith(ParseDecimal(name.substr(name.rfind('.') + 1)).value_or(kNoKey));
  }
  for (const proto::LoadedWindows& table : record.tables()) {
    tables.push_back({.adapter = table.adapter(),
                      .position = table.position(),
                      .ids = {table.ids().begin(), table.ids().end()},
                      .key = static_cast<uint16_t>(record.key()),
                      .uid = record.uid()});
  }
  // The linux backend checks whose a window is before it uses force. The vendor's library does not.
  const bool may_use_force =
      DropWindowsOfLiveSteps(store, name, tables) || options.backend == kLinuxBackend;
  absl::Status status = UnloadTables(*backend, tables, Retry(1, clock), may_use_force);
  if (read.ok() && !status.ok()) status.Update(store.Save(name, WithTables(record, tables)));
  return status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> NewBackend(const Options& options,
                                                    std::vector<uint16_t> slurm_ports) {
  if (options.backend == kVendorBackend) return NewVendorBackend();
  return NewLinuxBackend(options, std::move(slurm_ports));
}

RecordStore NodeStore(const Options& options) {
  return RecordStore({.directory = options.directory,
                      .directory_mode = 0755,
                      .format = kLoadRecordFormat,
                      .record_suffix = ".lease",
                      .sync_on_save = false});
}

absl::StatusOr<FileLock> LockNode(const RecordStore& store) {
  RETURN_IF_ERROR(MakeDirectories(store.directory()));
  return FileLock::Acquire(store.directory() + "/lock");
}

proto::LoadRecord WithTables(proto::LoadRecord record, const std::vector<LocalWindows>& tables) {
  record.clear_tables();
  for (const LocalWindows& windows : tables) {
    proto::LoadedWindows& table = *record.add_tables();
    table.set_adapter(windows.adapter);
    table.set_position(windows.position);
    table.mutable_ids()->Add(windows.ids.begin(), windows.ids.end());
  }
  return record;
}

absl::Status UnloadTables(Backend& backend, std::vector<LocalWindows>& tables, Retry retry,
                          bool may_use_force) {
  absl::Status status;
  std::erase_if(tables, [&](const LocalWindows& windows) {
    bool unloaded = true;
    for (const uint16_t id : windows.ids) {
      unloaded &= retry.Try(windows, id, [&] {
        const absl::Status result = backend.Unload(windows, id);
        return result.ok() || !may_use_force ? result : backend.Clean(windows, id);
      });
    }
    const absl::Status result = unloaded ? backend.ForgetTable(windows) : retry.failure();
    status.Update(result);
    return result.ok();
  });
  return WithContext(status, "cannot unload");
}

absl::Status SweepNode(const Options& options, Clock& clock) {
  const RecordStore store = NodeStore(options);
  ASSIGN_OR_RETURN(const FileLock node_lock, LockNode(store));
  return store.Sweep([&](const std::string& name) {
    RETURN_IF_ERROR(RemoveFile(store.Path(name, kTableSuffix)));
    return store.Has(name) ? UnloadDeadStep(store, name, options, clock) : absl::OkStatus();
  });
}

}  // namespace wireup::federation
