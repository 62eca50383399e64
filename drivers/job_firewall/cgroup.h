// Groups of the cgroup v2 hierarchy, by which the kernel knows a socket's job. A path is as in
// /proc/PID/cgroup. Thread-safe.

#ifndef WIREUP_DRIVERS_JOB_FIREWALL_CGROUP_H_
#define WIREUP_DRIVERS_JOB_FIREWALL_CGROUP_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/unique_fd.h"

namespace wireup::job_firewall {

absl::StatusOr<std::string> CgroupOf(pid_t pid);

// If `path` is in a step's group that Slurm's cgroup/v2 plugin made, the group of the whole job.
std::optional<std::string> SlurmJobCgroup(absl::string_view path);

// The group that holds the job of a slurmstepd that is in `path`: Slurm's, or else one of ours.
std::string JobCgroup(absl::string_view path, uint32_t job_id, absl::string_view node);

// If `path` is in a job's group of either kind, a name for the job that is the same on each of its
// nodes. Otherwise empty.
std::string JobOfCgroup(absl::string_view path);

// That name, for the job of a slurmstepd that is in `path`.
std::string JobOfSlurmstepd(absl::string_view path, uint32_t job_id);

// One group. A later one with the same path is another, with another id. Copies share a descriptor.
struct Cgroup {
  std::string path;
  uint64_t id = 0;
  std::shared_ptr<const UniqueFd> directory;

  static absl::StatusOr<Cgroup> Open(const std::string& path);
  // The same, but first makes a group of ours if it is missing. It has no controllers.
  static absl::StatusOr<Cgroup> Make(const std::string& path);

  bool is_ours() const;
  // The root is at level 0.
  int level() const;
  bool Exists() const;
  bool HasProcesses() const;
  absl::Status Add(pid_t pid) const;
  // Leaves a group of Slurm's alone.
  absl::Status Remove() const;
};

}  // namespace wireup::job_firewall

#endif  // WIREUP_DRIVERS_JOB_FIREWALL_CGROUP_H_
