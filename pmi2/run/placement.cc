#include "pmi2/run/placement.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/log.h"
#include "common/status.h"

namespace wireup::pmi2run {
namespace {

// Every node that some program may use.
std::vector<std::string> Candidates(const HostLists& lists) {
  std::set<std::string> names;
  for (const Hosts& hosts : lists.programs) {
    for (const Host& host : hosts) names.insert(host.name);
  }
  if (std::ranges::any_of(lists.programs, &Hosts::empty)) {
    for (const Host& host : lists.job) names.insert(host.name);
  }
  return {names.begin(), names.end()};
}

absl::Status LayOut(const std::vector<Seat>& seats, Placement& placement) {
  std::map<absl::string_view, int> index;
  std::vector<int> ranks_of_node;
  for (const Seat& seat : seats) {
    const auto [node, is_new] = index.emplace(seat.node, ranks_of_node.size());
    if (is_new) {
      placement.layout.names.emplace_back(seat.node);
      ranks_of_node.push_back(0);
    }
    if (++ranks_of_node[node->second] > kMaxRanksOnANode) {
      return absl::InvalidArgumentError(
          absl::StrCat("a job has at most ", kMaxRanksOnANode, " ranks on a node"));
    }
    placement.layout.node_of_rank.push_back(node->second);
    placement.appnums.push_back(seat.program);
  }
  return absl::OkStatus();
}

std::vector<pmi::NodeSlots> SlotsForSpawns(const CommandLine& line, const Surroundings& here,
                                           const HostLists& lists) {
  std::vector<pmi::NodeSlots> slots = {{here.host, here.cpus}};
  if (lists.uses_allocation && !lists.job_is_named) slots = here.allocation;
  if (lists.uses_allocation && lists.job_is_named) {
    slots.clear();
    for (const Host& host : Merge(lists.job)) slots.push_back({host.name, std::max(host.slots, 1)});
  }
  if (const std::optional<int> size = line.universe_size) {
    const int nodes = static_cast<int>(slots.size());
    for (int i = 0; i < nodes; ++i) slots[i].count = (*size + nodes - 1 - i) / nodes;
  }
  return slots;
}

std::string BindingOf(const Placement& placement, size_t rank) {
  return placement.cpus.empty() || placement.cpus[rank].empty()
             ? "not bound"
             : "bound to CPUs " + placement.cpus[rank];
}

const std::string& NodeOf(const Placement& placement, size_t rank) {
  return placement.layout.names[placement.layout.node_of_rank[rank]];
}

}  // namespace

absl::StatusOr<Placement> Place(const CommandLine& line, const Surroundings& here,
                                const HostLists& lists, const DescribeNodes& describe) {
  const bool follows_open_mpi = line.FollowsOpenMpi();
  Topologies topologies;
  if (follows_open_mpi && OpenMpiNeedsTopologies(line, lists)) {
    ASSIGN_OR_RETURN(topologies, describe(Candidates(lists)));
  }
  ASSIGN_OR_RETURN(std::vector<Seat> seats, follows_open_mpi ? MapAsOpenMpi(line, lists, topologies)
                                                             : MapAsHydra(line, lists));
  if (line.input_rank >= std::ssize(seats)) {
    return absl::InvalidArgumentError(absl::StrCat("--stdin: there is no rank ", line.input_rank));
  }
  Placement placement = {.slots = SlotsForSpawns(line, here, lists)};
  RETURN_IF_ERROR(LayOut(seats, placement));

  const Binding& binding = line.binding;
  if (!binding.is_off &&
      (binding.NeedsHydra() || (!follows_open_mpi && (binding.bind_to || binding.map_by)))) {
    if (topologies.empty() && binding.cpu_lists.empty()) {
      ASSIGN_OR_RETURN(topologies, describe(placement.layout.names));
    }
    RETURN_IF_ERROR(BindAsHydra(binding, topologies, seats));
  }
  if (std::ranges::any_of(seats, [](const Seat& seat) { return !seat.cpus.empty(); })) {
    for (Seat& seat : seats) placement.cpus.push_back(std::move(seat.cpus));
  }
  return placement;
}

std::string AllocationReport(const Placement& placement) {
  std::string text;
  for (const auto& [name, count] : placement.slots) {
    absl::StrAppend(&text, name, ": slots=", count, "\n");
  }
  return text;
}

std::string MapReport(const CommandLine& line, const Placement& placement) {
  std::string text;
  for (size_t rank = 0; rank < placement.appnums.size(); ++rank) {
    absl::StrAppend(&text, "Rank ", rank, " runs ",
                    EscapeControlCharacters(line.programs[placement.appnums[rank]].arguments[0]),
                    " on ", NodeOf(placement, rank), ", ", BindingOf(placement, rank), "\n");
  }
  return text;
}

std::string BindingReport(const Placement& placement) {
  std::string text;
  for (size_t rank = 0; rank < placement.appnums.size(); ++rank) {
    absl::StrAppend(&text, "[", NodeOf(placement, rank), "] Rank ", rank, " ",
                    BindingOf(placement, rank), "\n");
  }
  return text;
}

}  // namespace wireup::pmi2run
