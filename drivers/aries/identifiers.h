// The numbers by which an Aries system knows applications and nodes. Thread-safe.

#ifndef WIREUP_DRIVERS_ARIES_IDENTIFIERS_H_
#define WIREUP_DRIVERS_ARIES_IDENTIFIERS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace wireup::aries {

constexpr uint64_t Apid(uint32_t job_id, uint32_t step_id) {
  return uint64_t{step_id} << 32 | job_id;
}
constexpr uint32_t JobOf(uint64_t apid) { return static_cast<uint32_t>(apid); }
constexpr uint32_t StepOf(uint64_t apid) { return static_cast<uint32_t>(apid >> 32); }

// The id that old, statically linked PMI programs compute. nullopt if it is the apid itself, or
// does not fit in 64 bits.
std::optional<uint64_t> LegacyApid(uint64_t apid);

// Each node's nid, which is the first number in its name. Refuses an empty list, a name without a
// number, a number beyond 2^31-1, and two nodes with one nid.
absl::StatusOr<std::vector<int32_t>> Nids(const std::vector<std::string>& nodes);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_IDENTIFIERS_H_
