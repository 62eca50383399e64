// What a node knows about a job that it guards, and the record that outlives slurmd.
// Thread-compatible.

#ifndef WIREUP_DRIVERS_JOB_FIREWALL_GUARD_H_
#define WIREUP_DRIVERS_JOB_FIREWALL_GUARD_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/state_file.h"
#include "drivers/job_firewall/cgroup.h"
#include "drivers/job_firewall/options.h"
#include "drivers/job_firewall/state.pb.h"
#include "drivers/net/address.h"
#include "drivers/record_store.h"

namespace wireup::job_firewall {

// In memory, so that a reboot clears the records along with the rules.
inline constexpr char kStateDirectory[] = "/run/wireup/job_firewall";
inline constexpr StateFormat kGuardFormat = {.kind = "job_firewall.guard", .version = 1};

// A tag is a node's own number for a job. Only the low ones fit in a packet between two nodes.
inline constexpr uint32_t kMaxRemoteTag = 127;
inline constexpr uint32_t kMaxTag = 4095;

// Another node of the job.
struct Peer {
  net::IpAddress slurm_address;

  // What it has told us. The tag is 0 until then.
  uint32_t tag = 0;
  std::vector<net::IpAddress> addresses;

  // The progress of the greetings, which is not recorded.
  uint64_t heard_nonce = 0;
  uint64_t installed_nonce = 0;
  bool confirmed = false;  // Its rules know us, or it does not guard the job.

  bool settled() const { return confirmed && installed_nonce == heard_nonce; }
};

// The components of a heterogeneous job share one.
struct Guard {
  uint32_t job_id = 0;  // Of the first component.
  uid_t uid = 0;
  uint32_t tag = 0;
  std::vector<Cgroup> groups;
  std::map<std::string, Peer> peers;  // By NodeName.
  Openings openings;
  std::map<pid_t, Openings> step_openings;  // By slurmstepd.

  // The hosts of the steps' sruns, which may run inside another job. A batch job's sruns are
  // taken to be its own, unless they say otherwise.
  std::vector<net::IpAddress> launchers;

  // Not recorded.
  bool is_batch = false;
  uint64_t nonce = 0;

  Openings AllOpenings() const;
};

using Guards = std::map<uint32_t, Guard>;  // By job id.

RecordStore GuardRecords(const std::string& directory = kStateDirectory);
proto::Guard ToRecord(const Guard& guard);

// Checks all that goes into a rule. The groups are not opened.
absl::StatusOr<Guard> FromRecord(const proto::Guard& record);

absl::StatusOr<std::vector<net::IpAddress>> ParseAddresses(
    const google::protobuf::RepeatedPtrField<std::string>& texts);

}  // namespace wireup::job_firewall

#endif  // WIREUP_DRIVERS_JOB_FIREWALL_GUARD_H_
