// Reads the spawn requests of both protocols.

#ifndef WIREUP_PMI2_CORE_SPAWN_REQUEST_H_
#define WIREUP_PMI2_CORE_SPAWN_REQUEST_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "pmi2/core/messages.pb.h"
#include "pmi2/wire/request.h"

namespace wireup::pmi {

// A spawn reaches the new job's nodes in one environment variable, which Slurm limits to 256 KiB.
inline constexpr size_t kMaxSpawnBytes = size_t{128} << 10;
inline constexpr uint32_t kMaxSpawnedRanks = 1 << 20;

// Whether `spawn` is whole and within the limits.
absl::Status CheckSpawn(const proto::Spawn& spawn);

// Whether `request` completes a spawn. PMI-1 sends one request for each executable.
bool EndsSpawn(const Request& request);

// Adds the request's executables and preputs to `spawn`.
absl::Status ReadSpawn(const Request& request, proto::Spawn& spawn);

uint64_t SpawnedRanks(const proto::Spawn& spawn);

// The index of the command that `rank` runs, or -1.
int CommandOfRank(const proto::Spawn& spawn, int rank);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_SPAWN_REQUEST_H_
