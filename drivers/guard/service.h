// The guard of one host: it answers other hosts' questions, and on a node it judges calls.

#ifndef WIREUP_DRIVERS_GUARD_SERVICE_H_
#define WIREUP_DRIVERS_GUARD_SERVICE_H_

#include <functional>

#include "absl/status/status.h"
#include "drivers/guard/cluster.h"
#include "drivers/guard/options.h"

namespace wireup::guard {

// Ends this host's service if one runs, and takes its place. Once the rules are in force it calls
// `on_start`, and never returns. The rules outlive the process, and then admit no new call to a
// job. Needs root.
absl::Status Serve(const Duty& duty, const Cluster& cluster, const std::function<void()>& on_start);

// Ends this host's service if another process runs it. The caller then has its place.
absl::Status EndService();

// Removes the rules, unless another process runs the service.
void Retire();

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_SERVICE_H_
