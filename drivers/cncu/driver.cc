#include "drivers/cncu/driver.h"

#include <utility>

#include "common/log.h"
#include "common/status.h"
#include "drivers/backend_choice.h"
#include "drivers/cncu/linux/backend.h"

namespace wireup::cncu {
namespace {

using Holder = RecordStore::Holder;

constexpr absl::Duration kSlowCall = absl::Seconds(3);
constexpr absl::Duration kEarlierRunTimeout = absl::Seconds(10);
constexpr absl::Duration kEarlierRunPoll = absl::Milliseconds(100);
// Slurm gives slurmstepd MessageTimeout, 10 s by default, to start.
constexpr absl::Duration kFullDiskTimeout = absl::Seconds(5);
constexpr absl::Duration kFullDiskPoll = absl::Milliseconds(250);

}  // namespace

void CncuDriver::Open(Context context) {
  context_ = std::move(context);
  const std::string directory = context_.state_directory + "/cncu";
  records_ = JobRecords(directory);
  linux_ = NewLinuxBackend(directory, context_.scheduler_paths);
  vendor_ = NewVendorBackend(directory);
  next_thorough_sweep_ = clock_.Monotonic() + kThoroughSweepPeriod;
}

absl::Status CncuDriver::Create(uint32_t job_id, uid_t uid) {
  // An isolated job's container is left to Hold, so none is made for a job that does not run here.
  if (vendor_ == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Options options, ReadOptions(LoadSettings(), /*vendor_built_in=*/true));
  if (options.backend != kVendorBackend) return absl::OkStatus();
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
  if (records_.IsLive(job_id)) {
    // A job is held from its start. If its holder has gone, or its record was inherited, then the
    // container is that of an earlier run, before a requeue. If it is held for another user, the
    // scheduler has forgotten that user's job and used its id again.
    const Holder holder = records_.HolderOf(job_id);
    ASSIGN_OR_RETURN(const Container container, LoadOrRepair(JobRecords::kLive, job_id));
    if (holder == Holder::kGone || (holder == Holder::kNoneYet && container.job.inherited()) ||
        (holder == Holder::kAlive && container.job.uid() != uid)) {
      RETURN_IF_ERROR(records_.MarkEnding(job_id));
    }
  }
  RETURN_IF_ERROR(CreateLocked(job_id, uid));
  ASSIGN_OR_RETURN(UniqueFd hold, records_.Hold(job_id));
  const MutexLock lock(holds_mutex_);
  holds_.try_emplace(job_id, std::move(hold));
  return absl::OkStatus();
}

absl::Status CncuDriver::CreateLocked(uint32_t job_id, uid_t uid) {
  const bool recorded = records_.IsLive(job_id);
  if (!recorded) {
    if (records_.IsEnding(job_id))
      RETURN_IF_ERROR(FinishEarlierRun([&] { return EndLocked(job_id); }));
    ASSIGN_OR_RETURN(const JobRecord job, NewRecord(job_id, uid, /*inherited=*/false));
    RETURN_IF_ERROR(records_.Save(JobRecords::kLive, job));
  }
  // Even a recorded job may lack its container, if the process that recorded it was killed.
  ASSIGN_OR_RETURN(const Container container, LoadOrRepair(JobRecords::kLive, job_id));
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

absl::Status CncuDriver::SetLeader(uint32_t job_id, uint32_t leader_id) {
  return Locked("record", job_id, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(JobRecord job, records_.Load(JobRecords::kLive, job_id));
    job.set_leader_id(leader_id);
    return records_.Save(JobRecords::kLive, job);
  });
}

void CncuDriver::Release(uint32_t job_id) {
  const MutexLock lock(holds_mutex_);
  if (auto hold = holds_.extract(job_id)) RecordStore::LetGo(std::move(hold.mapped()));
}

absl::Status CncuDriver::Delete(uint32_t job_id) {
  return Locked("end", job_id, [&] {
    return records_.HolderOf(job_id) == Holder::kAlive ? absl::OkStatus()
                                                       : EndLocked(job_id).status();
  });
}

absl::StatusOr<Ending> CncuDriver::EndLocked(uint32_t job_id) {
  const bool was_live = records_.IsLive(job_id);
  if (was_live) RETURN_IF_ERROR(records_.MarkEnding(job_id));
  Ending ending;
  if (records_.IsEnding(job_id)) {
    ASSIGN_OR_RETURN(const Container container, LoadOrRepair(JobRecords::kEnding, job_id));
    ASSIGN_OR_RETURN(ending, container.backend->End(container.job));
  }
  if (ending.waiting_for.empty()) {
    if (!ending.reclaimed.empty()) LogInfo("job ", job_id, ": reclaimed ", ending.reclaimed);
    RETURN_IF_ERROR(records_.Remove(job_id));
  } else if (was_live) {
    LogInfo("job ", job_id, ": reclaiming ", ending.reclaimed, "; waiting for ",
            ending.waiting_for);
  }
  return ending;
}

bool CncuDriver::Has(uint32_t job_id) { return !absl::IsNotFound(records_.Find(job_id).status()); }

absl::Status CncuDriver::Join(const JoinRequest& request) {
  if (request.job_id == 0 || (request.joiner != Joiner::kJob && !Has(request.job_id))) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Container container, Find(request.job_id));
  const bool node_script = request.joiner == Joiner::kNodeScript ||
                           (request.joiner == Joiner::kPrologUnlessHeld &&
                            records_.HolderOf(container.job.job_id()) != Holder::kAlive);
  if (node_script && container.backend->isolation() != nullptr) return absl::OkStatus();
  return WithContext(ConfirmEntry(container, container.backend->Join(container.job, request)),
                     "job ", request.job_id, ": cannot join its container");
}

absl::Status CncuDriver::Attach(uint32_t job_id, uint64_t process_container) {
  ASSIGN_OR_RETURN(const Container container, Find(job_id));
  return WithContext(
      ConfirmEntry(container, container.backend->Attach(container.job, process_container)), "job ",
      job_id, ": cannot attach a step to its container");
}

// Entering takes no lock. If the job's end begins after this check, it finds the new process. If it
// began earlier it may have missed the process, so the entry fails.
absl::Status CncuDriver::ConfirmEntry(const Container& container, absl::Status entered) const {
  if (records_.IsLive(container.job.job_id())) return entered;
  container.backend->UndoLateEntry(container.job);
  return absl::NotFoundError("the job has just ended");
}

absl::StatusOr<UniqueFd> CncuDriver::OpenNamespace(uint32_t job_id) {
  ASSIGN_OR_RETURN(const Container container, Find(job_id));
  return container.backend->OpenNamespace(container.job);
}

absl::Status CncuDriver::PrepareJob(uint32_t job_id, const JobUser& user,
                                    const std::string& work_dir) {
  ASSIGN_OR_RETURN(const Container container, Find(job_id));
  Isolation* const isolation = container.backend->isolation();
  if (isolation == nullptr) return absl::OkStatus();
  return WithContext(isolation->PrepareJob(container.job, user, work_dir), "job ", job_id);
}

absl::StatusOr<MovedOutputs> CncuDriver::PrepareStep(uint32_t job_id, const StepFiles& files) {
  ASSIGN_OR_RETURN(const Container container, Find(job_id));
  Isolation* const isolation = container.backend->isolation();
  return isolation == nullptr ? MovedOutputs() : isolation->PrepareStep(container.job, files);
}

absl::StatusOr<MovedOutputs> CncuDriver::KeepOpenOutputs(const OpenOutputs& outputs) {
  ASSIGN_OR_RETURN(const std::set<uint32_t> jobs, records_.List());
  for (const uint32_t job_id : jobs) {
    const absl::StatusOr<Container> container =
        WithBackend(records_.Load(JobRecords::kLive, job_id));
    if (!container.ok() || container->job.uid() != outputs.uid) continue;
    Isolation* const isolation = container->backend->isolation();
    if (isolation != nullptr && isolation->IsInside(container->job, outputs.process)) {
      return isolation->KeepOpenOutputs(container->job, outputs);
    }
  }
  return MovedOutputs();
}

absl::Status CncuDriver::EnterFiles(uint32_t job_id) {
  ASSIGN_OR_RETURN(const Container container, Find(job_id));
  Isolation* const isolation = container.backend->isolation();
  return isolation == nullptr ? absl::OkStatus() : isolation->EnterFiles(container.job);
}

absl::Status CncuDriver::Locked(const char* verb, uint32_t job_id,
                                absl::FunctionRef<absl::Status()> body) {
  if (job_id == 0) return absl::InvalidArgumentError("0 is not a job id");
  const absl::Duration start = clock_.Monotonic();
  const absl::StatusOr<RecordStore::Lock> lock = records_.Lock(job_id);
  const absl::Status status = lock.ok() ? body() : lock.status();
  const absl::Duration taken = absl::Trunc(clock_.Monotonic() - start, absl::Microseconds(1));
  Log(taken > kSlowCall ? LogLevel::kWarning : LogLevel::kDebug,
      absl::StrCat("job ", job_id, ": it took ", absl::FormatDuration(taken), " to ", verb,
                   " its container"));
  return WithContext(status, "job ", job_id, ": cannot ", verb, " its container");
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

absl::StatusOr<CncuDriver::Container> CncuDriver::WithBackend(absl::StatusOr<JobRecord> job) const {
  RETURN_IF_ERROR(job.status());
  Backend* backend = job->backend() == kLinuxBackend ? linux_.get() : nullptr;
  if (job->backend() == kVendorBackend) backend = vendor_.get();
  if (backend != nullptr) return Container{.job = *std::move(job), .backend = backend};
  return absl::FailedPreconditionError(
      absl::StrCat("this build lacks the \"", job->backend(), "\" backend, which the job uses"));
}

absl::StatusOr<CncuDriver::Container> CncuDriver::LoadOrRepair(JobRecords::State state,
                                                               uint32_t job_id) {
  absl::StatusOr<JobRecord> job = records_.Load(state, job_id);
  if (absl::IsDataLoss(job.status())) {
    ASSIGN_OR_RETURN(const std::string copy, records_.KeepDamaged(state, job_id));
    LogError(job.status().message(), "; kept as ", copy, ". Any directory wireup-job-", job_id,
             ".* on disk must be removed by hand");
    ASSIGN_OR_RETURN(job, NewRecord(job_id, /*uid=*/0, /*inherited=*/true));
    RETURN_IF_ERROR(records_.Save(state, *job));
  }
  return WithBackend(std::move(job));
}

}  // namespace wireup::cncu
