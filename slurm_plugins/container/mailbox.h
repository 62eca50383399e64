// Short messages between this plugin's processes on different nodes. Slurm authenticates them and
// carries them to a socket in SlurmdSpoolDir; only root can send one. Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_CONTAINER_MAILBOX_H_
#define WIREUP_SLURM_PLUGINS_CONTAINER_MAILBOX_H_

#include <sys/socket.h>

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/unique_fd.h"

namespace wireup::slurm {

// Where a node's slurmd listens, and a version of Slurm's protocol that it speaks, as one word.
// A message that wants an answer carries the sender's.
std::string AddressOf(const sockaddr_storage& slurmd, uint16_t protocol_version);

// Returns once the node at `address` has put the message in its mailbox `name`. NotFound if it has
// none, and Unavailable if its slurmd does not answer.
absl::Status Post(const std::string& address, const std::string& name, std::string message);

class Mailbox {
 public:
  // Takes the place of any mailbox of that name on this node.
  static absl::StatusOr<Mailbox> Open(const std::string& name);

  // Cancelled once Shut has been called.
  absl::StatusOr<std::string> Receive(absl::Duration timeout) const;
  void Shut() const;

  // The socket's file stays until the caller removes it.
  const std::string& path() const { return path_; }

 private:
  Mailbox() = default;

  std::string path_;
  UniqueFd listener_;
};

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_CONTAINER_MAILBOX_H_
