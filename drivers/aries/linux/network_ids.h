// The linux backend's source of cookies, in slurmctld.
//
// Ids are handed out in turn, passing over those in use. After a crash Slurm may have forgotten its
// newest steps while they still run, so the turn is kept on disk, a block of ids ahead.

#ifndef WIREUP_DRIVERS_ARIES_LINUX_NETWORK_IDS_H_
#define WIREUP_DRIVERS_ARIES_LINUX_NETWORK_IDS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "drivers/aries/backend.h"

namespace wireup::aries {

inline constexpr char kIdFileName[] = "wireup_aries_ids";

// A damaged file is an error, unless `recover` is false: then it is set aside.
absl::StatusOr<std::unique_ptr<CookieSource>> OpenNetworkIds(const std::string& state_directory,
                                                             const Options& options, bool recover);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_LINUX_NETWORK_IDS_H_
