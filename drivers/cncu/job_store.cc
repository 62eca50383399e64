#include "drivers/cncu/job_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace wireup::cncu {
namespace {

constexpr char kLive[] = ".job";
constexpr char kEnding[] = ".ending";
constexpr char kHeld[] = ".held";
constexpr char kLock[] = ".lock";
constexpr char kHalfSaved[] = ".job.new";

// A file that cannot be looked at counts as there: reading it then tells why.
bool MayExist(const std::string& path) {
  return access(path.c_str(), F_OK) == 0 || errno != ENOENT;
}

}  // namespace

JobStore::Lock::~Lock() {
  if (lock_.fd() >= 0) unlink(path_.c_str());
}

absl::StatusOr<JobStore::Lock> JobStore::LockJob(uint32_t job_id) const {
  RETURN_IF_ERROR(MakeDirectories(directory_, 0700));
  std::string path = Path(job_id, kLock);
  ASSIGN_OR_RETURN(FileLock lock, FileLock::Acquire(path));
  return Lock(std::move(path), std::move(lock));
}

absl::StatusOr<std::set<uint32_t>> JobStore::Jobs() const {
  std::set<uint32_t> jobs;
  if (!MayExist(directory_)) return jobs;
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory(directory_));
  for (absl::string_view name : names) {
    uint32_t job_id = 0;
    if ((absl::ConsumeSuffix(&name, kLive) || absl::ConsumeSuffix(&name, kEnding) ||
         absl::ConsumeSuffix(&name, kLock)) &&
        absl::SimpleAtoi(name, &job_id) && job_id != 0) {
      jobs.insert(job_id);
    }
  }
  return jobs;
}

Phase JobStore::PhaseOf(uint32_t job_id) const {
  if (MayExist(Path(job_id, kLive))) return Phase::kLive;
  return MayExist(Path(job_id, kEnding)) ? Phase::kEnding : Phase::kAbsent;
}

absl::StatusOr<JobRecord> JobStore::Load(uint32_t job_id, Phase phase) const {
  const std::string path = RecordPath(job_id, phase);
  JobRecord job;
  RETURN_IF_ERROR(LoadState(path, kJobRecordFormat, job));
  if (job.job_id() != job_id) {
    return absl::DataLossError(absl::StrCat(path, ": holds the record of job ", job.job_id()));
  }
  return job;
}

absl::Status JobStore::Save(const JobRecord& job, Phase phase) const {
  return SaveState(RecordPath(job.job_id(), phase), kJobRecordFormat, job);
}

absl::Status JobStore::MarkEnding(uint32_t job_id) const {
  // Not synced: if the node loses power, the job is found gone and ended all the same.
  const std::string path = Path(job_id, kLive);
  if (rename(path.c_str(), Path(job_id, kEnding).c_str()) != 0) {
    return ErrnoError("cannot rename ", path);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> JobStore::KeepDamaged(uint32_t job_id, Phase phase) const {
  std::string path = Path(job_id, ".damaged");
  ASSIGN_OR_RETURN(const std::string bytes,
                   ReadFile(RecordPath(job_id, phase), kMaxStateFileBytes));
  RETURN_IF_ERROR(ReplaceFile(path, bytes));
  return path;
}

absl::Status JobStore::Forget(uint32_t job_id) const {
  for (const char* suffix : {kHalfSaved, kHeld, kLive, kEnding}) {
    RETURN_IF_ERROR(RemoveFile(Path(job_id, suffix)));
  }
  return absl::OkStatus();
}

// Locks of the open file description, because one can ask about those without taking them.
absl::StatusOr<UniqueFd> JobStore::Hold(uint32_t job_id) const {
  const std::string path = Path(job_id, kHeld);
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
  struct flock lock = {.l_type = F_RDLCK};
  if (!fd.valid() || fcntl(fd.get(), F_OFD_SETLK, &lock) != 0) {
    return ErrnoError("cannot lock ", path);
  }
  return fd;
}

void JobStore::LetGo(UniqueFd hold) {
  // Closing would not do: a forked child may share the descriptor.
  struct flock lock = {.l_type = F_UNLCK};
  fcntl(hold.get(), F_OFD_SETLK, &lock);
}

Holder JobStore::HolderOf(uint32_t job_id) const {
  const UniqueFd fd(open(Path(job_id, kHeld).c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid() && errno == ENOENT) return Holder::kNoneYet;
  struct flock lock = {.l_type = F_WRLCK};
  // In doubt, a job keeps its container.
  if (!fd.valid() || fcntl(fd.get(), F_OFD_GETLK, &lock) != 0) return Holder::kAlive;
  return lock.l_type == F_UNLCK ? Holder::kGone : Holder::kAlive;
}

std::string JobStore::Path(uint32_t job_id, const char* suffix) const {
  return absl::StrCat(directory_, "/", job_id, suffix);
}

std::string JobStore::RecordPath(uint32_t job_id, Phase phase) const {
  return Path(job_id, phase == Phase::kEnding ? kEnding : kLive);
}

}  // namespace wireup::cncu
