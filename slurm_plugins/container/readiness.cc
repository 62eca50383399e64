#include "slurm_plugins/container/readiness.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/status.h"

namespace wireup::slurm {

UniqueFd Readiness::OpenFile() const {
  return UniqueFd(open(path_.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
}

absl::Status Readiness::NoteDaemonStart() const {
  const UniqueFd file = OpenFile();
  if (file.valid() && futimens(file.get(), nullptr) == 0) return absl::OkStatus();
  return ErrnoError("cannot make ", path_);
}

time_t Readiness::DaemonStart() const {
  struct stat info = {};
  return stat(path_.c_str(), &info) == 0 ? info.st_mtime : 0;
}

absl::Status Readiness::MarkUnready(uint32_t job_id) {
  mark_ = OpenFile();
  struct flock lock = {.l_type = F_RDLCK, .l_start = job_id, .l_len = 1};
  if (mark_.valid() && fcntl(mark_.get(), F_OFD_SETLK, &lock) == 0) return absl::OkStatus();
  return ErrnoError("cannot lock ", path_);
}

void Readiness::MarkReady() {
  // Closing would not do: a forked child may share the descriptor.
  struct flock all = {.l_type = F_UNLCK};
  fcntl(mark_.get(), F_OFD_SETLK, &all);
  mark_.reset();
}

bool Readiness::IsReady(uint32_t job_id) const {
  struct flock lock = {.l_type = F_WRLCK, .l_start = job_id, .l_len = 1};
  return fcntl(OpenFile().get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK;
}

}  // namespace wireup::slurm
