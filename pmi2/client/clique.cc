#include "pmi2/client/clique.h"

#include <cstdint>

#include "pmi2/client/text.h"

namespace wireup::pmi::client {
namespace {

// `each` ranks from `first_rank` on are on `first_node`, as many on the next, and so on.
struct Run {
  int64_t first_rank;
  int64_t first_node;
  int64_t nodes;
  int64_t each;
};

// Calls `visit` with the runs that place ranks 0 to `size` - 1. False if the mapping is malformed.
template <typename Visitor>
bool ForEachRun(std::string_view mapping, int size, const Visitor& visit) {
  if (!ConsumePrefix(mapping, "(vector") || !mapping.ends_with("))")) return false;
  mapping.remove_suffix(1);
  std::string_view rest;
  for (int64_t first_rank = 0; first_rank < size;) {
    if (rest.empty()) rest = mapping;
    if (!ConsumePrefix(rest, ",(")) return false;
    const Run run = {.first_rank = first_rank,
                     .first_node = ParseInt(Cut(rest, ',')).value_or(-1),
                     .nodes = ParseInt(Cut(rest, ',')).value_or(0),
                     .each = ParseInt(Cut(rest, ')')).value_or(0)};
    if (run.first_node < 0 || run.nodes <= 0 || run.each <= 0) return false;
    visit(run);
    first_rank += run.nodes * run.each;
  }
  return true;
}

void Collect(int rank, std::span<int> ranks, int& count) {
  if (count < std::ssize(ranks)) ranks[count] = rank;
  ++count;
}

}  // namespace

std::optional<int> CliqueFromMapping(std::string_view mapping, int rank, int size,
                                     std::span<int> ranks) {
  if (rank < 0 || rank >= size) return std::nullopt;
  int64_t node = 0;
  const auto find_node = [&](const Run& run) {
    if (rank >= run.first_rank) node = run.first_node + (rank - run.first_rank) / run.each;
  };
  if (!ForEachRun(mapping, size, find_node)) return std::nullopt;

  int count = 0;
  ForEachRun(mapping, size, [&](const Run& run) {
    if (node < run.first_node || node >= run.first_node + run.nodes) return;
    const int64_t first = run.first_rank + (node - run.first_node) * run.each;
    for (int64_t peer = first; peer < first + run.each && peer < size; ++peer) {
      Collect(static_cast<int>(peer), ranks, count);
    }
  });
  return count;
}

std::optional<int> CliqueFromList(std::string_view list, int rank, std::span<int> ranks) {
  int count = 0;
  bool listed = false;
  while (!list.empty()) {
    const std::optional<int> peer = ParseInt(Cut(list, ','));
    if (!peer) return std::nullopt;
    listed |= *peer == rank;
    Collect(*peer, ranks, count);
  }
  if (!listed) return std::nullopt;
  return count;
}

}  // namespace wireup::pmi::client
