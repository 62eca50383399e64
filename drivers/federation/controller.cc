#include "drivers/federation/controller.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/log.h"
#include "common/net/address.h"
#include "common/status.h"
#include "drivers/federation/backend.h"
#include "drivers/registry.h"

namespace wireup::federation {
namespace {

constexpr absl::Duration kLongestReviewInterval = absl::Minutes(1);

constexpr int kReservedKeys = 256;

std::string NameOf(const Step& step) {
  return absl::StrCat("step ", step.details.job_id(), ".", step.details.step_id());
}

// The declared nodes, and those that only an imported fed_state knows.
absl::StatusOr<std::vector<Node>> KnownNodes(const std::string& configuration_directory,
                                             absl::string_view imported_state,
                                             absl::Status& first_problem) {
  const auto note = [&first_problem](const absl::Status& problem) {
    LogError("ignoring a bad setting: ", problem.message());
    first_problem.Update(problem);
  };
  ASSIGN_OR_RETURN(const AdapterConfig config, AdapterConfig::Read(configuration_directory, note));
  ASSIGN_OR_RETURN(std::vector<Node> nodes, config.Nodes());
  if (imported_state.empty()) return nodes;
  ASSIGN_OR_RETURN(const FedState state, ParseFedState(imported_state));
  for (const NodeInfo& info : state.nodes) {
    Node& node = nodes.emplace_back(Node{.name = info.name});
    for (const AdapterInfo& adapter : info.adapters) {
      Adapter converted = AdapterFromInfo(adapter);
      if (FindAdapter(node.adapters, converted.name) == nullptr) {
        node.adapters.push_back(std::move(converted));
      }
    }
  }
  return nodes;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Controller>> Controller::Start(const SwitchHost& host, bool recover,
                                                              size_t description_bytes,
                                                              Clock& clock) {
  std::unique_ptr<Controller> controller(new Controller(host, description_bytes, clock));
  if (recover) RETURN_IF_ERROR(controller->Restore());
  RETURN_IF_ERROR(controller->Reconfigure(host));
  if (!recover) RETURN_IF_ERROR(controller->Clear());
  return controller;
}

Controller::~Controller() {
  const MutexLock lock(mutex_);
  stopping_ = true;
}

absl::Status Controller::Restore() {
  const MutexLock lock(mutex_);
  const std::string fix =
      absl::StrCat("to rebuild the state from Slurm's steps, move ", files_.directory(), " away");
  const auto record = files_.ReadMain();
  RETURN_IF_ERROR(WithFix(record.status(), fix));
  bool some_were_empty = false;
  absl::StatusOr<std::vector<Allocation>> allocations = files_.ReadSteps(some_were_empty);
  RETURN_IF_ERROR(WithFix(allocations.status(), fix));

  files_are_complete_ = record->has_value() && !some_were_empty;
  if (record->has_value()) {
    imported_state_ = (*record)->imported_state();
    allocator_.set_next_key((*record)->next_key());
  } else {
    ASSIGN_OR_RETURN(imported_state_, files_.ReadOldState());
    if (!imported_state_.empty()) {
      ASSIGN_OR_RETURN(const FedState state, ParseFedState(imported_state_));
      allocator_.set_next_key(state.key_counter);
      LogInfo("imported ", state.nodes.size(), " nodes from fed_state");
    }
  }

  const uint16_t saved_key = allocator_.next_key();
  for (Allocation& allocation : *allocations) {
    const std::shared_ptr<const Step> step = allocation.step;
    last_serial_ = std::max(last_serial_, step->details.serial());
    if (allocator_.Hold(std::move(allocation)).ok()) {
      orphans_.emplace(step->details.serial(), step);
    } else {
      // A later step has its windows, so it had ended. A power cut undid the removal of its file.
      RETURN_IF_ERROR(files_.RemoveStep(step->info.key));
    }
  }
  allocator_.set_next_key(saved_key);
  return absl::OkStatus();
}

absl::Status Controller::Clear() {
  const MutexLock lock(mutex_);
  RETURN_IF_ERROR(files_.RemoveSteps());
  return WriteMain(allocator_.next_key());
}

absl::Status Controller::Reconfigure(const SwitchHost& host) {
  const MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(Options options, ReadOptions(host.settings, VendorBuiltIn()));
  config_problem_ = absl::OkStatus();
  addresses_.Clear();
  ASSIGN_OR_RETURN(std::vector<Node> nodes,
                   KnownNodes(host.configuration_directory, imported_state_, config_problem_));
  LogInfo("handing out the windows of ", nodes.size(), " nodes for the ", options.backend,
          " backend");
  allocator_.SetNodes(std::move(nodes));
  options_ = std::move(options);
  host_ = host;
  return absl::OkStatus();
}

// An address that is not known here stays empty, and each of the step's nodes looks it up.
void Controller::AddAddresses(const StepRequest& request, proto::StepDetails& details) {
  if (options_.backend != kLinuxBackend) return;
  details.set_first_port(options_.first_port);
  std::vector<proto::StepNode*> wanted;
  std::vector<std::string> names;
  for (proto::StepNode& node : *details.mutable_nodes()) {
    if (!NeedsSlurmAddress(node)) continue;
    const auto dynamic = request.dynamic_addresses.find(node.name());
    if (dynamic == request.dynamic_addresses.end()) {
      wanted.push_back(&node);
      names.push_back(node.name());
    } else if (net::IpAddress::Parse(dynamic->second).ok()) {
      node.set_slurm_address(dynamic->second);
    }
  }
  std::vector<std::string> found = addresses_.Find(names);
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i]->set_slurm_address(std::move(found[i]));
}

absl::StatusOr<std::string> Controller::Allocate(const StepRequest& request) {
  const MutexLock lock(mutex_);
  absl::StatusOr<Step> plan =
      allocator_.Plan(request.network, request.layout.nodes, request.layout.task_ids);
  if (absl::IsNotFound(plan.status()) && !config_problem_.ok()) {
    return WithFix(plan.status(), absl::StrCat("the cause may be: ", config_problem_.message()));
  }
  ASSIGN_OR_RETURN(Step planned, std::move(plan));
  if (planned.info.tables.empty()) return PackStep(planned, description_bytes_);

  // Steps that have ended leave no file, so only the time keeps serials apart after a restart.
  last_serial_ = std::max<uint64_t>(last_serial_ + 1, absl::ToUnixNanos(clock_.Now()));
  planned.details.set_serial(last_serial_);
  planned.details.set_job_id(request.job_id);
  planned.details.set_step_id(request.step_id);
  AddAddresses(request, planned.details);
  ASSIGN_OR_RETURN(std::string job_info, PackStep(planned, description_bytes_));

  const auto step = std::make_shared<const Step>(std::move(planned));
  RETURN_IF_ERROR(allocator_.Hold({.step = step}));
  absl::Status saved = ReserveKey(step->info.key);
  if (saved.ok()) saved = files_.WriteStep({.step = step}, job_info);
  if (!saved.ok()) {
    allocator_.Release(*step);
    return absl::InternalError(saved.message());  // Never Unavailable, or srun would wait.
  }
  if (host_.trace) LogInfo(NameOf(*step), " has key ", step->info.key);
  return job_info;
}

absl::Status Controller::Recover(absl::string_view job_info) {
  PackReader reader(job_info);
  ASSIGN_OR_RETURN(Step unpacked, UnpackStep(reader, description_bytes_));
  if (unpacked.info.tables.empty()) return absl::OkStatus();
  const auto step = std::make_shared<const Step>(std::move(unpacked));
  const MutexLock lock(mutex_);
  last_serial_ = std::max(last_serial_, step->details.serial());
  orphans_.erase(step->details.serial());
  if (allocator_.Find(*step) == nullptr) {
    if (files_are_complete_) return absl::OkStatus();
    RETURN_IF_ERROR(WithContext(allocator_.Hold({.step = step}), NameOf(*step)));
    // The step runs even if its file cannot be written, and Slurm must still release it.
    const absl::Status saved = files_.WriteStep({.step = step}, job_info);
    if (!saved.ok()) LogError(saved.message());
  }
  const absl::Status declared = allocator_.CheckDeclared(*step);
  if (!declared.ok()) LogWarning(NameOf(*step), " runs on, but ", declared.message());
  return absl::OkStatus();
}

absl::Status Controller::Release(absl::string_view job_info) {
  PackReader reader(job_info);
  ASSIGN_OR_RETURN(const StepIdentity step, UnpackStepIdentity(reader, description_bytes_));
  const MutexLock lock(mutex_);
  const Allocation* allocation = allocator_.Find(step);
  if (allocation == nullptr) return absl::OkStatus();
  if (host_.trace) LogInfo(NameOf(*allocation->step), " has given back key ", step.key);
  allocator_.Release(*allocation->step);
  return files_.RemoveStep(step.key);
}

absl::Status Controller::WriteMain(uint32_t next_key) {
  reserved_from_.reset();
  proto::MainRecord record;
  record.set_next_key(next_key);
  record.set_imported_state(imported_state_);
  RETURN_IF_ERROR(files_.WriteMain(record));
  files_are_complete_ = true;
  return absl::OkStatus();
}

// The main file counts a block of keys as used before any is given out. So it is seldom written,
// and yet no key comes back after a crash.
absl::Status Controller::ReserveKey(uint16_t key) {
  if (reserved_from_ && (key + kMaxKey - *reserved_from_) % kMaxKey < kReservedKeys) {
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(WriteMain((key - 1 + kReservedKeys) % kMaxKey + 1));
  reserved_from_ = key;
  return absl::OkStatus();
}

absl::Status Controller::Save() {
  const MutexLock lock(mutex_);
  stopping_ = true;  // From now on the files belong to the next controller.
  return WriteMain(allocator_.next_key());
}

std::vector<std::string> Controller::NodesOfOrphan(const Step& step) {
  std::vector<std::string> names;
  const Allocation* allocation = allocator_.Find(step);
  if (allocation == nullptr) orphans_.erase(step.details.serial());
  if (stopping_ || !orphans_.contains(step.details.serial())) return names;
  for (int i = 0; i < step.details.nodes_size(); ++i) {
    if (!allocation->released_nodes.contains(i)) names.push_back(step.details.nodes(i).name());
  }
  return names;
}

bool Controller::ReviewOrphans() {
  absl::flat_hash_map<uint64_t, std::shared_ptr<const Step>> orphans;
  decltype(SwitchHost::nodes_without_step) nodes_without_step;
  {
    const MutexLock lock(mutex_);
    orphans = orphans_;
    nodes_without_step = host_.nodes_without_step;
  }
  for (const auto& [serial, step] : orphans) {
    std::vector<std::string> nodes;
    {
      const MutexLock lock(mutex_);
      nodes = NodesOfOrphan(*step);
    }
    if (nodes.empty()) continue;
    nodes = nodes_without_step(step->details.job_id(), step->details.step_id(), nodes);

    const MutexLock lock(mutex_);
    if (nodes.empty() || NodesOfOrphan(*step).empty()) continue;
    allocator_.Release(*step, nodes);
    const Allocation* allocation = allocator_.Find(*step);
    if (allocation == nullptr) {
      LogInfo(NameOf(*step), ", which Slurm had lost, has ended: key ", step->info.key, " is free");
      orphans_.erase(serial);
    }
    const absl::Status saved =
        allocation == nullptr ? files_.RemoveStep(step->info.key) : files_.WriteStep(*allocation);
    if (!saved.ok()) LogError(saved.message());
  }
  const MutexLock lock(mutex_);
  return !orphans_.empty();
}

void Controller::WatchOrphans(absl::Duration first_wait) {
  const MutexLock lock(mutex_);
  if (orphans_.empty()) return;
  watcher_.emplace(kLongestReviewInterval, [this, first_wait, wait = first_wait]() mutable {
    if (ReviewOrphans()) watcher_->RunWithin(wait += first_wait);
  });
  watcher_->RunWithin(first_wait);
}

}  // namespace wireup::federation
