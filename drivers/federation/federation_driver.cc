#include "drivers/federation/federation_driver.h"

#include <utility>

#include "common/log.h"
#include "common/status.h"
#include "drivers/federation/controller.h"
#include "drivers/federation/leases.h"
#include "drivers/federation/linux/linux_backend.h"
#include "drivers/federation/tables.h"

namespace wireup::federation {
namespace {

class StepWithoutWindows final : public SwitchStep {
 public:
  Environment TaskEnvironment() const override { return {}; }
  absl::Status Finish() override { return absl::OkStatus(); }
};

class StepWithWindows final : public SwitchStep {
 public:
  StepWithWindows(std::unique_ptr<Backend> backend, Lease lease, uint16_t key, Clock& clock)
      : backend_(std::move(backend)), lease_(std::move(lease)), key_(key), clock_(clock) {}

  // After an error, Finish() unloads what was loaded.
  absl::Status Load(const std::vector<LocalTable>& tables, const std::string& directory,
                    uint32_t first_task) {
    std::vector<std::vector<Location>> locations;
    for (const LocalTable& table : tables) {
      ASSIGN_OR_RETURN(locations.emplace_back(), backend_->Locate(table));
    }
    for (const LocalTable& table : tables) {
      RETURN_IF_ERROR(AwaitWindows(*backend_, table.windows, clock_));
      ASSIGN_OR_RETURN(const FileLock node_lock, LockNode(directory));
      RETURN_IF_ERROR(LoadTable(*backend_, table, locations[table.index]));
      RETURN_IF_ERROR(lease_.Add(table.windows));
    }
    std::string text;
    for (size_t task = 0; task < locations[0].size(); ++task) {
      for (const LocalTable& table : tables) {
        const Location& location = locations[table.index][task];
        absl::StrAppend(&text, first_task + task, " ", table.windows.adapter, " ", location.address,
                        " ", location.port, "\n");
      }
    }
    return lease_.WriteTable(text);
  }

  Environment TaskEnvironment() const override {
    return {{"FEDERATION_KEY", absl::StrCat(key_)}, {"FEDERATION_TABLE", lease_.table_path()}};
  }

  absl::Status Finish() override { return lease_.Unload(*backend_, kPatientRounds, clock_); }

 private:
  std::unique_ptr<Backend> backend_;
  Lease lease_;
  uint16_t key_;
  Clock& clock_;
};

absl::StatusOr<Declaration> ReadDeclaration(const std::string& configuration_directory) {
  return Declaration::Read(configuration_directory + "/" + kDeclarationFileName);
}

absl::StatusOr<std::vector<Adapter>> OwnAdapters(const SwitchHost& host) {
  ASSIGN_OR_RETURN(const Declaration declaration, ReadDeclaration(host.configuration_directory));
  return declaration.AdaptersOf(host.node_name);
}

proto::LeaseRecord NewLeaseRecord(const NodeStep& launch, uint16_t key, const Options& options) {
  proto::LeaseRecord record;
  record.set_key(key);
  record.set_uid(launch.uid);
  record.set_job_id(launch.job_id);
  record.set_step_id(launch.step_id);
  record.set_backend(options.backend);
  record.set_first_port(options.first_port);
  return record;
}

}  // namespace

void FederationDriver::SkipJobInfo(PackReader& reader) const {
  SkipStep(reader, vendor_.description_bytes);
}

std::string FederationDriver::EmptyJobInfo() const {
  return PackStep({}, vendor_.description_bytes).value_or("");
}

absl::StatusOr<std::unique_ptr<SwitchController>> FederationDriver::StartController(
    const SwitchHost& host, bool recover) const {
  ASSIGN_OR_RETURN(std::unique_ptr<Controller> controller,
                   Controller::Start(host, recover, vendor_, clock_));
  controller->WatchOrphans();
  return controller;
}

// Several slurmd may share a machine, so each has a folder of its own.
absl::StatusOr<Options> FederationDriver::NodeOptions(const SwitchHost& host) const {
  ASSIGN_OR_RETURN(Options options, ReadOptions(host.settings, vendor_.built_in()));
  absl::StrAppend(&options.directory, "/", host.node_name);
  return options;
}

absl::StatusOr<std::unique_ptr<Backend>> FederationDriver::NewBackend(
    const Options& options, std::vector<uint16_t> slurm_ports) const {
  if (options.backend == kLinuxBackend) return NewLinuxBackend(options, std::move(slurm_ports));
  if (options.backend == kVendorBackend && vendor_.built_in()) return vendor_.new_backend();
  return absl::UnimplementedError(absl::StrCat("this build has no backend ", options.backend));
}

absl::Status FederationDriver::Sweep(const Options& options) const {
  return SweepLeases(
      options.directory, [this](const Options& loaded_with) { return NewBackend(loaded_with); },
      clock_);
}

absl::Status FederationDriver::StartNode(const SwitchHost& host, bool clean) const {
  ASSIGN_OR_RETURN(const Options options, NodeOptions(host));
  ASSIGN_OR_RETURN(const std::unique_ptr<Backend> backend, NewBackend(options));
  ASSIGN_OR_RETURN(const std::vector<Adapter> adapters, OwnAdapters(host));
  LogInfo("the ", options.backend, " backend serves this node's ", adapters.size(), " adapters");
  for (uint32_t position = 0; clean && position < adapters.size(); ++position) {
    const absl::Status cleaned = backend->CleanAdapter(adapters[position].name, position);
    if (!cleaned.ok()) LogWarning(cleaned.message());
  }
  return Sweep(options);
}

absl::StatusOr<std::unique_ptr<SwitchStep>> FederationDriver::StartStep(
    const SwitchHost& host, const NodeStep& launch, absl::string_view job_info) const {
  PackReader reader(job_info);
  ASSIGN_OR_RETURN(const Step step, UnpackStep(reader, vendor_.description_bytes));
  if (step.info.tables.empty()) return std::make_unique<StepWithoutWindows>();

  ASSIGN_OR_RETURN(const Options options, NodeOptions(host));
  ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, NewBackend(options, host.slurm_ports));
  ASSIGN_OR_RETURN(const std::vector<Adapter> adapters, OwnAdapters(host));
  ASSIGN_OR_RETURN(const std::vector<LocalTable> tables,
                   FindLocalTables(step, launch, host.node_name, adapters));
  if (const absl::Status swept = Sweep(options); !swept.ok()) LogWarning(swept.message());

  ASSIGN_OR_RETURN(Lease lease,
                   Lease::Take(options.directory, NewLeaseRecord(launch, step.info.key, options)));
  auto started = std::make_unique<StepWithWindows>(std::move(backend), std::move(lease),
                                                   step.info.key, clock_);
  const absl::Status loaded =
      started->Load(tables, options.directory, launch.heterogeneous.task_offset);
  if (loaded.ok()) return started;
  if (const absl::Status undone = started->Finish(); !undone.ok()) LogError(undone.message());
  return loaded;
}

absl::StatusOr<Diagnosis> FederationDriver::Diagnose(
    const Settings& settings, const std::string& configuration_directory) const {
  ASSIGN_OR_RETURN(const Options options, ReadOptions(settings, vendor_.built_in()));
  ASSIGN_OR_RETURN(const Declaration declaration, ReadDeclaration(configuration_directory));
  ASSIGN_OR_RETURN(const std::vector<Node> nodes, declaration.Nodes());
  const absl::StatusOr<std::unique_ptr<Backend>> backend = NewBackend(options);
  Diagnosis diagnosis = {.backend = options.backend};
  if (backend.ok()) {
    diagnosis.checks = (*backend)->Diagnose(nodes);
  } else {
    diagnosis.checks.push_back({"library", backend.status()});
  }
  return diagnosis;
}

absl::StatusOr<std::vector<Adapter>> FederationDriver::Discover(
    const Settings& settings, const std::string& slurm_address,
    const std::vector<std::string>& names) const {
  if (names.size() > kMaxAdapters) {
    return absl::InvalidArgumentError(
        absl::StrCat("a node has at most ", kMaxAdapters, " adapters"));
  }
  ASSIGN_OR_RETURN(const Options options, ReadOptions(settings, vendor_.built_in()));
  ASSIGN_OR_RETURN(const std::unique_ptr<Backend> backend, NewBackend(options));
  return backend->Discover(slurm_address, names);
}

}  // namespace wireup::federation
