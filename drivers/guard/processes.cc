#include "drivers/guard/processes.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/proc.h"

namespace wireup::guard {
namespace {

// A user can choose a process's name and title, but not root's program.
uint32_t JobManagedBy(pid_t pid) {
  const std::string program = ProgramOf(pid);
  if (!program.substr(program.rfind('/') + 1).starts_with("slurmstepd")) return 0;
  return LeadingNumber(EntryOf(ReadProcFile(pid, "cmdline"), "slurmstepd: [", '\0'));
}

std::optional<std::string> JobCgroupOfProcess(pid_t pid) {
  return JobCgroupOf(EntryOf(ReadProcFile(pid, "cgroup"), "0::"));
}

}  // namespace

std::optional<std::string> JobCgroupOf(absl::string_view path) {
  // The job's own name is no guide: from Slurm 26.05 it is a SLUID.
  const std::vector<absl::string_view> names = absl::StrSplit(path, '/');
  for (size_t i = 3; i < names.size(); ++i) {
    if (absl::StartsWith(names[i - 1], "step_") && (names[i] == "slurm" || names[i] == "user")) {
      return absl::StrJoin(names.begin(), names.begin() + static_cast<ptrdiff_t>(i) - 1, "/");
    }
  }
  return std::nullopt;
}

Processes::Processes(std::set<uid_t> trusted) : trusted_(std::move(trusted)) {
  for (const pid_t pid : ListProcesses().value_or(std::vector<pid_t>())) {
    const std::string status = ReadProcFile(pid, "status");
    const std::vector<absl::string_view> uids = absl::StrSplit(EntryOf(status, "Uid:\t"), '\t');
    if (uids.size() < 2) continue;
    Process& process = processes_[pid];
    process = {.name = std::string(EntryOf(status, "Name:\t")),
               .parent = static_cast<pid_t>(LeadingNumber(EntryOf(status, "PPid:\t"))),
               .real_uid = LeadingNumber(uids[0]),
               .effective_uid = LeadingNumber(uids[1])};
    if (process.name != "slurmstepd" || process.real_uid != 0) continue;
    process.manages_job = JobManagedBy(pid);
    if (process.manages_job == 0) continue;
    job_ids_.insert(process.manages_job);
    if (const auto group = JobCgroupOfProcess(pid)) job_by_cgroup_[*group] = process.manages_job;
  }
}

uint32_t Processes::CertainJob(pid_t pid) {
  // A loop, since a user can make a line of any length.
  std::vector<Process*> line;
  uint32_t job = 0;
  for (auto found = processes_.find(pid); job == 0 && found != processes_.end();
       found = processes_.find(found->second.parent)) {
    Process& process = found->second;
    job = process.certain_job.value_or(process.manages_job);
    if (process.certain_job) break;
    process.certain_job = 0;
    line.push_back(&process);
    if (job != 0 || job_by_cgroup_.empty()) continue;
    const auto group = job_by_cgroup_.find(JobCgroupOfProcess(found->first).value_or(""));
    if (group != job_by_cgroup_.end()) job = group->second;
  }
  for (Process* process : line) process->certain_job = job;
  return job;
}

std::optional<pid_t> Processes::FindHolder(uid_t uid, uint32_t inode) {
  const auto [holders, is_new] = holder_by_inode_.try_emplace(uid);
  for (auto each = processes_.begin(); is_new && each != processes_.end(); ++each) {
    const auto& [pid, process] = *each;
    // slurmstepd opens some sockets as the job's user.
    if (process.real_uid != uid && process.effective_uid != uid && process.manages_job == 0)
      continue;
    for (const uint32_t held : SocketsOf(pid)) holders->second.emplace(held, pid);
  }
  const auto found = holders->second.find(inode);
  return found == holders->second.end() ? std::nullopt : std::optional(found->second);
}

std::vector<uint32_t> Processes::JobsOf(uid_t uid) {
  std::set<uint32_t> jobs;
  for (const auto& [pid, process] : processes_) {
    if (process.real_uid == uid) jobs.insert(CertainJob(pid));
  }
  jobs.erase(0);
  return {jobs.begin(), jobs.end()};
}

Holder Processes::HolderOf(uid_t socket_uid, uint32_t inode) {
  const bool is_trusted = trusted_.contains(socket_uid);
  const std::optional<pid_t> pid = FindHolder(socket_uid, inode);
  if (!pid) {
    const std::vector<uint32_t> jobs = JobsOf(socket_uid);
    return {.is_guarded = !is_trusted && !jobs.empty(), .job_ids = jobs};
  }
  const Process& process = processes_.at(*pid);
  Holder holder = {.is_process = true,
                   .is_slurm = process.manages_job != 0 || process.name == "srun"};
  if (const uint32_t job = CertainJob(*pid); job != 0) {
    holder.is_guarded = process.manages_job == 0 || socket_uid != 0;
    holder.job_ids = {job};
    holder.job_is_certain = true;
  } else {
    const std::string environment = ReadProcFile(*pid, "environ");
    // A service that a Prolog has started keeps the job's id too.
    if (is_trusted && !EntryOf(environment, "SLURM_SCRIPT_CONTEXT=", '\0').empty()) return holder;
    const uint32_t said = LeadingNumber(EntryOf(environment, "SLURM_JOB_ID=", '\0'));
    holder.is_guarded = is_trusted
                            ? job_ids_.contains(said)
                            : said != 0 || (job_by_cgroup_.empty() && !JobsOf(socket_uid).empty());
    if (job_ids_.contains(said)) holder.job_ids = {said};
  }
  return holder;
}

}  // namespace wireup::guard
