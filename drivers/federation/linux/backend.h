#ifndef WIREUP_DRIVERS_FEDERATION_LINUX_BACKEND_H_
#define WIREUP_DRIVERS_FEDERATION_LINUX_BACKEND_H_

#include <cstdint>
#include <memory>
#include <set>
#include <vector>

#include "drivers/federation/backend.h"
#include "drivers/federation/options.h"

namespace wireup::federation {

// An adapter is a network interface, and a window is a port on it that wireup-guard guards. A
// loaded window is a link "port.NUMBER" in `options.directory`, whose target is the step's key. No
// window may be one of `slurm_ports`. Needs root, except to discover.
std::unique_ptr<Backend> NewLinuxBackend(const Options& options, std::vector<uint16_t> slurm_ports);

inline uint16_t WindowPort(const Options& options, uint32_t adapter_position, size_t id) {
  return options.first_port + adapter_position * kMaxWindows + id;
}

// `ports` as ranges of consecutive numbers.
std::vector<NumberRange> RangesOf(const std::set<uint16_t>& ports);

// Fails for a window that has no port.
absl::Status CheckWindowId(absl::string_view adapter, uint16_t id);

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_LINUX_BACKEND_H_
