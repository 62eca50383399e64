// Loading and unloading a node's part of a step's tables, on any backend.

#ifndef WIREUP_DRIVERS_FEDERATION_TABLES_H_
#define WIREUP_DRIVERS_FEDERATION_TABLES_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/clock.h"
#include "drivers/federation/backend.h"
#include "drivers/switch_types.h"

namespace wireup::federation {

// How often a window is tried, a second apart; and how often once another has used that up.
inline constexpr int kPatientRounds = 15;
inline constexpr int kHastyRounds = 2;

// This node's part of `step`, which must outlive the result. The step may have been forged, so it
// must agree with the node's own `adapters`, and with the tasks that are being launched.
absl::StatusOr<std::vector<LocalTable>> FindLocalTables(const Step& step, const NodeStep& launch,
                                                        absl::string_view node_name,
                                                        const std::vector<Adapter>& adapters);

// Waits until all of `windows` are unloaded.
absl::Status AwaitWindows(Backend& backend, const LocalWindows& windows, Clock& clock);

// Loads a table, if the adapter has room for its bulk transfer.
absl::Status LoadTable(Backend& backend, const LocalTable& table,
                       const std::vector<Location>& locations);

// Unloads every window, by force where need be, and leaves in `tables` those with a window that
// resisted for `rounds`. Only the caller's own windows may be given.
absl::Status UnloadTables(Backend& backend, std::vector<LocalWindows>& tables, int rounds,
                          Clock& clock);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_TABLES_H_
