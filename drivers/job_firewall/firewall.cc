#include "drivers/job_firewall/firewall.h"

#include "absl/strings/str_cat.h"
#include "common/log.h"
#include "common/status.h"

namespace wireup::job_firewall {
namespace {

uint64_t TableHandle() { return net::NftablesTableHandle(kTableFamily, kTableName).value_or(0); }

absl::StatusOr<Guard> LoadGuard(const RecordStore& records, const std::string& name) {
  proto::Guard record;
  RETURN_IF_ERROR(records.Load(name, record));
  ASSIGN_OR_RETURN(Guard guard, FromRecord(record));
  for (const Cgroup& recorded : std::exchange(guard.groups, {})) {
    const absl::StatusOr<Cgroup> group = Cgroup::Open(recorded.path);
    if (!group.ok() && !absl::IsNotFound(group.status())) return group.status();
    if (group.ok() && group->id == recorded.id) guard.groups.push_back(*group);
  }
  return guard;
}

}  // namespace

void Firewall::Recover() {
  const absl::StatusOr<std::set<std::string>> names = records_.Names();
  if (!names.ok()) LogError(names.status().message());
  has_unknown_guards_ = !names.ok();
  for (const std::string& name : names.value_or(std::set<std::string>())) {
    const absl::StatusOr<Guard> guard = LoadGuard(records_, name);
    if (guard.ok()) {
      guards_[guard->job_id] = *guard;
      changed_.insert(guard->job_id);
    } else {
      LogError("the rules of job ", name,
               " stay as they are, because its record cannot be used: ", guard.status().message(),
               ". When the job has ended, remove ", records_.RecordPath(name),
               " and restart slurmd");
      has_unknown_guards_ = true;
    }
  }
  if (has_unknown_guards_) table_ = TableHandle();
}

absl::Status Firewall::Commit() {
  for (const uint32_t job_id : changed_) {
    RETURN_IF_ERROR(records_.Save(absl::StrCat(job_id), ToRecord(guards_.at(job_id))));
  }
  std::string script;
  for (const Cgroup& group : removed_groups_) script += RemoveGroupScript(group);
  for (const uint32_t job_id : changed_) script += ScriptFor(guards_.at(job_id));
  RETURN_IF_ERROR(Apply(script));
  changed_.clear();
  removed_groups_.clear();
  return absl::OkStatus();
}

absl::Status Firewall::Rebuild() {
  levels_.clear();
  written_.clear();
  std::string jobs;
  for (const auto& [job_id, guard] : guards_) jobs += ScriptFor(guard);
  // An old copy of the table may hold what remains of other jobs.
  const bool keep = !guards_.empty() && (table_ == 0 || OwnsTable());
  table_ = 0;
  if (!keep || !nftables_.Apply(TableScript(site_, /*keep_counters=*/true) + jobs).ok()) {
    RETURN_IF_ERROR(nftables_.Apply(TableScript(site_, /*keep_counters=*/false) + jobs));
  }
  table_ = TableHandle();
  removed_groups_.clear();
  return absl::OkStatus();
}

bool Firewall::OwnsTable() const { return table_ == TableHandle(); }

void Firewall::DropRemovedGroups(Guard& guard) {
  for (Cgroup& group : std::exchange(guard.groups, {})) {
    const bool exists = group.Exists();
    if (!exists) changed_.insert(guard.job_id);
    (exists ? guard.groups : removed_groups_).push_back(std::move(group));
  }
}

absl::Status Firewall::Remove(const std::vector<uint32_t>& job_ids) {
  std::string script;
  for (const Cgroup& group : removed_groups_) script += RemoveGroupScript(group);
  std::vector<Guard> ended;  // The script names their descriptors.
  for (const uint32_t job_id : job_ids) {
    script += RemoveGuardScript(ended.emplace_back(std::move(guards_.extract(job_id).mapped())));
    changed_.erase(job_id);
    written_.erase(job_id);
  }
  // A new table also sheds the chains that jobs shared.
  absl::Status status = guards_.empty() && !has_unknown_guards_ ? Rebuild() : Apply(script);
  removed_groups_.clear();
  for (const Guard& guard : ended) {
    for (const Cgroup& group : guard.groups) status.Update(group.Remove());
    status.Update(records_.Remove(absl::StrCat(guard.job_id)));
  }
  return status;
}

// A change fails if someone else has been at the table.
absl::Status Firewall::Apply(const std::string& script) {
  if (table_ != 0 && (script.empty() || nftables_.Apply(script).ok())) return absl::OkStatus();
  if (table_ != 0)
    LogWarning("the nftables table ", kTableName, " was altered, and is written afresh");
  return Rebuild();
}

std::string Firewall::ScriptFor(const Guard& guard) {
  const auto found = written_.find(guard.job_id);
  std::string script =
      GuardScript(site_, guard, found == written_.end() ? nullptr : &found->second);
  written_[guard.job_id] = guard;
  for (const Cgroup& group : guard.groups) {
    if (levels_.insert(group.level()).second) script += LevelScript(group.level());
  }
  return script;
}

}  // namespace wireup::job_firewall
