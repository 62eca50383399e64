#ifndef WIREUP_PMI2_WIRE_PROCESS_MAPPING_H_
#define WIREUP_PMI2_WIRE_PROCESS_MAPPING_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace wireup::pmi {

// The longest mappings that clients survive: MPICH 4.0 in PMI-1, and Slurm's libpmi2.
inline constexpr size_t kMaxPmi1MappingBytes = 864;
inline constexpr size_t kMaxPmi2MappingBytes = 1023;

// The value of PMI_process_mapping, "(vector,(first node,nodes,ranks on each),...)", for a job
// whose rank r runs on node `node_of_rank[r]`. Nodes are numbered anew in the order of their lowest
// ranks. If that is longer than `max_bytes`, it describes one period of the layout, which clients
// repeat; if that is too, there is none.
std::optional<std::string> ProcessMapping(std::vector<int> node_of_rank, size_t max_bytes);

// Whether that value names every rank. Intel MPI does not repeat a period.
bool WholeMappingFits(std::vector<int> node_of_rank, size_t max_bytes);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_WIRE_PROCESS_MAPPING_H_
