// The ports that a user opens to everyone with --network. Thread-compatible.

#ifndef WIREUP_DRIVERS_OPENINGS_H_
#define WIREUP_DRIVERS_OPENINGS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/ranges.h"

namespace wireup {

inline constexpr size_t kMaxPublishedRanges = 256;

struct Openings {
  bool all = false;
  std::vector<NumberRange> ports;  // Sorted, and apart from each other.

  void Add(const Openings& more);
  bool Has(uint16_t port) const { return all || Contains(ports, port); }
  // "all", "none", or such as "8000-8003,8888".
  std::string text() const;

  bool operator==(const Openings&) const = default;
};

// Reads the value of --network. Words that are for other plugins are skipped, unless they are
// nearly one of ours.
absl::StatusOr<Openings> ParseOpenings(absl::string_view network);

}  // namespace wireup

#endif  // WIREUP_DRIVERS_OPENINGS_H_
