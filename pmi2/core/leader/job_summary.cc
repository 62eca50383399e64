#include "pmi2/core/leader/job_summary.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/functional/function_ref.h"

namespace wireup::pmi {
namespace {

using proto::JobStatus;
using Ranks = std::vector<uint32_t>;

struct Rank {
  const proto::NodeStatus* node = nullptr;
  proto::RankState state = proto::RANK_UNKNOWN;
  uint32_t pid = 0;
  char process_state = '?';
  // MPICH's ranks first wait for the rest of their node, where we cannot see it.
  bool has_unconnected_neighbour = false;
};

class Census {
 public:
  Census(size_t size, const std::vector<proto::NodeStatus>& nodes) : ranks_(size) {
    for (const proto::NodeStatus& node : nodes) {
      const bool any_unconnected = std::ranges::count(node.states(), proto::RANK_NOT_CONNECTED) > 0;
      for (int i = 0; i < node.ranks_size(); ++i) {
        ranks_[node.ranks(i)] = {&node, node.states(i), node.pids(i), node.process_states()[i],
                                 any_unconnected};
      }
    }
  }

  const Rank& operator[](uint32_t rank) const { return ranks_[rank]; }

  Ranks Where(absl::FunctionRef<bool(const Rank&)> condition) const {
    Ranks found;
    for (uint32_t rank = 0; rank < ranks_.size(); ++rank) {
      if (condition(ranks_[rank])) found.push_back(rank);
    }
    return found;
  }

  Ranks In(proto::RankState state) const {
    return Where([state](const Rank& rank) { return rank.state == state; });
  }

 private:
  std::vector<Rank> ranks_;
};

// No rank gets through MPI_Init before all have connected.
bool FenceMayBeFinalize(const Census& census) {
  return census
      .Where([](const Rank& rank) {
        return rank.state == proto::RANK_NOT_CONNECTED ||
               (rank.state == proto::RANK_IN_FENCE && !rank.node->may_be_finalize());
      })
      .empty();
}

std::pair<JobStatus::Reason, Ranks> FindOddRanks(const Census& census, Ranks missing_from_groups) {
  if (Ranks failed = census.In(proto::RANK_FAILED); !failed.empty())
    return {JobStatus::FAILED, failed};
  const Ranks started = census.In(proto::RANK_STARTED);
  if (Ranks in_fence = census.In(proto::RANK_IN_FENCE); !in_fence.empty()) {
    if (in_fence.size() <= started.size() && FenceMayBeFinalize(census))
      return {JobStatus::EARLY_IN_FINALIZE, in_fence};
    return {JobStatus::AWAITED, census.Where([](const Rank& rank) {
              const bool is_held_up =
                  rank.state == proto::RANK_STARTED && rank.has_unconnected_neighbour;
              return rank.state != proto::RANK_IN_FENCE && !is_held_up;
            })};
  }
  if (!missing_from_groups.empty()) return {JobStatus::AWAITED, std::move(missing_from_groups)};
  // The others cannot connect before rank 0 listens, so nothing is known of them then.
  if (census[0].state == proto::RANK_BEFORE_MEETING) return {JobStatus::MEETING_NOT_OPENED, {0}};
  if (Ranks late = census.In(proto::RANK_BEFORE_MEETING); !late.empty())
    return {JobStatus::NOT_AT_MEETING, late};
  if (Ranks late = census.In(proto::RANK_NOT_CONNECTED); !late.empty() && !started.empty())
    return {JobStatus::NOT_CONNECTED, late};
  Ranks idle = census.Where([](const Rank& rank) {
    return rank.state == proto::RANK_STARTED && rank.process_state != 'R';
  });
  if (2 * idle.size() <= started.size()) return {JobStatus::NOT_RUNNING, idle};
  return {};
}

JobStatus::Ranks Describe(const Roster& roster, Ranks ranks) {
  JobStatus::Ranks description;
  description.set_count(ranks.size());
  description.set_nodes(roster.HostlistOf(ranks));
  description.set_ranks(RankList(std::move(ranks)));
  return description;
}

}  // namespace

JobStatus SummarizeJob(const Roster& roster, const std::vector<proto::NodeStatus>& nodes,
                       Ranks missing_from_groups) {
  const Census census(roster.size(), nodes);
  std::map<std::pair<proto::RankState, uint64_t>, Ranks> groups;  // By state and round.
  for (uint32_t rank = 0; rank < roster.size(); ++rank) {
    const bool in_fence = census[rank].state == proto::RANK_IN_FENCE;
    groups[{census[rank].state, in_fence ? census[rank].node->round() : 0}].push_back(rank);
  }
  std::ranges::sort(missing_from_groups);
  const auto [reason, odd] = FindOddRanks(census, std::move(missing_from_groups));

  JobStatus job;
  job.set_size(roster.size());
  job.set_node_count(roster.nodes().size());
  for (const auto& [key, members] : groups) {
    JobStatus::Group& group = *job.add_groups();
    group.set_state(key.first);
    *group.mutable_members() = Describe(roster, members);
    if (key.first != proto::RANK_IN_FENCE) continue;
    group.set_round(key.second);
    group.set_may_be_finalize(FenceMayBeFinalize(census));
    for (const uint32_t rank : members) {
      group.set_waited_microseconds(
          std::max(group.waited_microseconds(), census[rank].node->waited_microseconds()));
    }
  }
  if (odd.empty()) return job;
  job.set_reason(reason);
  *job.mutable_odd() = Describe(roster, odd);
  if (reason == JobStatus::AWAITED) *job.mutable_awaited() = job.odd();
  const auto alive =
      std::ranges::find_if(odd, [&](uint32_t rank) { return census[rank].pid != 0; });
  if (alive == odd.end()) return job;
  job.mutable_first_odd()->set_rank(*alive);
  job.mutable_first_odd()->set_node(census[*alive].node->node());
  job.mutable_first_odd()->set_pid(census[*alive].pid);
  return job;
}

}  // namespace wireup::pmi
