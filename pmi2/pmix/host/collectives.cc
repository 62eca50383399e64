#include "pmi2/pmix/host/collectives.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "pmi2/core/leader/pmix_requests.h"

namespace wireup::pmi {
namespace {

using proto::pmix::Event;
using proto::pmix::Request;

constexpr EventLoop::Duration kFirstProbeDelay(250);
constexpr EventLoop::Duration kProbeInterval(1000);

// So many fit into a routed question.
constexpr size_t kMaxProbedRanks = 2000;

}  // namespace

void Collectives::Fence(Collective fence, const OnData& done) {
  if (fence.members.size() == 1 && fence.members[0].nspace == own_.name &&
      fence.members[0].rank == PMIX_RANK_WILDCARD) {
    return JoinRound(std::move(fence.data), done);
  }
  Meet(std::move(fence),
       [done](pmix_status_t status, const Response& response) { done(status, response.data()); });
}

void Collectives::JoinRound(std::string data, const OnData& done) {
  rounds_.push_back({std::move(data), done});
  if (rounds_.size() == 1) StartRound();
}

void Collectives::NoteArrivals(int last_task, std::chrono::nanoseconds waited) {
  arrivals_.set_last_task(last_task);
  arrivals_.set_waited_microseconds(waited / std::chrono::microseconds(1));
}

void Collectives::StartRound() {
  const std::string data = std::move(rounds_.front().data);
  Event event;
  for (size_t start = 0; start < data.size(); start += kPieceBytes) {
    event.set_fence_data(data.substr(start, kPieceBytes));
    agent_.Tell(std::move(event));
    event = {};
  }
  *event.mutable_fence() = arrivals_;
  agent_.Tell(std::move(event), [this](const proto::Answer&) {
    const OnData done = std::move(rounds_.front().done);
    rounds_.pop_front();
    if (!rounds_.empty()) StartRound();
    done(PMIX_SUCCESS, std::exchange(round_data_, {}));
  });
}

void Collectives::Meet(Collective collective, OnResponse done) {
  std::set<std::string> names;
  for (const pmix_proc_t& member : collective.members) names.insert(member.nspace);
  auto meeting = std::make_shared<Meeting>(Meeting{std::move(collective), std::move(done)});
  jobs_.Introduce({names.begin(), names.end()}, [this, meeting](bool known) {
    if (!known) return meeting->done(PMIX_ERR_UNREACH, {});
    const auto exists = [this](const pmix_proc_t& member) {
      return member.rank == PMIX_RANK_WILDCARD || member.rank < jobs_.SizeOf(member.nspace);
    };
    if (!std::ranges::all_of(meeting->collective.members, exists)) {
      return meeting->done(PMIX_ERR_BAD_PARAM, {});
    }
    Describe(*meeting);
    SendSlice(meeting);
    if (meeting->nodes > 1 && !meeting->collective.is_tolerant)
      ProbeAfter(kFirstProbeDelay, meeting);
  });
}

// The key lists each job's members as ranges, so their order and spelling do not matter.
void Collectives::Describe(Meeting& meeting) const {
  std::map<std::string, std::vector<bool>> jobs;
  for (const pmix_proc_t& member : meeting.collective.members) {
    std::vector<bool>& is_member = jobs[member.nspace];
    is_member.resize(jobs_.SizeOf(member.nspace));
    if (member.rank == PMIX_RANK_WILDCARD) {
      is_member.assign(is_member.size(), true);
    } else {
      is_member[member.rank] = true;
    }
  }
  Request::Collective& part = meeting.part;
  part.set_key(meeting.collective.kind);
  std::map<std::pair<std::string, int>, std::vector<uint32_t>> members_by_node;
  for (const auto& [name, is_member] : jobs) {
    const std::string job = *own_.namespaces.JobOf(name);
    const std::vector<int>& node_of_rank = jobs_.LayoutOf(name).node_of_rank;
    part.add_jobs(job);
    absl::StrAppend(part.mutable_key(), " ", name);
    for (uint32_t rank = 0; rank < is_member.size(); ++rank) {
      const bool previous = rank > 0 && is_member[rank - 1];
      if (is_member[rank] != previous) {
        absl::StrAppend(part.mutable_key(), previous ? "-" : ",", rank);
      }
      if (!is_member[rank]) continue;
      part.set_members(part.members() + 1);
      members_by_node[{job, node_of_rank[rank]}].push_back(rank);
    }
  }
  const std::pair here(own_.job.id(), own_.node());
  meeting.nodes = members_by_node.size();
  const std::vector<uint32_t>& own_ranks = members_by_node[here];
  part.set_arrived(own_ranks.size());
  if (meeting.collective.is_tolerant) {
    part.mutable_key()->append(" tolerant");
    part.mutable_tolerant_ranks()->Add(own_ranks.begin(), own_ranks.end());
  }

  auto next = members_by_node.upper_bound(here);
  if (next == members_by_node.end()) next = members_by_node.begin();
  std::vector<uint32_t>& ranks = next->second;
  if (ranks.empty()) return;
  ranks.resize(std::min(ranks.size(), kMaxProbedRanks));
  proto::pmix::Errand errand;
  errand.mutable_probed_ranks()->Add(ranks.begin(), ranks.end());
  meeting.next_node.set_job(next->first.first);
  meeting.next_node.set_rank(ranks.front());
  errand.SerializeToString(meeting.next_node.mutable_payload());
}

// The nodes meet as often as it takes for all their data to pass the leader.
void Collectives::SendSlice(const std::shared_ptr<Meeting>& meeting) {
  const std::string& data = meeting->collective.data;
  Request request;
  if (meeting->data_by_sender.empty()) {
    request.set_timeout_seconds(meeting->collective.timeout_seconds);
  }
  *request.mutable_collective() = meeting->part;
  if (meeting->sent_bytes < data.size()) {
    proto::pmix::Slices slices;
    proto::pmix::Slices::Slice& slice = *slices.add_slices();
    slice.set_sender(absl::StrCat(own_.job.id(), " ", own_.node()));
    slice.set_data(data.substr(meeting->sent_bytes, kMaxPmixBytes / 2 / meeting->nodes));
    meeting->sent_bytes += slice.data().size();
    slice.set_is_last(meeting->sent_bytes == data.size());
    slices.SerializeToString(request.mutable_collective()->mutable_data());
  }
  agent_.AskLeader(request, [this, meeting](pmix_status_t status, Response response) {
    proto::pmix::Slices slices;
    if (!slices.ParseFromString(response.data())) status = PMIX_ERR_UNPACK_FAILURE;
    bool is_last = true;
    for (const proto::pmix::Slices::Slice& slice : slices.slices()) {
      meeting->data_by_sender[slice.sender()] += slice.data();
      is_last &= slice.is_last();
    }
    if (status == PMIX_SUCCESS && !is_last) return SendSlice(meeting);
    response.clear_data();
    for (const auto& [sender, bytes] : meeting->data_by_sender) *response.mutable_data() += bytes;
    meeting->done(status, response);
  });
}

// The leader does not hear of ranks that finalize and exit. So each node that waits asks after the
// members on the next. Some node that waits is next to one that does not, and finds out in time.
void Collectives::ProbeAfter(EventLoop::Duration delay, const std::weak_ptr<Meeting>& meeting) {
  const auto on_answer = [this, meeting](const proto::Answer& answer) {
    const std::shared_ptr<Meeting> open = meeting.lock();
    if (open == nullptr) return;
    proto::pmix::Probed probed;
    probed.ParseFromString(answer.value());
    Request request;
    if (probed.any_gone() || !answer.error().empty()) {
      request.set_abandon(open->part.key());
    } else if (probed.waits_for_round() && open->collective.precedes_round) {
      request.set_dismiss(open->part.key());
    } else {
      return ProbeAfter(kProbeInterval, meeting);
    }
    agent_.AskLeader(request, [](pmix_status_t, const Response&) {});
  };
  loop_.After(delay, [this, meeting, on_answer] {
    const std::shared_ptr<Meeting> open = meeting.lock();
    if (open == nullptr) return;
    proto::Question question;
    *question.mutable_routed() = open->next_node;
    agent_.Ask(std::move(question), on_answer);
  });
}

}  // namespace wireup::pmi
