// Asks the guards of a job's nodes what they have refused. For any user, on any host that runs the
// service. Thread-safe.

#ifndef WIREUP_DRIVERS_GUARD_REFUSAL_QUERY_H_
#define WIREUP_DRIVERS_GUARD_REFUSAL_QUERY_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "common/net/address.h"
#include "drivers/guard/cluster.h"
#include "drivers/guard/guard.pb.h"

namespace wireup::guard {

// Both maps are by NodeName. The result lacks the nodes that have not answered in some seconds.
absl::StatusOr<std::map<std::string, proto::Refusals>> FetchRefusals(
    const JobDescription& job, const std::map<std::string, net::Endpoint>& guards);

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_REFUSAL_QUERY_H_
