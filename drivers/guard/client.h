// The service, as slurmd, slurmstepd and wireupctl on its own host see it. Needs root. Thread-safe.

#ifndef WIREUP_DRIVERS_GUARD_CLIENT_H_
#define WIREUP_DRIVERS_GUARD_CLIENT_H_

#include <sys/socket.h>
#include <sys/un.h>

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "drivers/guard/guard.pb.h"

namespace wireup::guard {

// Files in kRunDirectory.
inline constexpr char kNodeFile[] = "/run/wireup/guard/node";          // slurmd's NodeName.
inline constexpr char kGuardingFile[] = "/run/wireup/guard/guarding";  // Locked while that is so.
inline constexpr char kFailureFile[] = "/run/wireup/guard/failure";    // Why the service ended.
inline constexpr sockaddr_un kCommandSocket = {AF_UNIX, "/run/wireup/guard/commands"};

// For slurmd. Starts wireup-guard unless it guards this node already, and again whenever it does
// not, for as long as the calling process lives. Waits some seconds for it. While it keeps failing
// to start, another thread calls `drain_node` every few seconds.
absl::Status KeepServiceRunning(const std::string& node_name,
                                std::function<void(const std::string& cause)> drain_node);

// Returns at once if the service guards this node, and does not wake it. Otherwise waits for it to
// restart, and then names the cause.
absl::Status WaitUntilGuarding();

// NotFound if the service does not run.
absl::StatusOr<proto::Outcome> SendCommand(proto::Command::Kind kind);

// The claim is in force when this returns.
absl::Status MakeClaim(const std::string& name, const proto::Claim& claim);
absl::Status WithdrawClaim(const std::string& name);

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_CLIENT_H_
