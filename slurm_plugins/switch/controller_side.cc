#include "slurm_plugins/switch/controller_side.h"

#include "common/log.h"
#include "common/status.h"

namespace wireup::slurm {

absl::Status ControllerSide::Start(const SwitchDriver& driver, const SwitchHost& host,
                                   bool recover) {
  const std::lock_guard lock(mutex_);
  controller_.reset();
  saved_ = false;
  decoded_.merge(held_);
  ASSIGN_OR_RETURN(controller_, driver.StartController(host, recover));
  RecoverAll();
  return absl::OkStatus();
}

absl::Status ControllerSide::Reconfigure(const SwitchHost& host) {
  const std::lock_guard lock(mutex_);
  return controller_ == nullptr || saved_ ? absl::OkStatus() : controller_->Reconfigure(host);
}

absl::Status ControllerSide::Save() {
  const std::lock_guard lock(mutex_);
  if (controller_ == nullptr || saved_) return absl::OkStatus();
  RecoverAll();
  saved_ = true;
  return controller_->Save();
}

void ControllerSide::Stop() {
  const std::lock_guard lock(mutex_);
  controller_.reset();
  saved_ = false;
  decoded_.clear();
  held_.clear();
}

absl::Status ControllerSide::Allocate(const StepRequest& request, JobInfo& info) {
  const std::lock_guard lock(mutex_);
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

void ControllerSide::Decoded(const JobInfo& info) {
  const std::lock_guard lock(mutex_);
  if (controller_ != nullptr && !saved_ && !RefusalReason(info.bytes)) decoded_.insert(&info);
}

void ControllerSide::Kept(const JobInfo& info) {
  const std::lock_guard lock(mutex_);
  if (decoded_.erase(&info) != 0) Recover(info);
}

absl::Status ControllerSide::Release(const JobInfo& info) {
  const std::lock_guard lock(mutex_);
  RecoverAll();
  if (held_.erase(&info) == 0 || saved_) return absl::OkStatus();
  return controller_->Release(info.bytes);
}

void ControllerSide::Forget(const JobInfo& info) {
  const std::lock_guard lock(mutex_);
  decoded_.erase(&info);
  held_.erase(&info);
}

void ControllerSide::Recover(const JobInfo& info) {
  if (const absl::Status status = controller_->Recover(info.bytes); status.ok()) {
    held_.insert(&info);
  } else {
    LogError("cannot recover a step: ", status.message());
  }
}

// slurmctld frees at once what it discards, so all that is left by its next call was kept.
void ControllerSide::RecoverAll() {
  if (decoded_.empty() || controller_ == nullptr) return;
  for (const JobInfo* info : std::exchange(decoded_, {})) Recover(*info);
}

}  // namespace wireup::slurm
