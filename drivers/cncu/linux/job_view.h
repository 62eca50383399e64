// A job's view of the file system, as seen from the node: where a path leads, and how to make it
// lead to the node's own file or directory.
//
// A user chose the paths and may be changing them. So they are followed only with that user's
// rights. Root works by descriptor, follows no link, and never leaves a private directory's mount.
// What it mounts under a name is what the user reaches under that same name on the node.

#ifndef WIREUP_DRIVERS_CNCU_LINUX_JOB_VIEW_H_
#define WIREUP_DRIVERS_CNCU_LINUX_JOB_VIEW_H_

#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/unique_fd.h"
#include "drivers/cncu/state.pb.h"
#include "drivers/container_driver.h"

namespace wireup::cncu {

// Where a path leads, in one of a job's private directories.
struct Place {
  int index = 0;         // Of the private directory in the job's record.
  std::string top;       // That directory's path, without links.
  UniqueFd top_fd;       // Opened with O_PATH, as is `found`.
  std::string relative;  // From there. No link is on the way, as far as the way exists.
  UniqueFd found;        // The file itself, or else the last directory on the way to it.
  int missing = 0;       // How many names at the end of `relative` do not exist.

  std::string Path() const { return top + "/" + relative; }
};

// Use it on threads that have the node's view. `job` and `mount_fd` must outlive it. Thread-safe.
class JobView {
 public:
  JobView(const JobRecord& job, int mount_fd, JobUser user);

  const JobRecord& job() const { return job_; }
  int mount_fd() const { return mount_fd_; }
  const JobUser& user() const { return user_; }

  // Runs `body` as the user, in the node's view.
  absl::Status OnNode(absl::FunctionRef<absl::Status()> body) const;

  // The places of those `paths` that lead into a private directory.
  absl::StatusOr<std::vector<Place>> Find(const std::set<std::string>& paths) const;

  // Makes the directories above `place`.
  absl::Status MakeFolders(const Place& place) const;

  // Mounts `source`, which the user has opened on the node, at `place`.
  absl::Status Mount(int source, const Place& place) const;

  // Gives the job each of `paths` that it lacks, if the user can reach it on the node.
  absl::Status ShareMissing(const std::set<std::string>& paths) const;

  // As ContainerDriver::PrepareJob. If need be, a whole directory ceases to be private.
  absl::Status ShareStartingDirectory(const std::string& work_dir) const;

 private:
  absl::StatusOr<UniqueFd> MakePath(const Place& place, const std::string& relative,
                                    bool is_directory) const;
  absl::Status Share(const Place& place) const;

  const JobRecord& job_;
  const int mount_fd_;
  JobUser user_;
};

// Opens a path that a user chose, in OnNode. /proc/self would give the user the daemon's open
// files, so from Linux 5.6 such links are refused. Not valid() on failure, with errno set.
UniqueFd OpenUsersPath(const std::string& path, int flags);

// Whether two descriptors are valid and name one file.
bool IsSameFile(int left, int right);

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_LINUX_JOB_VIEW_H_
