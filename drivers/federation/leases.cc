#include "drivers/federation/leases.h"

#include <set>
#include <utility>

#include "absl/strings/strip.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/federation/tables.h"

namespace wireup::federation {

Lease::Lease(std::string stem, FileLock lock, proto::LeaseRecord record)
    : stem_(std::move(stem)), lock_(std::move(lock)), record_(std::move(record)) {
  for (const proto::LoadedWindows& table : record_.tables()) {
    tables_.push_back({.adapter = table.adapter(),
                       .position = table.position(),
                       .ids = {table.ids().begin(), table.ids().end()},
                       .key = static_cast<uint16_t>(record_.key()),
                       .uid = record_.uid()});
  }
}

absl::StatusOr<Lease> Lease::Take(const std::string& directory, proto::LeaseRecord record) {
  std::string stem =
      absl::StrCat(directory, "/", record.job_id(), ".", record.step_id(), ".", record.key());
  ASSIGN_OR_RETURN(const FileLock node_lock, LockNode(directory));
  ASSIGN_OR_RETURN(FileLock lock, FileLock::TryAcquire(stem + ".lock"));
  return Lease(std::move(stem), std::move(lock), std::move(record));
}

absl::Status Lease::Write() {
  record_.clear_tables();
  for (const LocalWindows& windows : tables_) {
    proto::LoadedWindows& table = *record_.add_tables();
    table.set_adapter(windows.adapter);
    table.set_position(windows.position);
    table.mutable_ids()->Add(windows.ids.begin(), windows.ids.end());
  }
  return SaveState(stem_ + ".lease", kLeaseFormat, record_);
}

absl::Status Lease::Add(const LocalWindows& windows) {
  tables_.push_back(windows);
  return Write();
}

absl::Status Lease::WriteTable(absl::string_view text) const {
  return ReplaceFile(table_path(), text, 0444);
}

absl::Status Lease::Unload(Backend& backend, int rounds, Clock& clock) {
  absl::Status status = UnloadTables(backend, tables_, rounds, clock);
  status.Update(RemoveFile(table_path()));
  if (!tables_.empty()) {
    status.Update(Write());
    return status;
  }
  status.Update(RemoveFile(stem_ + ".lease"));
  status.Update(RemoveFile(stem_ + ".lock"));
  return status;
}

absl::StatusOr<FileLock> LockNode(const std::string& directory) {
  RETURN_IF_ERROR(MakeDirectories(directory));
  return FileLock::Acquire(directory + "/lock");
}

class Sweeper {
 public:
  // Sorts the step whose files start with `stem` among the dead or the living.
  absl::Status Examine(const std::string& stem) {
    absl::StatusOr<FileLock> lock = FileLock::TryAcquire(stem + ".lock");
    if (absl::IsUnavailable(lock.status())) {
      living_.push_back(stem);
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(lock.status());
    ASSIGN_OR_RETURN(proto::LeaseRecord record, Read(stem));
    dead_.push_back(Lease(stem, *std::move(lock), std::move(record)));
    return absl::OkStatus();
  }

  absl::Status UnloadTheDead(const std::string& directory, const BackendFactory& new_backend,
                             Clock& clock) {
    if (dead_.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const auto in_use, WindowsOfTheLiving());
    absl::Status status;
    for (Lease& lease : dead_) {
      // A window that came free meanwhile may be another step's by now.
      for (LocalWindows& windows : lease.tables_) {
        std::erase_if(windows.ids,
                      [&](uint16_t id) { return in_use.contains({windows.adapter, id}); });
      }
      std::erase_if(lease.tables_, [](const LocalWindows& table) { return table.ids.empty(); });
      Options loaded_with = {.directory = directory};
      if (!lease.tables_.empty()) {
        LogWarning("unloading the windows that step ", lease.record_.job_id(), ".",
                   lease.record_.step_id(), " left behind");
        loaded_with.backend = lease.record_.backend();
        loaded_with.first_port = lease.record_.first_port();
      }
      const auto backend = new_backend(loaded_with);
      status.Update(backend.ok() ? lease.Unload(**backend, /*rounds=*/1, clock) : backend.status());
    }
    return status;
  }

 private:
  // A step that has loaded nothing has no record.
  static absl::StatusOr<proto::LeaseRecord> Read(const std::string& stem) {
    proto::LeaseRecord record;
    const absl::Status status = LoadState(stem + ".lease", kLeaseFormat, record);
    if (!absl::IsNotFound(status)) RETURN_IF_ERROR(status);
    return record;
  }

  absl::StatusOr<std::set<std::pair<std::string, uint16_t>>> WindowsOfTheLiving() const {
    std::set<std::pair<std::string, uint16_t>> windows;
    for (const std::string& stem : living_) {
      ASSIGN_OR_RETURN(const proto::LeaseRecord record, Read(stem));
      for (const proto::LoadedWindows& table : record.tables()) {
        for (const uint32_t id : table.ids()) windows.emplace(table.adapter(), id);
      }
    }
    return windows;
  }

  std::vector<std::string> living_;
  std::vector<Lease> dead_;
};

absl::Status SweepLeases(const std::string& directory, const BackendFactory& new_backend,
                         Clock& clock) {
  ASSIGN_OR_RETURN(const FileLock node_lock, LockNode(directory));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory(directory));
  Sweeper sweeper;
  absl::Status status;
  for (absl::string_view name : names) {
    if (absl::ConsumeSuffix(&name, ".lock")) {
      status.Update(sweeper.Examine(absl::StrCat(directory, "/", name)));
    }
  }
  status.Update(sweeper.UnloadTheDead(directory, new_backend, clock));
  return status;
}

}  // namespace wireup::federation
