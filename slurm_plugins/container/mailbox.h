// Short messages between this plugin's processes on different nodes. Slurm authenticates them and
// carries them to a socket in /run; only root can send one. Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_MAILBOX_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_MAILBOX_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/unique_fd.h"

namespace wireup::slurm {

// Returns once `node` has put the message in its mailbox `name`. NotFound if there is no such node
// or mailbox, and Unavailable if a daemon does not answer. `slurm_protocol` is a version that the
// node speaks. To this node itself, Slurm is not needed.
absl::Status Post(const std::string& node, uint16_t slurm_protocol, const std::string& name,
                  std::string message);

class Mailbox {
 public:
  // Takes the place of any mailbox of that name on this node.
  static absl::StatusOr<Mailbox> Open(const std::string& name);

  // Cancelled if `cancel_fd` is or becomes readable. It may be -1.
  absl::StatusOr<std::string> Receive(absl::Duration timeout, int cancel_fd) const;

  // The socket's file stays until the caller removes it.
  const std::string& path() const { return path_; }

 private:
  Mailbox() = default;

  std::string path_;
  UniqueFd listener_;
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_MAILBOX_H_
