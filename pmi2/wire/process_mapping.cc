#include "pmi2/wire/process_mapping.h"

#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"

namespace wireup::pmi {
namespace {

size_t RunLength(std::span<const int> nodes, int node) {
  size_t length = 0;
  while (length < nodes.size() && nodes[length] == node) ++length;
  return length;
}

std::optional<std::string> Describe(std::span<const int> nodes, size_t max_bytes) {
  std::string text = "(vector";
  while (!nodes.empty() && text.size() < max_bytes) {
    const int first = nodes.front();
    const size_t each = RunLength(nodes, first);
    int count = 0;
    for (; RunLength(nodes, first + count) == each; ++count) nodes = nodes.subspan(each);
    absl::StrAppend(&text, ",(", first, ",", count, ",", each, ")");
  }
  if (text.size() >= max_bytes) return std::nullopt;
  return text + ")";
}

// The length of the shortest prefix whose repetition gives `nodes`, by Knuth, Morris and Pratt.
size_t Period(const std::vector<int>& nodes) {
  if (nodes.empty()) return 0;
  std::vector<size_t> border(nodes.size());
  for (size_t i = 1, length = 0; i < nodes.size(); ++i) {
    while (length > 0 && nodes[i] != nodes[length]) length = border[length - 1];
    if (nodes[i] == nodes[length]) ++length;
    border[i] = length;
  }
  return nodes.size() - border.back();
}

// MPICH repeats from the first tuple that names node 0, so rank 0 must be there.
void Renumber(std::vector<int>& node_of_rank) {
  absl::flat_hash_map<int, int> numbers;
  for (int& node : node_of_rank) {
    node = numbers.try_emplace(node, static_cast<int>(numbers.size())).first->second;
  }
}

}  // namespace

std::optional<std::string> ProcessMapping(std::vector<int> node_of_rank, size_t max_bytes) {
  Renumber(node_of_rank);
  if (auto whole = Describe(node_of_rank, max_bytes)) return whole;
  return Describe(std::span(node_of_rank).first(Period(node_of_rank)), max_bytes);
}

bool WholeMappingFits(std::vector<int> node_of_rank, size_t max_bytes) {
  Renumber(node_of_rank);
  return Describe(node_of_rank, max_bytes).has_value();
}

}  // namespace wireup::pmi
