#include "slurm_plugins/switch/controller/ledger.h"

#include "common/log.h"
#include "common/status.h"

namespace wireup::slurm {

absl::Status Ledger::Start(const SwitchDriver& driver, const SwitchHost& host, bool recover) {
  const MutexLock lock(mutex_);
  controller_.reset();
  loading_thread_ = std::this_thread::get_id();
  saved_ = false;
  unconfirmed_.merge(held_);
  ASSIGN_OR_RETURN(controller_, driver.StartController(host, recover));
  RecoverAll();
  return absl::OkStatus();
}

absl::Status Ledger::Reconfigure(const SwitchHost& host) {
  const MutexLock lock(mutex_);
  return controller_ == nullptr || saved_ ? absl::OkStatus() : controller_->Reconfigure(host);
}

absl::Status Ledger::Save() {
  const MutexLock lock(mutex_);
  if (controller_ == nullptr || saved_) return absl::OkStatus();
  RecoverAll();
  saved_ = true;
  return controller_->Save();
}

void Ledger::Stop() {
  const MutexLock lock(mutex_);
  controller_.reset();
  saved_ = false;
  unconfirmed_.clear();
  held_.clear();
}

absl::Status Ledger::Allocate(const StepRequest& request, PackedJobInfo& info) {
  const MutexLock lock(mutex_);
  if (controller_ == nullptr || saved_) {
    return absl::UnavailableError("this slurmctld is not in control");
  }
  RecoverAll();
  absl::StatusOr<std::string> bytes = controller_->Allocate(request);
  if (absl::IsUnavailable(bytes.status())) return bytes.status();
  if (bytes.ok()) {
    info.bytes = *std::move(bytes);
    held_.insert(&info);
  } else {
    LogError("step ", request.job_id, ".", request.step_id,
             " is refused: ", bytes.status().message());
    info.bytes = EncodeRefusal(bytes.status().message());
  }
  return absl::OkStatus();
}

void Ledger::OnUnpacked(const PackedJobInfo& info) {
  const MutexLock lock(mutex_);
  if (controller_ == nullptr || saved_ || std::this_thread::get_id() != loading_thread_) return;
  if (!RefusalReason(info.bytes)) unconfirmed_.insert(&info);
}

void Ledger::OnConfirmed(const PackedJobInfo& info) {
  const MutexLock lock(mutex_);
  if (unconfirmed_.erase(&info) != 0) Recover(info);
}

absl::Status Ledger::Release(const PackedJobInfo& info) {
  const MutexLock lock(mutex_);
  RecoverAll();
  if (held_.erase(&info) == 0 || saved_) return absl::OkStatus();
  return controller_->Release(info.bytes);
}

void Ledger::OnFreed(const PackedJobInfo& info) {
  const MutexLock lock(mutex_);
  unconfirmed_.erase(&info);
  held_.erase(&info);
}

void Ledger::Recover(const PackedJobInfo& info) {
  if (const absl::Status status = controller_->Recover(info.bytes); status.ok()) {
    held_.insert(&info);
  } else {
    LogError("cannot recover a step: ", status.message());
  }
}

// Slurm frees a rejected step while it loads state. Any job info left afterwards is a live step's.
void Ledger::RecoverAll() {
  if (unconfirmed_.empty() || controller_ == nullptr) return;
  for (const PackedJobInfo* info : std::exchange(unconfirmed_, {})) Recover(*info);
}

}  // namespace wireup::slurm
