// Which of this host's processes belong to which job, read from /proc. That takes milliseconds, and
// a process can make it wait. Thread-compatible.
//
// A process is in a job for certain if it is in the job's cgroup, or descends from the job's
// slurmstepd. Without Slurm's cgroups an orphan is neither, and only its SLURM_JOB_ID tells. That
// is its user's word, and so counts only among that user's own sockets.

#ifndef WIREUP_DRIVERS_GUARD_PROCESSES_H_
#define WIREUP_DRIVERS_GUARD_PROCESSES_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace wireup::guard {

// What is known about whoever has a socket open.
struct Holder {
  bool is_process = false;  // If not, the socket is the kernel's own, or has been closed.
  bool is_guarded = false;
  bool is_slurm = false;  // srun or slurmstepd, which call on behalf of other jobs.
  // The process's job, if it has one. With no process, all that the socket's user has here.
  std::vector<uint32_t> job_ids;
  bool job_is_certain = false;

  uint32_t job_id() const { return is_process && !job_ids.empty() ? job_ids.front() : 0; }
};

class Processes {
 public:
  // The sockets of `trusted` users are guarded only where they are known to be a job's.
  explicit Processes(std::set<uid_t> trusted);

  // Those that have a slurmstepd here.
  const std::set<uint32_t>& job_ids() const { return job_ids_; }

  Holder HolderOf(uid_t socket_uid, uint32_t inode);

 private:
  struct Process {
    std::string name;
    pid_t parent = 0;
    uid_t real_uid = 0;
    uid_t effective_uid = 0;
    uint32_t manages_job = 0;             // If it is a slurmstepd.
    std::optional<uint32_t> certain_job;  // 0 for none. Unset until it is needed.
  };

  uint32_t CertainJob(pid_t pid);
  std::optional<pid_t> FindHolder(uid_t uid, uint32_t inode);
  std::vector<uint32_t> JobsOf(uid_t uid);

  std::set<uid_t> trusted_;
  std::map<pid_t, Process> processes_;
  std::set<uint32_t> job_ids_;
  std::map<std::string, uint32_t> job_by_cgroup_;
  std::map<uid_t, std::map<uint32_t, pid_t>> holder_by_inode_;
};

// If `path` is in a step's group that Slurm's cgroup/v2 plugin made, the group of the whole job.
std::optional<std::string> JobCgroupOf(absl::string_view path);

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_PROCESSES_H_
