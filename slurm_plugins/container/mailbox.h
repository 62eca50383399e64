// Short messages between this plugin's processes on different nodes. Slurm authenticates them and
// carries them to a Unix socket; only root can send one. Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_MAILBOX_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_MAILBOX_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/unique_fd.h"

namespace wireup::slurm {

// Returns once `node` has put the message in its mailbox at `path`. NotFound if there is no such
// node or mailbox, and Unavailable if a daemon does not answer. `slurm_protocol` is a version that
// the node speaks. To this node itself, Slurm is not needed.
absl::Status Post(const std::string& node, uint16_t slurm_protocol, std::string path,
                  std::string message);

class Mailbox {
 public:
  // Takes the place of any mailbox at that path. The caller removes the socket's file.
  static absl::StatusOr<Mailbox> Open(const std::string& path);

  // Cancelled if `cancel_fd` is or becomes readable. It may be -1.
  absl::StatusOr<std::string> Receive(absl::Duration timeout, int cancel_fd) const;

 private:
  Mailbox() = default;

  std::string path_;
  UniqueFd listener_;
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_MAILBOX_H_
