// The linux backend's one cookie. It holds no secret, since a node does not trust it. Thread-safe.
//
//   wireup1.open        the step asked for the node's own network
//   wireup1.ID          the job's network
//   wireup1.ID.NODES    the same for a heterogeneous job: a hostlist, with + for each comma

#ifndef WIREUP_DRIVERS_ARIES_LINUX_COOKIE_H_
#define WIREUP_DRIVERS_ARIES_LINUX_COOKIE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/aries/job_info.h"

namespace wireup::aries {

struct Admission {
  uint32_t network_id = 0;  // 0 for an open step.
  // A node is told only of its own component's nodes.
  std::vector<std::string> heterogeneous_nodes;

  bool operator==(const Admission&) const = default;
};

Cookies CookiesFor(const Admission& admission);
absl::StatusOr<Admission> ReadAdmission(const Cookies& cookies);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_LINUX_COOKIE_H_
