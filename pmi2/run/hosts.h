// The lists of hosts that people give to mpiexec and mpirun. Thread-safe.

#ifndef WIREUP_PMI2_RUN_HOSTS_H_
#define WIREUP_PMI2_RUN_HOSTS_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace wireup::pmi2run {

inline constexpr int kMaxRanks = 1 << 20;
inline constexpr int kMaxRanksOnANode = 16384;
inline constexpr size_t kMaxHostFileMiB = 64;

// One mention of a host.
struct Host {
  std::string name;   // "+n2" is the third of the allocation.
  int slots = 0;      // 0 if none are given.
  int max_slots = 0;  // The same.
  bool is_in_file = false;
  bool has_open_mpi_syntax = false;
  std::string cpus;  // From a rank file: see Topology::Select.
};

// In the order given, with any repeats.
using Hosts = std::vector<Host>;

// Reads "a,b:4,n[1-2],c:*". A host with no count has one slot, and "*" gives none.
absl::StatusOr<Hosts> ParseHostList(absl::string_view list);

// Reads lines that are like such a list, or like "a slots=4". Errors start with `source`.
absl::StatusOr<Hosts> ParseHostFile(absl::string_view text, absl::string_view source);

// Reads lines like "rank 0=a slot=1:0-3", and gives the host of each rank.
absl::StatusOr<Hosts> ParseRankFile(absl::string_view text, absl::string_view source);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_HOSTS_H_
