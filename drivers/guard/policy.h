// Who may call whom: the guard's whole policy, as a function of what is known so far. It asks for
// the cheap facts first, so that a call between a user's own sockets needs only the caller's uid.
// Thread-safe.

#ifndef WIREUP_DRIVERS_GUARD_POLICY_H_
#define WIREUP_DRIVERS_GUARD_POLICY_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "drivers/guard/guard.pb.h"
#include "drivers/guard/job_book.h"
#include "drivers/guard/options.h"
#include "drivers/guard/processes.h"

namespace wireup::guard {

// A pointer is null while its fact is unknown.
struct Facts {
  uint16_t port = 0;
  uid_t listener_uid = 0;
  std::optional<uid_t> window_uid;  // If a step has claimed the port as a window.
  bool answers_listener = false;    // The listener's user has sent to the calling UDP port.

  const Holder* listener = nullptr;
  bool opened_by_step = false;     // Of the listener's job.
  const JobRecord* job = nullptr;  // The listener's.

  // What the caller's host said, or the error of Asker.
  const absl::StatusOr<proto::Caller>* caller = nullptr;
  bool caller_is_late = false;
  bool knows_callers_job = false;
};

struct Ruling {
  enum Kind : uint8_t {
    kAdmit,
    kRefuse,
    kDrop,  // The caller's host is silent, and may be restarting its service.
    kNeedCaller,
    kNeedCallersJob,
    kNeedListener,
    kNeedJob,
  };

  Kind kind = kRefuse;
  std::string reason;  // For kRefuse and kDrop.
};

Ruling Decide(const Duty& duty, const Facts& facts);

// The user whose job the listener is in, as far as is known.
uid_t OwnerOf(const Facts& facts);

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_POLICY_H_
