#include "drivers/cncu/cncu_driver.h"

#include <sys/random.h>

#include <cstdio>
#include <utility>

#include "common/log.h"
#include "common/status.h"
#include "drivers/cncu/legacy_state.h"
#include "drivers/cncu/linux/linux_backend.h"
#include "drivers/cncu/vendor_backend.h"

namespace wireup::cncu {
namespace {

constexpr absl::Duration kSlowCall = absl::Seconds(3);
constexpr absl::Duration kEarlierRunPatience = absl::Seconds(10);
constexpr absl::Duration kEarlierRunPoll = absl::Milliseconds(100);
constexpr absl::Duration kStuckAfter = absl::Minutes(1);

// A job that no step has held is most likely in its Prolog, so Sweep seldom asks about it.
constexpr absl::Duration kThoroughSweepPeriod = absl::Minutes(10);

// Runs one call for a job: names the job in its error, and reports it if it is slow.
absl::Status Call(Clock& clock, const char* verb, uint32_t job_id,
                  absl::FunctionRef<absl::Status()> body) {
  if (job_id == 0) return absl::InvalidArgumentError("0 is not a job id");
  const absl::Duration start = clock.Monotonic();
  const absl::Status status = body();
  const absl::Duration taken = absl::Trunc(clock.Monotonic() - start, absl::Microseconds(1));
  Log(taken > kSlowCall ? LogLevel::kWarning : LogLevel::kDebug,
      absl::StrCat("job ", job_id, ": it took ", absl::FormatDuration(taken), " to ", verb,
                   " its container"));
  return WithContext(status, "job ", job_id, ": cannot ", verb, " its container");
}

absl::Status NoContainer(uint32_t job_id) {
  return absl::NotFoundError(absl::StrCat(
      "job ", job_id,
      " has no container on this node: it has ended, its container could not be made, or "
      "slurm.conf lacks PrologFlags=Contain"));
}

// Unpredictable, so that `backing` may be a directory in which anyone can write.
absl::StatusOr<std::string> StoragePath(const std::string& backing, uint32_t job_id) {
  uint64_t nonce = 0;
  if (getentropy(&nonce, sizeof(nonce)) != 0) return ErrnoError("getentropy");
  return absl::StrCat(backing, "/wireup-job-", job_id, ".", absl::Hex(nonce, absl::kZeroPad16));
}

}  // namespace

void CncuDriver::Open(Context context) {
  context_ = std::move(context);
  const std::string directory = StoreDirectory(context_.state_directory);
  store_ = JobStore(directory);
  backends_[kLinuxBackend] = NewLinuxBackend(directory);
  if (auto vendor = NewVendorBackend(directory)) backends_[kVendorBackend] = std::move(vendor);
  last_thorough_sweep_ = clock_.Monotonic();
}

absl::Status CncuDriver::Restore(bool recover, const std::set<uint32_t>& running) {
  absl::Status status;
  const auto note = [&status](const absl::Status& next) {
    if (!status.ok() && !next.ok()) LogError(next.message());
    status.Update(next);
  };
  const absl::StatusOr<Options> options = LoadOptions();
  if (options.ok()) LogInfo("using the ", options->backend, " backend");
  note(options.status());
  note(ImportLegacyState(running));
  if (recover) {
    for (const uint32_t job_id : running) note(Inherit(job_id));
  }
  const absl::StatusOr<std::set<uint32_t>> jobs = store_.Jobs();
  note(jobs.status());
  for (const uint32_t job_id : jobs.value_or(std::set<uint32_t>())) {
    note(RestoreJob(job_id, /*keep=*/recover && running.contains(job_id)));
  }
  return status;
}

absl::Status CncuDriver::RestoreJob(uint32_t job_id, bool keep) {
  if (!keep) return Delete(job_id);
  return Call(clock_, "restore", job_id, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const JobStore::Lock lock, store_.LockJob(job_id));
    if (store_.PhaseOf(job_id) != Phase::kLive) return EndLocked(job_id).status();
    return LoadOrRepair(job_id, Phase::kLive).status();
  });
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
  return Call(clock_, "record", job_id, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const JobStore::Lock lock, store_.LockJob(job_id));
    if (store_.PhaseOf(job_id) != Phase::kAbsent) return absl::OkStatus();
    ASSIGN_OR_RETURN(const JobRecord job, InheritedRecord(job_id));
    return store_.Save(job, Phase::kLive);
  });
}

void CncuDriver::Sweep(absl::FunctionRef<bool(uint32_t)> is_over) {
  const absl::StatusOr<std::set<uint32_t>> jobs = store_.Jobs();
  if (!jobs.ok()) return LogDebug(jobs.status().message());
  const absl::Duration now = clock_.Monotonic();
  const bool thorough = now - last_thorough_sweep_ >= kThoroughSweepPeriod;
  if (thorough) last_thorough_sweep_ = now;
  std::erase_if(unfinished_, [&](const auto& item) { return !jobs->contains(item.first); });

  for (const uint32_t job_id : *jobs) {
    const Phase phase = store_.PhaseOf(job_id);
    if (phase != Phase::kEnding) {
      const Holder holder = store_.HolderOf(job_id);
      const bool suspect = holder == Holder::kGone || (holder == Holder::kNoneYet && thorough);
      if (!suspect || !is_over(job_id)) continue;
    }
    const absl::Status status = SweepJob(job_id, phase);
    if (status.ok()) continue;
    Unfinished& unfinished = unfinished_.try_emplace(job_id, Unfinished{now}).first->second;
    if (now - unfinished.since >= kStuckAfter && !std::exchange(unfinished.reported, true)) {
      LogError("job ", job_id, ": its clean-up is stuck, and will be retried: ", status.message());
    }
  }
}

absl::Status CncuDriver::SweepJob(uint32_t job_id, Phase seen) {
  ASSIGN_OR_RETURN(const JobStore::Lock lock, store_.LockJob(job_id));
  // A requeued job may have come back since Sweep looked.
  if (store_.PhaseOf(job_id) != seen || store_.HolderOf(job_id) == Holder::kAlive) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Ending ending, EndLocked(job_id));
  if (ending.waiting_for.empty()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("waiting for ", ending.waiting_for));
}

absl::Status CncuDriver::Create(uint32_t job_id, uid_t uid) {
  return Call(clock_, "create", job_id, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const JobStore::Lock lock, store_.LockJob(job_id));
    return CreateLocked(job_id, uid);
  });
}

absl::Status CncuDriver::Hold(uint32_t job_id, uid_t uid) {
  return Call(clock_, "create", job_id, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const JobStore::Lock lock, store_.LockJob(job_id));
    if (store_.PhaseOf(job_id) == Phase::kLive) {
      // A job is held as it starts, so a past holder or an inherited record is an earlier run's.
      const Holder holder = store_.HolderOf(job_id);
      ASSIGN_OR_RETURN(const Container container, LoadOrRepair(job_id, Phase::kLive));
      if (holder == Holder::kGone || (holder == Holder::kNoneYet && container.job.inherited())) {
        RETURN_IF_ERROR(store_.MarkEnding(job_id));
      }
    }
    RETURN_IF_ERROR(CreateLocked(job_id, uid));
    ASSIGN_OR_RETURN(UniqueFd hold, store_.Hold(job_id));
    const std::lock_guard guard(holds_mutex_);
    holds_.try_emplace(job_id, std::move(hold));
    return absl::OkStatus();
  });
}

absl::Status CncuDriver::CreateLocked(uint32_t job_id, uid_t uid) {
  const Phase phase = store_.PhaseOf(job_id);
  if (phase == Phase::kLive) {
    // Whoever recorded the job may have died before making its container.
    ASSIGN_OR_RETURN(const Container container, LoadOrRepair(job_id, phase));
    const absl::Status status = container.backend->Create(container.job);
    return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
  }
  if (phase == Phase::kEnding) RETURN_IF_ERROR(FinishEarlierRun([&] { return EndLocked(job_id); }));

  ASSIGN_OR_RETURN(const Container container, NewContainer(job_id, uid));
  RETURN_IF_ERROR(store_.Save(container.job, Phase::kLive));
  absl::Status status = MakeAfresh(container);
  if (!status.ok()) {
    // If this fails too, the record stays as ending, for Sweep.
    EndLocked(job_id).IgnoreError();
  }
  return status;
}

absl::Status CncuDriver::MakeAfresh(const Container& container) {
  absl::Status status = container.backend->Create(container.job);
  if (!absl::IsAlreadyExists(status)) return status;
  LogWarning("job ", container.job.job_id(), ": ending an unrecorded container with its id");
  RETURN_IF_ERROR(FinishEarlierRun([&] { return container.backend->End(container.job); }));
  return container.backend->Create(container.job);
}

absl::Status CncuDriver::FinishEarlierRun(absl::FunctionRef<absl::StatusOr<Ending>()> end) {
  const absl::Duration deadline = clock_.Monotonic() + kEarlierRunPatience;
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
  const std::lock_guard guard(holds_mutex_);
  if (auto hold = holds_.extract(job_id)) JobStore::LetGo(std::move(hold.mapped()));
}

absl::Status CncuDriver::Delete(uint32_t job_id) {
  return Call(clock_, "end", job_id, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const JobStore::Lock lock, store_.LockJob(job_id));
    if (store_.HolderOf(job_id) == Holder::kAlive) return absl::OkStatus();
    return EndLocked(job_id).status();
  });
}

absl::StatusOr<Ending> CncuDriver::EndLocked(uint32_t job_id) {
  const Phase phase = store_.PhaseOf(job_id);
  if (phase == Phase::kAbsent) {
    RETURN_IF_ERROR(store_.Forget(job_id));
    return Ending{};
  }
  if (phase == Phase::kLive) RETURN_IF_ERROR(store_.MarkEnding(job_id));
  ASSIGN_OR_RETURN(const Container container, LoadOrRepair(job_id, Phase::kEnding));
  ASSIGN_OR_RETURN(Ending ending, container.backend->End(container.job));
  if (ending.waiting_for.empty()) {
    if (!ending.reclaimed.empty()) LogInfo("job ", job_id, ": reclaimed ", ending.reclaimed);
    RETURN_IF_ERROR(store_.Forget(job_id));
  } else if (phase == Phase::kLive) {
    LogInfo("job ", job_id, ": reclaiming ", ending.reclaimed, "; waiting for ",
            ending.waiting_for);
  }
  return ending;
}

absl::Status CncuDriver::Join(const JoinRequest& request) {
  if (request.job_id == 0) return absl::OkStatus();
  const bool node_script =
      request.joiner == Joiner::kNodeScript || (request.joiner == Joiner::kPrologUnlessHeld &&
                                                store_.HolderOf(request.job_id) != Holder::kAlive);
  if (node_script && store_.PhaseOf(request.job_id) != Phase::kLive) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Container container, LiveContainer(request.job_id));
  if (node_script && !container.backend->ContainsNodeScripts()) return absl::OkStatus();
  return WithContext(ConfirmEntry(container, container.backend->Join(container.job, request)),
                     "job ", request.job_id, ": cannot join its container");
}

absl::Status CncuDriver::Attach(uint32_t job_id, uint64_t process_container) {
  return Call(clock_, "attach a step to", job_id, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const Container container, LiveContainer(job_id));
    return ConfirmEntry(container, container.backend->Attach(container.job, process_container));
  });
}

// Entering takes no lock. An end that begins after this check finds whoever entered; one that
// began before it may not, so they are turned away.
absl::Status CncuDriver::ConfirmEntry(const Container& container, absl::Status entered) const {
  if (store_.PhaseOf(container.job.job_id()) == Phase::kLive) return entered;
  container.backend->UndoLateEntry(container.job);
  return absl::NotFoundError("the job has just ended");
}

absl::StatusOr<UniqueFd> CncuDriver::OpenNamespace(uint32_t job_id) {
  ASSIGN_OR_RETURN(const Container container, LiveContainer(job_id));
  return container.backend->OpenNamespace(container.job);
}

absl::StatusOr<Options> CncuDriver::LoadOptions() const {
  ASSIGN_OR_RETURN(const Settings settings, Settings::Load(context_.settings_path));
  return ReadOptions(settings, backends_.contains(kVendorBackend));
}

absl::StatusOr<CncuDriver::Container> CncuDriver::WithBackend(JobRecord job) const {
  const auto found = backends_.find(job.backend());
  if (found == backends_.end()) {
    return absl::FailedPreconditionError(
        absl::StrCat("this build lacks the \"", job.backend(), "\" backend, which the job uses"));
  }
  return Container{.job = std::move(job), .backend = found->second.get()};
}

absl::StatusOr<CncuDriver::Container> CncuDriver::NewContainer(uint32_t job_id, uid_t uid) const {
  ASSIGN_OR_RETURN(const Options options, LoadOptions());
  JobRecord job;
  job.set_job_id(job_id);
  job.set_uid(uid);
  job.set_backend(options.backend);
  job.set_created_unix_seconds(absl::ToUnixSeconds(clock_.Now()));
  if (options.backend == kLinuxBackend) {
    job.set_memory_size(options.memory_size);
    for (const PrivateDirectory& wanted : options.directories) {
      JobRecord::Directory& directory = *job.add_directories();
      directory.set_path(wanted.path);
      if (wanted.backing.empty()) continue;
      ASSIGN_OR_RETURN(*directory.mutable_storage(), StoragePath(wanted.backing, job_id));
    }
  }
  return WithBackend(std::move(job));
}

absl::StatusOr<JobRecord> CncuDriver::InheritedRecord(uint32_t job_id) const {
  ASSIGN_OR_RETURN(Container container, NewContainer(job_id, /*uid=*/0));
  container.job.set_inherited(true);
  container.job.clear_directories();
  container.job.clear_memory_size();
  return std::move(container.job);
}

absl::StatusOr<CncuDriver::Container> CncuDriver::LiveContainer(uint32_t job_id) const {
  absl::StatusOr<JobRecord> job = store_.Load(job_id, Phase::kLive);
  if (!job.ok()) return absl::IsNotFound(job.status()) ? NoContainer(job_id) : job.status();
  return WithBackend(*std::move(job));
}

absl::StatusOr<CncuDriver::Container> CncuDriver::LoadOrRepair(uint32_t job_id, Phase phase) {
  absl::StatusOr<JobRecord> job = store_.Load(job_id, phase);
  if (absl::IsDataLoss(job.status())) {
    ASSIGN_OR_RETURN(const std::string copy, store_.KeepDamaged(job_id, phase));
    LogError(job.status().message(), "; kept as ", copy, ". Any directory wireup-job-", job_id,
             ".* on disk must be removed by hand");
    job = InheritedRecord(job_id);
    if (job.ok()) RETURN_IF_ERROR(store_.Save(*job, phase));
  }
  if (!job.ok()) return job.status();
  return WithBackend(*std::move(job));
}

}  // namespace wireup::cncu
