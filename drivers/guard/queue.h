// The packets that the rules hold for the service. Those that have no verdict when this object goes
// are dropped. Thread-compatible.

#ifndef WIREUP_DRIVERS_GUARD_QUEUE_H_
#define WIREUP_DRIVERS_GUARD_QUEUE_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "common/unique_fd.h"
#include "drivers/guard/flow.h"

namespace wireup::guard {

struct Packet {
  uint32_t id = 0;
  Flow flow;
  bool is_leaving = false;
  uint32_t interface = 0;  // Where it arrived, or leaves.
  uid_t sender = 0;        // If it is leaving.
};

// A refusal answers as a closed port does. After a drop, TCP tries again.
enum class Verdict : uint8_t { kAdmit, kRefuse, kDrop };

class Queue {
 public:
  static absl::StatusOr<Queue> Open();

  int fd() const { return netlink_.get(); }

  // nullopt if there is none now.
  std::optional<Packet> Next() const;

  // An admitted packet goes on its way before this returns.
  void Give(uint32_t packet_id, Verdict verdict) const;

 private:
  explicit Queue(UniqueFd netlink) : netlink_(std::move(netlink)) {}

  UniqueFd netlink_;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_QUEUE_H_
