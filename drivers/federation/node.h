// A node's part of the driver, on any backend: loading a step's windows.

#ifndef WIREUP_DRIVERS_FEDERATION_NODE_H_
#define WIREUP_DRIVERS_FEDERATION_NODE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/clock.h"
#include "drivers/federation/backend.h"
#include "drivers/federation/options.h"
#include "drivers/federation/unloading.h"
#include "drivers/switch_driver.h"

namespace wireup::federation {

// From federation.conf, whose bad lines are logged and ignored.
absl::StatusOr<std::vector<Adapter>> ReadNodeAdapters(const SwitchHost& host);

// This node's part of `step`, which must outlive the result, as must `adapters`. The step may have
// been forged, so it must agree with those adapters, and with the tasks that are being launched.
absl::StatusOr<std::vector<LocalTable>> FindLocalTables(const Step& step, const NodeStep& launch,
                                                        absl::string_view node_name,
                                                        const std::vector<Adapter>& adapters);

// Loads all of the node's tables, or none. `clock` must outlive the result.
absl::StatusOr<std::unique_ptr<SwitchStep>> LoadStep(const SwitchHost& host, const Options& options,
                                                     const NodeStep& launch, const Step& step,
                                                     Clock& clock);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_NODE_H_
