// The asking side of NodeAgent::Inquire.

#ifndef WIREUP_PMI2_IO_INQUIRY_H_
#define WIREUP_PMI2_IO_INQUIRY_H_

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmi2/core/messages.pb.h"
#include "wireup/job_leader.h"

namespace wireup::pmi {

// Listens on one of `ports`, and has `deliver` take an inquiry to some of a job's agents. The job's
// leader then calls this machine's address that faces `leader_host`. DeadlineExceeded if it has not
// done so within `timeout`. Thread-safe.
absl::StatusOr<proto::JobStatus> Inquire(const std::string& leader_host, PortRange ports,
                                         std::chrono::milliseconds timeout, bool wants_nodes,
                                         const std::function<void(std::string inquiry)>& deliver);

// A step links to so many others at most.
inline constexpr size_t kMaxCalledSteps = 256;

// Asks the first of `steps`, but for the `known`, to dial this machine with the port and key in
// `call`. Returns the names of those that may have heard. Thread-safe.
std::vector<std::string> CallSteps(std::vector<OtherStep> steps,
                                   const std::vector<std::string>& known, proto::Inquiry call);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_IO_INQUIRY_H_
