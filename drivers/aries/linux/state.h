#ifndef WIREUP_DRIVERS_ARIES_LINUX_STATE_H_
#define WIREUP_DRIVERS_ARIES_LINUX_STATE_H_

#include "common/state_file.h"
#include "drivers/aries/linux/state.pb.h"

namespace wireup::aries {

inline constexpr StateFormat kIdCursorFormat = {.kind = "aries.ids", .version = 1};
inline constexpr StateFormat kNodeStateFormat = {.kind = "aries.node", .version = 1};

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_LINUX_STATE_H_
