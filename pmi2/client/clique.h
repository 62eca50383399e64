// Finds the ranks that share a node.

#ifndef WIREUP_PMI2_CLIENT_CLIQUE_H_
#define WIREUP_PMI2_CLIENT_CLIQUE_H_

#include <optional>
#include <span>
#include <string_view>

namespace wireup::pmi::client {

// Each stores as many of the ranks on the node of `rank` as fit in `ranks`, and returns how many
// there are. There is no result if the text is malformed or does not place `rank`.

// From a PMI_process_mapping, which repeats until all `size` ranks are placed.
std::optional<int> CliqueFromMapping(std::string_view mapping, int rank, int size,
                                     std::span<int> ranks);

// From a list with commas, such as SLURM_GTIDS.
std::optional<int> CliqueFromList(std::string_view list, int rank, std::span<int> ranks);

}  // namespace wireup::pmi::client

#endif  // WIREUP_PMI2_CLIENT_CLIQUE_H_
