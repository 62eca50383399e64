#include "pmi2/core/leader/inquiries.h"

#include <algorithm>
#include <utility>

#include "pmi2/core/leader/job_summary.h"

namespace wireup::pmi {
namespace {

constexpr size_t kMaxOpenInquiries = 16;

// An answered inquiry is kept this long, so that a late node does not open it again.
constexpr int kKeptTicks = 2 * kTicksPerSecond;

}  // namespace

void Inquiries::OnNodeStatus(const proto::NodeStatus& status, uint32_t meeting_port) {
  const auto is_ours = [this](uint32_t rank) { return rank < roster_.size(); };
  if (status.ranks().empty() || status.ranks_size() != status.states_size() ||
      !std::ranges::all_of(status.ranks(), is_ours)) {
    return;
  }
  const std::string& key = status.inquiry().key();
  if (open_.size() == kMaxOpenInquiries && !open_.contains(key)) {
    if (std::erase_if(open_, [](const auto& entry) { return entry.second.answered; }) == 0) return;
  }
  Open& open = open_.try_emplace(key, Open{status.inquiry(), meeting_port}).first->second;
  if (open.answered) return;
  open.nodes[roster_.node_of_rank()[status.ranks(0)]] = status;
  if (open.nodes.size() == roster_.joined_count()) Answer(open);
}

void Inquiries::OnFailedRanks(const proto::NodeStatus& status) {
  for (int i = 0; i < std::min(status.ranks_size(), status.exit_statuses_size()); ++i) {
    if (status.ranks(i) < roster_.size()) failed_[status.ranks(i)] = status.exit_statuses(i);
  }
}

void Inquiries::OnTick() {
  for (auto& [key, open] : open_) {
    if (++open.ticks == kTicksPerSecond && !open.answered) Answer(open);
  }
  std::erase_if(open_, [](const auto& entry) { return entry.second.ticks > kKeptTicks; });
}

proto::NodeStatus Inquiries::StatusWithoutAnswer(int node) const {
  const std::vector<int>& ranks = roster_.nodes()[node].ranks;
  proto::RankState state = proto::RANK_NOT_CONNECTED;
  if (roster_.has_joined(node)) {
    // An agent ends with its last task.
    const auto has_ended = [this](int rank) { return !host_.LaunchFailure(rank).empty(); };
    state = std::ranges::all_of(ranks, has_ended) ? proto::RANK_FINISHED : proto::RANK_UNKNOWN;
  }
  proto::NodeStatus status;
  for (const int rank : ranks) {
    const auto failed = failed_.find(rank);
    status.add_ranks(rank);
    status.add_states(failed == failed_.end() ? state : proto::RANK_FAILED);
    status.add_exit_statuses(failed == failed_.end() ? 0 : failed->second);
  }
  return status;
}

void Inquiries::Answer(Open& open) {
  std::vector<proto::NodeStatus> nodes;
  for (int node = 0; node < std::ssize(roster_.nodes()); ++node) {
    const auto found = open.nodes.find(node);
    proto::NodeStatus& status = nodes.emplace_back(
        found == open.nodes.end() ? StatusWithoutAnswer(node) : std::move(found->second));
    status.clear_inquiry();
    status.set_node(roster_.nodes()[node].name);
    // An older agent leaves these out.
    status.mutable_pids()->Resize(status.ranks_size(), 0);
    status.mutable_exit_statuses()->Resize(status.ranks_size(), 0);
    status.mutable_process_states()->resize(status.ranks_size(), '?');
  }
  proto::JobStatus job = SummarizeJob(roster_, nodes, barriers_.MissingRanks());
  job.set_meeting_port(open.meeting_port);
  if (open.inquiry.wants_nodes()) *job.mutable_nodes() = {nodes.begin(), nodes.end()};
  host_.AnswerInquiry(open.inquiry, job);
  open.answered = true;
  open.nodes.clear();
}

}  // namespace wireup::pmi
