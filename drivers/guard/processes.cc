#include "drivers/guard/processes.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/file.h"
#include "drivers/net/sockets.h"

namespace wireup::guard {
namespace {

// Empty if the process has ended.
std::string Read(pid_t pid, const char* name) {
  return ReadFile(absl::StrCat("/proc/", pid, "/", name), 8 << 20).value_or("");
}

// The rest of the first entry that starts with `key`.
absl::string_view Entry(absl::string_view text, char separator, absl::string_view key) {
  for (absl::string_view entry : absl::StrSplit(text, separator)) {
    if (absl::ConsumePrefix(&entry, key)) return entry;
  }
  return "";
}

// The number that `text` starts with, or 0.
uint32_t Number(absl::string_view text) {
  uint32_t number = 0;
  return absl::SimpleAtoi(text.substr(0, text.find_first_not_of("0123456789")), &number) ? number
                                                                                         : 0;
}

// A user can choose a process's name and title, but not root's program.
uint32_t JobManagedBy(pid_t pid) {
  std::error_code ended;
  const auto program = std::filesystem::read_symlink(absl::StrCat("/proc/", pid, "/exe"), ended);
  if (!program.filename().string().starts_with("slurmstepd")) return 0;
  return Number(Entry(Read(pid, "cmdline"), '\0', "slurmstepd: ["));
}

std::optional<std::string> JobCgroupOfProcess(pid_t pid) {
  return JobCgroupOf(Entry(Read(pid, "cgroup"), '\n', "0::"));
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
  for (const std::string& name : ListDirectory("/proc").value_or(std::vector<std::string>())) {
    const auto pid = static_cast<pid_t>(Number(name));
    const std::string status = pid == 0 ? "" : Read(pid, "status");
    const std::vector<absl::string_view> uids = absl::StrSplit(Entry(status, '\n', "Uid:\t"), '\t');
    if (uids.size() < 2) continue;
    Process& process = processes_[pid];
    process = {.name = std::string(Entry(status, '\n', "Name:\t")),
               .parent = static_cast<pid_t>(Number(Entry(status, '\n', "PPid:\t"))),
               .real_uid = Number(uids[0]),
               .effective_uid = Number(uids[1])};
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
    for (const uint32_t held : net::SocketInodesOf(pid)) holders->second.emplace(held, pid);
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
    const std::string environment = Read(*pid, "environ");
    // A service that a Prolog has started keeps the job's id too.
    if (is_trusted && !Entry(environment, '\0', "SLURM_SCRIPT_CONTEXT=").empty()) return holder;
    const uint32_t said = Number(Entry(environment, '\0', "SLURM_JOB_ID="));
    holder.is_guarded = is_trusted
                            ? job_ids_.contains(said)
                            : said != 0 || (job_by_cgroup_.empty() && !JobsOf(socket_uid).empty());
    if (job_ids_.contains(said)) holder.job_ids = {said};
  }
  return holder;
}

}  // namespace wireup::guard
