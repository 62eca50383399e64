#include "drivers/cncu/driver.h"

#include <cstdio>
#include <utility>

#include "absl/strings/numbers.h"
#include "common/file.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/backend_choice.h"
#include "drivers/cncu/linux/backend.h"
#include "drivers/cncu/state.h"

namespace wireup::cncu {
namespace {

using Holder = RecordStore::Holder;

constexpr absl::Duration kSlowCall = absl::Seconds(3);
constexpr absl::Duration kEarlierRunTimeout = absl::Seconds(10);
constexpr absl::Duration kEarlierRunPoll = absl::Milliseconds(100);
// Slurm gives slurmstepd MessageTimeout, 10 s by default, to start.
constexpr absl::Duration kFullDiskTimeout = absl::Seconds(5);
constexpr absl::Duration kFullDiskPoll = absl::Milliseconds(250);
constexpr absl::Duration kStuckAfter = absl::Minutes(1);

// Unless its holder has gone, a job is most likely in its Prolog or running, so Sweep seldom asks.
constexpr absl::Duration kThoroughSweepPeriod = absl::Minutes(10);

}  // namespace

void CncuDriver::Open(Context context) {
  context_ = std::move(context);
  const std::string directory = context_.state_directory + "/cncu";
  live_ =
      RecordStore({.directory = directory, .format = kJobRecordFormat, .record_suffix = ".job"});
  ending_ =
      RecordStore({.directory = directory, .format = kJobRecordFormat, .record_suffix = ".ending"});
  linux_ = NewLinuxBackend(directory, context_.scheduler_paths);
  vendor_ = NewVendorBackend(directory);
  next_thorough_sweep_ = clock_.Monotonic() + kThoroughSweepPeriod;
}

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
  const absl::StatusOr<std::set<uint32_t>> jobs = RecordedJobs();
  note(jobs.status());
  for (const uint32_t job_id : jobs.value_or(std::set<uint32_t>())) {
    const auto restore = [&] {
      return IsLive(job_id) ? LoadOrRepair(live_, job_id).status() : EndLocked(job_id).status();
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
    if (IsLive(job_id) || IsEnding(job_id)) return absl::OkStatus();
    ASSIGN_OR_RETURN(const JobRecord job, NewRecord(job_id, /*uid=*/0, /*inherited=*/true));
    return live_.Save(std::to_string(job_id), job);
  });
}

void CncuDriver::Sweep(absl::FunctionRef<bool(uint32_t)> is_over) {
  const absl::StatusOr<std::set<uint32_t>> jobs = RecordedJobs();
  if (!jobs.ok()) return LogDebug(jobs.status().message());
  const absl::Duration now = clock_.Monotonic();
  const bool thorough = now >= next_thorough_sweep_;
  if (thorough) next_thorough_sweep_ = now + kThoroughSweepPeriod;
  std::erase_if(unfinished_, [&](const auto& item) { return !jobs->contains(item.first); });

  for (const uint32_t job_id : *jobs) {
    const bool live = IsLive(job_id);
    if (live || !IsEnding(job_id)) {
      // A holder can outlive its job: the scheduler loses it when it gives the id to another job.
      const bool suspect = thorough || HolderOf(job_id) == Holder::kGone;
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
  ASSIGN_OR_RETURN(const RecordStore::Lock lock, live_.Acquire(std::to_string(job_id)));
  // A requeued job may have come back since Sweep looked.
  if (IsLive(job_id) != was_live || (HolderOf(job_id) == Holder::kAlive && !is_over(job_id))) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Ending ending, EndLocked(job_id));
  if (ending.waiting_for.empty()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("waiting for ", ending.waiting_for));
}

absl::Status CncuDriver::Create(uint32_t job_id, uid_t uid) {
  return Locked("create", job_id, [&] { return CreateLocked(job_id, uid); });
}

absl::Status CncuDriver::Hold(uint32_t job_id, uid_t uid) {
  const absl::Duration deadline = clock_.Monotonic() + kFullDiskTimeout;
  while (true) {
    absl::Status status = Locked("create", job_id, [&] { return HoldLocked(job_id, uid); });
    if (!absl::IsResourceExhausted(status) || clock_.Monotonic() >= deadline) return status;
    clock_.Sleep(kFullDiskPoll);
  }
}

absl::Status CncuDriver::HoldLocked(uint32_t job_id, uid_t uid) {
  if (IsLive(job_id)) {
    // A job is held from its start. If its holder has gone, or its record was inherited, then the
    // container is that of an earlier run, before a requeue. If it is held for another user, the
    // scheduler has forgotten that user's job and used its id again.
    const Holder holder = HolderOf(job_id);
    ASSIGN_OR_RETURN(const Container container, LoadOrRepair(live_, job_id));
    if (holder == Holder::kGone || (holder == Holder::kNoneYet && container.job.inherited()) ||
        (holder == Holder::kAlive && container.job.uid() != uid)) {
      RETURN_IF_ERROR(MarkEnding(job_id));
    }
  }
  RETURN_IF_ERROR(CreateLocked(job_id, uid));
  ASSIGN_OR_RETURN(UniqueFd hold, live_.Hold(std::to_string(job_id)));
  const MutexLock lock(holds_mutex_);
  holds_.try_emplace(job_id, std::move(hold));
  return absl::OkStatus();
}

absl::Status CncuDriver::CreateLocked(uint32_t job_id, uid_t uid) {
  const bool recorded = IsLive(job_id);
  if (!recorded) {
    if (IsEnding(job_id)) RETURN_IF_ERROR(FinishEarlierRun([&] { return EndLocked(job_id); }));
    ASSIGN_OR_RETURN(const JobRecord job, NewRecord(job_id, uid, /*inherited=*/false));
    RETURN_IF_ERROR(live_.Save(std::to_string(job_id), job));
  }
  // Even a recorded job may lack its container, if the process that recorded it was killed.
  ASSIGN_OR_RETURN(const Container container, LoadOrRepair(live_, job_id));
  absl::Status status = container.backend->Create(container.job);
  if (recorded) return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
  if (absl::IsAlreadyExists(status)) {
    LogWarning("job ", job_id, ": ending an unrecorded container with its id");
    status = FinishEarlierRun([&] { return container.backend->End(container.job); });
    if (status.ok()) status = container.backend->Create(container.job);
  }
  // If the end fails too, Sweep finishes it.
  if (!status.ok()) EndLocked(job_id).IgnoreError();
  return status;
}

absl::Status CncuDriver::FinishEarlierRun(absl::FunctionRef<absl::StatusOr<Ending>()> end) {
  const absl::Duration deadline = clock_.Monotonic() + kEarlierRunTimeout;
  while (true) {
    const absl::StatusOr<Ending> ending = end();
    if (!ending.ok()) return WithContext(ending.status(), "that of an earlier run does not end");
    if (ending->waiting_for.empty()) return absl::OkStatus();
    if (clock_.Monotonic() >= deadline) {
      return absl::UnavailableError(absl::StrCat(
          "that of an earlier run is still ending, and waits for ", ending->waiting_for));
    }
    clock_.Sleep(kEarlierRunPoll);
  }
}

void CncuDriver::Release(uint32_t job_id) {
  const MutexLock lock(holds_mutex_);
  if (auto hold = holds_.extract(job_id)) RecordStore::LetGo(std::move(hold.mapped()));
}

absl::Status CncuDriver::Delete(uint32_t job_id) {
  return Locked("end", job_id, [&] {
    return HolderOf(job_id) == Holder::kAlive ? absl::OkStatus() : EndLocked(job_id).status();
  });
}

// A rename needs no space, so a job that filled the disk can be ended. It is not synced: after a
// power cut, Restore ends the job anyway.
absl::Status CncuDriver::MarkEnding(uint32_t job_id) {
  const std::string name = std::to_string(job_id);
  const std::string path = live_.RecordPath(name);
  if (rename(path.c_str(), ending_.RecordPath(name).c_str()) == 0) return absl::OkStatus();
  return ErrnoError("cannot rename ", path);
}

absl::StatusOr<Ending> CncuDriver::EndLocked(uint32_t job_id) {
  const bool was_live = IsLive(job_id);
  if (was_live) RETURN_IF_ERROR(MarkEnding(job_id));
  Ending ending;
  if (IsEnding(job_id)) {
    ASSIGN_OR_RETURN(const Container container, LoadOrRepair(ending_, job_id));
    ASSIGN_OR_RETURN(ending, container.backend->End(container.job));
  }
  if (ending.waiting_for.empty()) {
    if (!ending.reclaimed.empty()) LogInfo("job ", job_id, ": reclaimed ", ending.reclaimed);
    RETURN_IF_ERROR(live_.Remove(std::to_string(job_id)));
    RETURN_IF_ERROR(ending_.Remove(std::to_string(job_id)));
  } else if (was_live) {
    LogInfo("job ", job_id, ": reclaiming ", ending.reclaimed, "; waiting for ",
            ending.waiting_for);
  }
  return ending;
}

absl::Status CncuDriver::Join(const JoinRequest& request) {
  if (request.job_id == 0) return absl::OkStatus();
  const bool node_script =
      request.joiner == Joiner::kNodeScript ||
      (request.joiner == Joiner::kPrologUnlessHeld && HolderOf(request.job_id) != Holder::kAlive);
  if (node_script && !IsLive(request.job_id)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Container container, Load(live_, request.job_id));
  if (node_script && !container.backend->ContainsNodeScripts()) return absl::OkStatus();
  return WithContext(ConfirmEntry(container, container.backend->Join(container.job, request)),
                     "job ", request.job_id, ": cannot join its container");
}

absl::Status CncuDriver::Attach(uint32_t job_id, uint64_t process_container) {
  ASSIGN_OR_RETURN(const Container container, Load(live_, job_id));
  return WithContext(
      ConfirmEntry(container, container.backend->Attach(container.job, process_container)), "job ",
      job_id, ": cannot attach a step to its container");
}

// Entering takes no lock. If the job's end begins after this check, it finds the new process. If it
// began earlier it may have missed the process, so the entry fails.
absl::Status CncuDriver::ConfirmEntry(const Container& container, absl::Status entered) const {
  if (IsLive(container.job.job_id())) return entered;
  container.backend->UndoLateEntry(container.job);
  return absl::NotFoundError("the job has just ended");
}

absl::StatusOr<UniqueFd> CncuDriver::OpenNamespace(uint32_t job_id) {
  ASSIGN_OR_RETURN(const Container container, Load(live_, job_id));
  return container.backend->OpenNamespace(container.job);
}

absl::Status CncuDriver::PrepareFiles(uint32_t job_id, const std::string& work_dir) {
  ASSIGN_OR_RETURN(const Container container, Load(live_, job_id));
  return WithContext(container.backend->PrepareFiles(container.job, work_dir), "job ", job_id);
}

absl::Status CncuDriver::EnterFiles(uint32_t job_id) {
  ASSIGN_OR_RETURN(const Container container, Load(live_, job_id));
  return container.backend->EnterFiles(container.job);
}

absl::Status CncuDriver::NoteStepFiles(uint32_t job_id, const StepFiles& files) {
  ASSIGN_OR_RETURN(const Container container, Load(live_, job_id));
  return container.backend->NoteStepFiles(container.job, files);
}

absl::Status CncuDriver::Locked(const char* verb, uint32_t job_id,
                                absl::FunctionRef<absl::Status()> body) {
  if (job_id == 0) return absl::InvalidArgumentError("0 is not a job id");
  const absl::Duration start = clock_.Monotonic();
  const absl::StatusOr<RecordStore::Lock> lock = live_.Acquire(std::to_string(job_id));
  const absl::Status status = lock.ok() ? body() : lock.status();
  const absl::Duration taken = absl::Trunc(clock_.Monotonic() - start, absl::Microseconds(1));
  Log(taken > kSlowCall ? LogLevel::kWarning : LogLevel::kDebug,
      absl::StrCat("job ", job_id, ": it took ", absl::FormatDuration(taken), " to ", verb,
                   " its container"));
  return WithContext(status, "job ", job_id, ": cannot ", verb, " its container");
}

Holder CncuDriver::HolderOf(uint32_t job_id) const {
  return live_.HolderOf(std::to_string(job_id));
}

absl::StatusOr<std::set<uint32_t>> CncuDriver::RecordedJobs() const {
  std::set<uint32_t> jobs;
  for (const RecordStore* store : {&live_, &ending_}) {
    ASSIGN_OR_RETURN(const std::set<std::string> names, store->Names());
    for (const std::string& name : names) {
      if (uint32_t job_id = 0; absl::SimpleAtoi(name, &job_id) && job_id != 0) jobs.insert(job_id);
    }
  }
  return jobs;
}

Settings CncuDriver::LoadSettings() const {
  return Settings::LoadTolerantly(context_.settings_path, {.node_name = context_.node_name});
}

absl::StatusOr<JobRecord> CncuDriver::NewRecord(uint32_t job_id, uid_t uid, bool inherited) const {
  ASSIGN_OR_RETURN(const Options options, ReadOptions(LoadSettings(), vendor_ != nullptr));
  JobRecord job;
  job.set_job_id(job_id);
  job.set_uid(uid);
  job.set_backend(options.backend);
  job.set_created_unix_seconds(absl::ToUnixSeconds(clock_.Now()));
  job.set_inherited(inherited);
  if (inherited || options.backend != kLinuxBackend) return job;
  RETURN_IF_ERROR(PlanDirectories(options, job));
  return job;
}

absl::StatusOr<CncuDriver::Container> CncuDriver::Load(const RecordStore& store,
                                                       uint32_t job_id) const {
  const std::string name = std::to_string(job_id);
  JobRecord job;
  const absl::Status status = store.Load(name, job);
  if (absl::IsNotFound(status)) {
    return absl::NotFoundError(absl::StrCat(
        "job ", job_id,
        " has no container on this node: it has ended, its container could not be made (slurmd's "
        "log says why), or slurm.conf lacks PrologFlags=Contain"));
  }
  RETURN_IF_ERROR(status);
  if (job.job_id() != job_id) {
    return absl::DataLossError(
        absl::StrCat(store.RecordPath(name), ": holds the record of job ", job.job_id()));
  }
  Backend* backend = job.backend() == kLinuxBackend ? linux_.get() : nullptr;
  if (job.backend() == kVendorBackend) backend = vendor_.get();
  if (backend != nullptr) return Container{.job = std::move(job), .backend = backend};
  return absl::FailedPreconditionError(
      absl::StrCat("this build lacks the \"", job.backend(), "\" backend, which the job uses"));
}

absl::StatusOr<CncuDriver::Container> CncuDriver::LoadOrRepair(const RecordStore& store,
                                                               uint32_t job_id) {
  absl::StatusOr<Container> container = Load(store, job_id);
  if (!absl::IsDataLoss(container.status())) return container;
  ASSIGN_OR_RETURN(const std::string copy, store.KeepDamaged(std::to_string(job_id)));
  LogError(container.status().message(), "; kept as ", copy, ". Any directory wireup-job-", job_id,
           ".* on disk must be removed by hand");
  ASSIGN_OR_RETURN(const JobRecord job, NewRecord(job_id, /*uid=*/0, /*inherited=*/true));
  RETURN_IF_ERROR(store.Save(std::to_string(job_id), job));
  return Load(store, job_id);
}

}  // namespace wireup::cncu
