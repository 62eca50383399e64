// A step's share of its node, and the node's page cache. Thread-safe.

#ifndef WIREUP_DRIVERS_ARIES_RESOURCES_H_
#define WIREUP_DRIVERS_ARIES_RESOURCES_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "drivers/aries/options.h"
#include "drivers/switch_types.h"

namespace wireup::aries {

// From 1 to 100. Both are 100 with cray_net_exclusive.
absl::StatusOr<int> CpuPercent(const NodeStep& step, const Options& options);
absl::StatusOr<int> MemoryPercent(const NodeStep& step, const Options& options);

// The text of the kernel's two files.
absl::StatusOr<uint64_t> CountCpus(absl::string_view online);
absl::StatusOr<uint64_t> TotalKilobytes(absl::string_view meminfo);

// A failure is only logged.
void DropPageCache(const SystemPaths& paths);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_RESOURCES_H_
