#include "drivers/cncu/records.h"

#include <cstdio>

#include "absl/strings/numbers.h"
#include "common/status.h"
#include "drivers/cncu/state.h"

namespace wireup::cncu {

JobRecords::JobRecords(const std::string& directory) {
  stores_[kLive] =
      RecordStore({.directory = directory, .format = kJobRecordFormat, .record_suffix = ".job"});
  stores_[kEnding] =
      RecordStore({.directory = directory, .format = kJobRecordFormat, .record_suffix = ".ending"});
}

absl::StatusOr<RecordStore::Lock> JobRecords::Lock(uint32_t job_id) const {
  return stores_[kLive].Acquire(std::to_string(job_id));
}

absl::StatusOr<std::set<uint32_t>> JobRecords::List() const {
  std::set<uint32_t> jobs;
  for (const RecordStore& store : stores_) {
    ASSIGN_OR_RETURN(const std::set<std::string> names, store.Names());
    for (const std::string& name : names) {
      if (uint32_t job_id = 0; absl::SimpleAtoi(name, &job_id) && job_id != 0) jobs.insert(job_id);
    }
  }
  return jobs;
}

bool JobRecords::IsLive(uint32_t job_id) const {
  return stores_[kLive].Has(std::to_string(job_id));
}

bool JobRecords::IsEnding(uint32_t job_id) const {
  return stores_[kEnding].Has(std::to_string(job_id));
}

absl::StatusOr<JobRecord> JobRecords::Load(State state, uint32_t job_id) const {
  const std::string name = std::to_string(job_id);
  JobRecord job;
  const absl::Status status = stores_[state].Load(name, job);
  if (absl::IsNotFound(status)) {
    return absl::NotFoundError(absl::StrCat("job ", job_id, " has no container on this node"));
  }
  RETURN_IF_ERROR(status);
  if (job.job_id() == job_id) return job;
  return absl::DataLossError(
      absl::StrCat(stores_[state].RecordPath(name), ": holds the record of job ", job.job_id()));
}

absl::StatusOr<JobRecord> JobRecords::Find(uint32_t job_id) const {
  absl::StatusOr<JobRecord> job = Load(kLive, job_id);
  if (!absl::IsNotFound(job.status()) || job_id == 0) return job;
  for (const uint32_t other : List().value_or(std::set<uint32_t>())) {
    absl::StatusOr<JobRecord> component = Load(kLive, other);
    if (component.ok() && component->leader_id() == job_id) return component;
  }
  return job;
}

absl::Status JobRecords::Save(State state, const JobRecord& job) const {
  return stores_[state].Save(std::to_string(job.job_id()), job);
}

absl::StatusOr<std::string> JobRecords::KeepDamaged(State state, uint32_t job_id) const {
  return stores_[state].KeepDamaged(std::to_string(job_id));
}

// A rename needs no space, so a job that filled the disk can be ended. It is not synced: after a
// power cut, Restore ends the job anyway.
absl::Status JobRecords::MarkEnding(uint32_t job_id) const {
  const std::string name = std::to_string(job_id);
  const std::string path = stores_[kLive].RecordPath(name);
  if (rename(path.c_str(), stores_[kEnding].RecordPath(name).c_str()) == 0) return absl::OkStatus();
  return ErrnoError("cannot rename ", path);
}

absl::Status JobRecords::Remove(uint32_t job_id) const {
  RETURN_IF_ERROR(stores_[kLive].Remove(std::to_string(job_id)));
  return stores_[kEnding].Remove(std::to_string(job_id));
}

absl::StatusOr<UniqueFd> JobRecords::Hold(uint32_t job_id) const {
  return stores_[kLive].Hold(std::to_string(job_id));
}

RecordStore::Holder JobRecords::HolderOf(uint32_t job_id) const {
  return stores_[kLive].HolderOf(std::to_string(job_id));
}

}  // namespace wireup::cncu
