// How held SYNs get from the rules to slurmd, and back. Needs root. Thread-safe.

#ifndef WIREUP_DRIVERS_JOB_FIREWALL_SYN_SOCKET_H_
#define WIREUP_DRIVERS_JOB_FIREWALL_SYN_SOCKET_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/unique_fd.h"
#include "drivers/job_firewall/syn.h"

namespace wireup::job_firewall {

class SynSocket {
 public:
  // Fails if another process reads that group of netfilter's log.
  static absl::StatusOr<SynSocket> Open(uint16_t log_group);

  // Waits for the kernel's next report, which may hold none. A SYN that gets lost is sent again.
  std::vector<Syn> Receive() const;

 private:
  explicit SynSocket(UniqueFd socket) : socket_(std::move(socket)) {}

  UniqueFd socket_;
};

// Hands the SYN back to this node's rules. It cannot leave the node.
void SendVerdict(const Syn& syn, bool admit);

}  // namespace wireup::job_firewall

#endif  // WIREUP_DRIVERS_JOB_FIREWALL_SYN_SOCKET_H_
