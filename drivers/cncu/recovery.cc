// What the node's daemon does for jobs that nobody else will end, and for those that it inherits.

#include <cstdio>
#include <utility>

#include "common/file.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/cncu/driver.h"
#include "drivers/cncu/state.h"

namespace wireup::cncu {
namespace {

using Holder = RecordStore::Holder;

constexpr absl::Duration kStuckAfter = absl::Minutes(1);

}  // namespace

absl::Status CncuDriver::Restore(bool recover, const std::set<uint32_t>& running) {
  absl::Status status;
  const auto note = [&status](const absl::Status& next) {
    if (!status.ok() && !next.ok()) LogError(next.message());
    status.Update(next);
  };
  const Settings settings = LoadSettings();
  const absl::StatusOr<Options> options = ReadOptions(settings, vendor_ != nullptr);
  if (options.ok()) LogInfo("using the ", options->backend, " backend; ", settings.Summary());
  note(options.status());
  note(ImportLegacyState(running));
  if (recover) {
    for (const uint32_t job_id : running) note(Inherit(job_id));
  }
  const absl::StatusOr<std::set<uint32_t>> jobs = records_.List();
  note(jobs.status());
  for (const uint32_t job_id : jobs.value_or(std::set<uint32_t>())) {
    const auto restore = [&] {
      return records_.IsLive(job_id) ? LoadOrRepair(JobRecords::kLive, job_id).status()
                                     : EndLocked(job_id).status();
    };
    note(recover && running.contains(job_id) ? Locked("restore", job_id, restore) : Delete(job_id));
  }
  next_thorough_sweep_ = clock_.Monotonic();
  return status;
}

absl::Status CncuDriver::ImportLegacyState(const std::set<uint32_t>& running) {
  const std::string path = absl::StrCat(context_.state_directory, "/", kLegacyStateName);
  const absl::StatusOr<std::string> bytes = ReadFile(path, kMaxLegacyStateBytes);
  if (!bytes.ok()) return absl::IsNotFound(bytes.status()) ? absl::OkStatus() : bytes.status();
  const absl::StatusOr<std::set<uint32_t>> jobs = ParseLegacyState(*bytes, running);
  if (!jobs.ok()) return WithContext(jobs.status(), path, " is kept but not imported");
  for (const uint32_t job_id : *jobs) RETURN_IF_ERROR(Inherit(job_id));
  if (rename(path.c_str(), (path + ".imported").c_str()) != 0) {
    return ErrnoError("cannot rename ", path);
  }
  LogInfo("imported ", jobs->size(), " jobs from ", path);
  return absl::OkStatus();
}

absl::Status CncuDriver::Inherit(uint32_t job_id) {
  return Locked("record", job_id, [&]() -> absl::Status {
    if (records_.IsLive(job_id) || records_.IsEnding(job_id)) return absl::OkStatus();
    ASSIGN_OR_RETURN(const JobRecord job, NewRecord(job_id, /*uid=*/0, /*inherited=*/true));
    return records_.Save(JobRecords::kLive, job);
  });
}

void CncuDriver::Sweep(const std::set<uint32_t>& with_steps,
                       absl::FunctionRef<bool(uint32_t)> is_over) {
  const absl::StatusOr<std::set<uint32_t>> jobs = records_.List();
  if (!jobs.ok()) return LogDebug(jobs.status().message());
  const absl::Duration now = clock_.Monotonic();
  const bool thorough = now >= next_thorough_sweep_;
  if (thorough) next_thorough_sweep_ = now + kThoroughSweepPeriod;
  std::erase_if(unfinished_, [&](const auto& item) { return !jobs->contains(item.first); });

  for (const uint32_t job_id : *jobs) {
    const bool live = records_.IsLive(job_id);
    if (live || !records_.IsEnding(job_id)) {
      // A holder can outlive its job: the scheduler loses it when it gives the id to another job.
      const bool suspect =
          thorough || !with_steps.contains(job_id) || records_.HolderOf(job_id) == Holder::kGone;
      if (!suspect || !is_over(job_id)) continue;
    }
    const absl::Status status = SweepJob(job_id, live, is_over);
    if (status.ok()) continue;
    Unfinished& unfinished = unfinished_.try_emplace(job_id, Unfinished{now}).first->second;
    if (now - unfinished.since >= kStuckAfter && !std::exchange(unfinished.reported, true)) {
      LogError("job ", job_id, ": its clean-up is stuck, and will be retried: ", status.message());
    }
  }
}

absl::Status CncuDriver::SweepJob(uint32_t job_id, bool was_live,
                                  absl::FunctionRef<bool(uint32_t)> is_over) {
  ASSIGN_OR_RETURN(const RecordStore::Lock lock, records_.Lock(job_id));
  // A requeued job may have come back since Sweep looked.
  if (records_.IsLive(job_id) != was_live ||
      (records_.HolderOf(job_id) == Holder::kAlive && !is_over(job_id))) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Ending ending, EndLocked(job_id));
  if (ending.waiting_for.empty()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("waiting for ", ending.waiting_for));
}

}  // namespace wireup::cncu
