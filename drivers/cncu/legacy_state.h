// The list that Slurm's own cncu plugin kept: bare job ids in host byte order, 0 for a free slot.

#ifndef WIREUP_DRIVERS_CNCU_LEGACY_STATE_H_
#define WIREUP_DRIVERS_CNCU_LEGACY_STATE_H_

#include <cstddef>
#include <cstdint>
#include <set>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace wireup::cncu {

inline constexpr char kLegacyStateName[] = "job_container_state";
inline constexpr size_t kMaxLegacyStateBytes = size_t{4} << 20;

// The ids in the list, or DataLoss if that plugin cannot have written it on this machine.
//
// The format has no check of its own. Random bytes and ids of the other byte order look like the
// ids of a federation, so those are believed only if a job that is `running` has one too.
absl::StatusOr<std::set<uint32_t>> ParseLegacyState(absl::string_view bytes,
                                                    const std::set<uint32_t>& running);

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_LEGACY_STATE_H_
