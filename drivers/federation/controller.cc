#include "drivers/federation/controller.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "common/log.h"
#include "common/status.h"

namespace wireup::federation {
namespace {

// The first wait also lets srun launch a step that it was granted just before the crash.
constexpr std::chrono::seconds kFirstReview(5);
constexpr std::chrono::seconds kLongestReviewInterval(60);

constexpr int kReservedKeys = 256;

std::string NameOf(const Step& step) {
  return absl::StrCat("step ", step.details.job_id(), ".", step.details.step_id());
}

// The declared nodes, and those that only an imported fed_state knows.
absl::StatusOr<std::vector<Node>> KnownNodes(const std::string& configuration_directory,
                                             absl::string_view imported_state) {
  ASSIGN_OR_RETURN(const Declaration declaration,
                   Declaration::Read(configuration_directory + "/" + kDeclarationFileName));
  ASSIGN_OR_RETURN(std::vector<Node> nodes, declaration.Nodes());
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

std::vector<std::string> NodesStillHeld(const Holding& holding) {
  std::vector<std::string> names;
  for (int i = 0; i < holding.step->details.nodes_size(); ++i) {
    if (!holding.released_nodes.contains(i)) names.push_back(holding.step->details.nodes(i).name());
  }
  return names;
}

}  // namespace

Controller::Controller(const SwitchHost& host, VendorLibrary vendor, Clock& clock)
    : vendor_(vendor), journal_(host.state_directory, vendor.description_bytes), clock_(clock) {}

absl::StatusOr<std::unique_ptr<Controller>> Controller::Start(const SwitchHost& host, bool recover,
                                                              VendorLibrary vendor, Clock& clock) {
  std::unique_ptr<Controller> controller(new Controller(host, vendor, clock));
  if (recover) RETURN_IF_ERROR(controller->Restore());
  RETURN_IF_ERROR(controller->Reconfigure(host));
  if (!recover) RETURN_IF_ERROR(controller->Clear());
  return controller;
}

Controller::~Controller() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_.notify_all();
  if (watcher_.joinable()) watcher_.join();
}

absl::Status Controller::Restore() {
  const auto advise = [&](const absl::Status& status) {
    return absl::Status(status.code(),
                        absl::StrCat(status.message(), "; to rebuild the books from Slurm's steps,",
                                     " move ", journal_.directory(), " away"));
  };
  const auto record = journal_.ReadBooks();
  if (!record.ok()) return advise(record.status());
  absl::StatusOr<std::vector<Holding>> holdings = journal_.ReadSteps();
  if (!holdings.ok()) return advise(holdings.status());

  journal_is_complete_ = record->has_value();
  if (journal_is_complete_) {
    imported_state_ = (*record)->imported_state();
    books_.set_next_key((*record)->next_key());
  } else {
    ASSIGN_OR_RETURN(imported_state_, journal_.ReadOldState());
    if (!imported_state_.empty()) {
      ASSIGN_OR_RETURN(const FedState state, ParseFedState(imported_state_));
      books_.set_next_key(state.key_counter);
      LogInfo("imported ", state.nodes.size(), " nodes from fed_state");
    }
  }

  const uint16_t saved_key = books_.next_key();
  for (Holding& holding : *holdings) {
    const std::shared_ptr<const Step> step = holding.step;
    last_serial_ = std::max(last_serial_, step->details.serial());
    if (books_.Hold(std::move(holding)).ok()) {
      orphans_.emplace(step->details.serial(), step);
    } else {
      // A later step has its windows, so it was released, and only its file has come back.
      RETURN_IF_ERROR(journal_.RemoveStep(step->info.key));
    }
  }
  books_.set_next_key(saved_key);
  return absl::OkStatus();
}

absl::Status Controller::Clear() {
  RETURN_IF_ERROR(journal_.RemoveSteps());
  return WriteBooks(books_.next_key());
}

absl::Status Controller::Reconfigure(const SwitchHost& host) {
  const std::lock_guard lock(mutex_);
  ASSIGN_OR_RETURN(Options options, ReadOptions(host.settings, vendor_.built_in()));
  ASSIGN_OR_RETURN(std::vector<Node> nodes,
                   KnownNodes(host.configuration_directory, imported_state_));
  LogInfo("keeping the books of ", nodes.size(), " nodes for the ", options.backend, " backend");
  books_.SetNodes(std::move(nodes));
  options_ = std::move(options);
  host_ = host;
  return absl::OkStatus();
}

absl::Status Controller::AddAddresses(proto::StepDetails& details) const {
  if (options_.backend != kLinuxBackend) return absl::OkStatus();
  details.set_first_port(options_.first_port);
  for (proto::StepNode& node : *details.mutable_nodes()) {
    if (std::all_of(node.endpoints().begin(), node.endpoints().end(),
                    [](const proto::Endpoint& endpoint) { return !endpoint.address().empty(); })) {
      continue;
    }
    absl::StatusOr<std::string> address = host_.node_address(node.name());
    if (!address.ok()) return absl::FailedPreconditionError(address.status().message());
    node.set_slurm_address(*std::move(address));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Controller::Allocate(const StepRequest& request) {
  const std::lock_guard lock(mutex_);
  ASSIGN_OR_RETURN(Step planned,
                   books_.Plan(request.network, request.layout.nodes, request.layout.task_ids));
  if (planned.info.tables.empty()) return PackStep(planned, vendor_.description_bytes);

  // Steps that have ended leave no file, so only the time keeps serials apart after a restart.
  last_serial_ = std::max<uint64_t>(last_serial_ + 1, absl::ToUnixNanos(clock_.Now()));
  planned.details.set_serial(last_serial_);
  planned.details.set_job_id(request.job_id);
  planned.details.set_step_id(request.step_id);
  RETURN_IF_ERROR(AddAddresses(planned.details));
  ASSIGN_OR_RETURN(std::string job_info, PackStep(planned, vendor_.description_bytes));

  const auto step = std::make_shared<const Step>(std::move(planned));
  RETURN_IF_ERROR(books_.Hold({.step = step}));
  absl::Status saved = ReserveKey(step->info.key);
  if (saved.ok()) saved = journal_.WriteStep(step->info.key, job_info);
  if (!saved.ok()) {
    books_.Release(*step);
    return absl::InternalError(saved.message());  // Never Unavailable, or srun would wait.
  }
  if (host_.trace) LogInfo(NameOf(*step), " has key ", step->info.key);
  return job_info;
}

absl::Status Controller::Recover(absl::string_view job_info) {
  PackReader reader(job_info);
  ASSIGN_OR_RETURN(Step unpacked, UnpackStep(reader, vendor_.description_bytes));
  if (unpacked.info.tables.empty()) return absl::OkStatus();
  const auto step = std::make_shared<const Step>(std::move(unpacked));
  const std::lock_guard lock(mutex_);
  last_serial_ = std::max(last_serial_, step->details.serial());
  orphans_.erase(step->details.serial());
  if (books_.Find(*step) == nullptr) {
    if (journal_is_complete_) return absl::OkStatus();
    RETURN_IF_ERROR(WithContext(books_.Hold({.step = step}), NameOf(*step)));
    // It is running whatever becomes of its file, and Slurm must be left to release it.
    const absl::Status saved = journal_.WriteStep(step->info.key, job_info);
    if (!saved.ok()) LogError(saved.message());
  }
  const absl::Status declared = books_.CheckDeclared(*step);
  if (!declared.ok()) LogWarning(NameOf(*step), " runs on, but ", declared.message());
  return absl::OkStatus();
}

absl::Status Controller::Release(absl::string_view job_info) {
  PackReader reader(job_info);
  ASSIGN_OR_RETURN(const StepIdentity step, UnpackStepIdentity(reader, vendor_.description_bytes));
  const std::lock_guard lock(mutex_);
  const Holding* holding = books_.Find(step);
  if (holding == nullptr) return absl::OkStatus();
  if (host_.trace) LogInfo(NameOf(*holding->step), " has given back key ", step.key);
  books_.Release(*holding->step);
  return journal_.RemoveStep(step.key);
}

absl::Status Controller::WriteBooks(uint32_t next_key) {
  reserved_from_.reset();
  proto::BooksRecord record;
  record.set_next_key(next_key);
  record.set_imported_state(imported_state_);
  RETURN_IF_ERROR(journal_.WriteBooks(record));
  journal_is_complete_ = true;
  return absl::OkStatus();
}

// After a crash the keys go on from beyond every one that was given out, though the main file is
// written only now and then.
absl::Status Controller::ReserveKey(uint16_t key) {
  if (reserved_from_ && (key + kMaxKey - *reserved_from_) % kMaxKey < kReservedKeys) {
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(WriteBooks((key - 1 + kReservedKeys) % kMaxKey + 1));
  reserved_from_ = key;
  return absl::OkStatus();
}

absl::Status Controller::Save() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;  // The files are the next controller's.
  return WriteBooks(books_.next_key());
}

bool Controller::ReviewOrphans() {
  std::unique_lock lock(mutex_);
  const auto orphans = orphans_;
  const auto nodes_without_step = host_.nodes_without_step;
  for (const auto& [serial, step] : orphans) {
    if (stopping_) break;
    const Holding* holding = books_.Find(*step);
    if (holding == nullptr || !orphans_.contains(serial)) {
      orphans_.erase(serial);
      continue;
    }
    const std::vector<std::string> held = NodesStillHeld(*holding);
    lock.unlock();
    const std::vector<std::string> gone =
        nodes_without_step(step->details.job_id(), step->details.step_id(), held);
    lock.lock();
    if (stopping_) break;
    if (gone.empty() || !orphans_.contains(serial) || books_.Find(*step) == nullptr) continue;

    books_.Release(*step, gone);
    holding = books_.Find(*step);
    if (holding == nullptr) {
      LogInfo(NameOf(*step), ", which Slurm had lost, has ended: key ", step->info.key, " is free");
      orphans_.erase(serial);
    }
    const absl::Status saved =
        holding == nullptr ? journal_.RemoveStep(step->info.key) : journal_.WriteStep(*holding);
    if (!saved.ok()) LogError(saved.message());
  }
  return !orphans_.empty();
}

void Controller::WatchOrphans() {
  const std::lock_guard lock(mutex_);
  if (orphans_.empty()) return;
  watcher_ = std::thread([this] {
    for (auto wait = kFirstReview;; wait = std::min(wait + kFirstReview, kLongestReviewInterval)) {
      std::unique_lock waiting(mutex_);
      if (stop_.wait_for(waiting, wait, [this] { return stopping_; })) return;
      waiting.unlock();
      if (!ReviewOrphans()) return;
    }
  });
}

}  // namespace wireup::federation
