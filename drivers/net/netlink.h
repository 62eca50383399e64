// Requests to the kernel over netlink, built with libmnl. Thread-compatible.

#ifndef WIREUP_DRIVERS_NET_NETLINK_H_
#define WIREUP_DRIVERS_NET_NETLINK_H_

#include <libmnl/libmnl.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/unique_fd.h"

namespace wireup::net {

// A socket that never blocks, in the calling thread's network namespace.
absl::StatusOr<UniqueFd> OpenNetlink(int protocol);

// Messages that are sent together.
class NetlinkRequest {
 public:
  static constexpr size_t kMaxMessageBytes = 512;

  // The result is valid until the next call.
  nlmsghdr* Add(uint16_t type, uint16_t flags = 0);
  nlmsghdr* AddNetfilter(uint16_t type, uint16_t flags, uint8_t family, uint16_t resource = 0);

  // Expects no answer.
  absl::Status Send(int socket) const;

  // Passes each answer to `on_answer`, and returns the kernel's first error. The kernel answers
  // before the send returns, so this never waits.
  absl::Status Exchange(
      int socket,
      absl::FunctionRef<void(const nlmsghdr*)> on_answer = [](const nlmsghdr*) {}) const;

 private:
  size_t size() const;

  std::vector<char> buffer_;
  size_t last_ = 0;  // Where the last message starts.
};

// The attribute `type` of a message whose attributes follow `header_bytes`, or of a nest. Null if
// there is none, or no nest.
const nlattr* FindAttribute(const nlmsghdr* message, size_t header_bytes, uint16_t type);
const nlattr* FindAttribute(const nlattr* nest, uint16_t type);

// Calls `visit` with each attribute in `nest`, which may be null.
void ForEachAttribute(const nlattr* nest, absl::FunctionRef<void(const nlattr*)> visit);

}  // namespace wireup::net

#endif  // WIREUP_DRIVERS_NET_NETLINK_H_
