// What steps ask of their node's guard. Each claim is a file, so that it outlives the service and
// can be withdrawn while that is down. Thread-compatible.

#ifndef WIREUP_DRIVERS_GUARD_CLAIMS_H_
#define WIREUP_DRIVERS_GUARD_CLAIMS_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "drivers/guard/flow.h"
#include "drivers/guard/guard.pb.h"
#include "drivers/guard/options.h"

namespace wireup::guard {

// In memory, so that a reboot clears it along with the rules.
inline constexpr char kRunDirectory[] = "/run/wireup/guard";

absl::Status MakeRunDirectory();

// For the ports that a step opens while its slurmstepd lives.
std::string ClaimNameOfStep(pid_t slurmstepd);
proto::Claim ClaimOf(const Openings& openings, uint32_t job_id, uid_t uid, pid_t slurmstepd);

// The service reads these within seconds, or when it is told to.
absl::Status WriteClaim(const std::string& name, const proto::Claim& claim);
absl::Status RemoveClaim(const std::string& name);

class Claims {
 public:
  // Removes those of slurmstepds that have ended.
  static Claims Read();

  // What the job's steps have opened. With `uid`, only if that is the job's user.
  Openings OpeningsOf(uint32_t job_id, std::optional<uid_t> uid = {}) const;

  const std::map<uint16_t, uid_t>& windows() const { return windows_; }
  std::optional<uid_t> UserOfWindow(uint16_t port) const;

  // `flow` arrives here. These translate its destination port to the one that its sender uses, and
  // back.
  Flow AsSenderSees(Flow flow) const;
  Flow AsThisHostSees(Flow flow) const;

 private:
  void Add(const proto::Claim& claim);

  std::map<uint32_t, std::pair<uid_t, Openings>> openings_;  // By job.
  std::map<uint16_t, uid_t> windows_;
  std::map<net::Endpoint, uint16_t> alias_by_window_;  // A key has the peer's address.
  std::map<net::Endpoint, uint16_t> window_by_alias_;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_CLAIMS_H_
