// Tells a node's other processes that an extern step is still preparing its job's container, or has
// failed to. The mark is a lock on the job's byte of one empty file: it needs no space on a full
// disk, and goes with its process.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_READINESS_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_READINESS_H_

#include <cstdint>
#include <ctime>
#include <string>

#include "absl/status/status.h"
#include "common/unique_fd.h"

namespace wireup::slurm {

// Thread-compatible. The const methods take no lock, so a forked child may call them.
class Readiness {
 public:
  void Open(const std::string& spool) { path_ = spool + "/cncu.unready"; }

  // As slurmd starts, while the disk has room: makes the file, and dates it.
  absl::Status NoteDaemonStart() const;
  // 0 if it cannot be told.
  time_t DaemonStart() const;

  absl::Status MarkUnready(uint32_t job_id);
  void MarkReady();

  // True also of a job that has no extern step.
  bool IsReady(uint32_t job_id) const;

 private:
  UniqueFd OpenFile() const;

  std::string path_;
  UniqueFd mark_;
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_READINESS_H_
