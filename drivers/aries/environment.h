#ifndef WIREUP_DRIVERS_ARIES_ENVIRONMENT_H_
#define WIREUP_DRIVERS_ARIES_ENVIRONMENT_H_

#include "drivers/aries/job_info.h"
#include "drivers/switch_types.h"

namespace wireup::aries {

// Says which kind of network a task is on: "isolated", "open" or "aries".
inline constexpr char kNetworkVariable[] = "WIREUP_NETWORK";

// What Cray's PMI expects in a task's environment, under either backend.
Environment CrayEnvironment(const NodeStep& step, const Cookies& cookies);

// The step's value of `name`, or empty.
absl::string_view Variable(const NodeStep& step, const std::string& name);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_ENVIRONMENT_H_
