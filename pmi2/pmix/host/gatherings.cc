#include "pmi2/pmix/host/gatherings.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wireup::pmi {
namespace {

using Kind = ClientRequest::Kind;

// Most waits are over sooner, and the agent need not hear of those.
constexpr EventLoop::Duration kReportDelay(100);

const char* NameOf(Kind kind) {
  switch (kind) {
    case Kind::kFence:
      return "fence";
    case Kind::kConnect:
      return "connect";
    case Kind::kDisconnect:
      return "disconnect";
    case Kind::kConstruct:
      return "construct";
    default:
      return "destruct";
  }
}

}  // namespace

bool Gatherings::Enter(const ClientRequest& request, Call call) {
  std::optional<Key> key = KeyOf(request);
  if (!key) return false;
  const auto [position, is_new] = open_.try_emplace(*std::move(key));
  Gathering& gathering = position->second;
  if (is_new) gathering = Plan(position->first);
  const auto queue = gathering.queues.find(call.task);
  if (queue == gathering.queues.end()) {
    const bool is_gone = position->first.is_tolerant;
    if (is_new) open_.erase(position);
    if (is_gone) port_.Answer(call, PMIX_ERR_UNREACH);
    return is_gone;
  }
  Entry entry = {std::move(call), request.may_collect, Clock::now()};
  if (const std::chrono::seconds timeout(request.timeout_seconds); timeout.count() > 0) {
    entry.deadline = entry.since + timeout;
    loop_.After(timeout, [this, now = *entry.deadline] {
      FailEntries(PMIX_ERR_TIMEOUT, [now](const Gathering&, const Entry& waiting) {
        return waiting.deadline && *waiting.deadline <= now;
      });
    });
  }
  if (queue->second.empty()) ++gathering.present;
  queue->second.push_back(std::move(entry));
  ReportWaitsSoon();
  gathering.lost_member ? FailHopelessEntries() : StartIfComplete(position);
  return true;
}

void Gatherings::Withdraw(uint64_t client) {
  const bool any = FailEntries(PMIX_ERR_UNREACH, [client](const Gathering&, const Entry& entry) {
    return entry.call.client == client;
  });
  if (any) ReportWaits();  // Before the agent hears that it has left.
}

void Gatherings::OnGone(int task) {
  gone_.push_back(task);
  FailEntries(PMIX_ERR_UNREACH,
              [task](const Gathering&, const Entry& entry) { return entry.call.task == task; });
  for (auto& [key, gathering] : open_) {
    if (key.is_tolerant) gathering.queues.erase(task);
    gathering.lost_member |= gathering.queues.contains(task);
  }
  FailHopelessEntries();
  const auto tolerant =
      std::ranges::find_if(open_, [](auto& one) { return one.first.is_tolerant; });
  if (tolerant != open_.end()) StartIfComplete(tolerant);
}

std::optional<Gatherings::Key> Gatherings::KeyOf(const ClientRequest& request) const {
  Key key = {request.kind, request.group};
  const std::vector<Member> whole_group = {{request.group, PMIX_RANK_WILDCARD}};
  for (const Member& member : request.kind == Kind::kDestruct ? whole_group : request.members) {
    const bool is_all = member.rank == PMIX_RANK_WILDCARD;
    if (const auto group = groups_.find(member.job); group != groups_.end() && is_all) {
      key.members.insert(key.members.end(), group->second.begin(), group->second.end());
    } else if (member.job == own_.name ? is_all || member.rank < own_.job.size()
                                       : own_.namespaces.JobOf(member.job).has_value()) {
      key.members.push_back(member);
    } else {
      return std::nullopt;
    }
  }
  std::ranges::sort(key.members);
  key.is_tolerant = own_.job.fault_tolerant() && IsWholeFence(key) && !request.may_collect;
  return key;
}

bool Gatherings::IsWholeFence(const Key& key) const {
  return key.kind == Kind::kFence &&
         key.members == std::vector<Member>{{own_.name, PMIX_RANK_WILDCARD}};
}

Gatherings::Gathering Gatherings::Plan(const Key& key) const {
  Gathering gathering = {.is_round = IsWholeFence(key) && !key.is_tolerant};
  for (const auto& [job, rank] : key.members) {
    if (job == own_.name && rank == PMIX_RANK_WILDCARD) {
      for (int task = 0; task < std::ssize(own_.tasks); ++task) gathering.queues[task];
      gathering.is_local &= own_.tasks.size() == own_.job.size();
    } else if (const std::optional<int> task = own_.TaskOf(rank); task && job == own_.name) {
      gathering.queues[*task];
    } else {
      gathering.is_local = false;
    }
  }
  for (const int task : gone_) {
    if (key.is_tolerant) gathering.queues.erase(task);
    gathering.lost_member |= gathering.queues.contains(task);
  }
  return gathering;
}

void Gatherings::StartIfComplete(Position position) {
  auto& [key, gathering] = *position;
  if (gathering.present < gathering.queues.size() || gathering.under_way) return;
  gathering.under_way = true;
  std::vector<Entry> entries;
  for (auto& [task, queue] : gathering.queues) {
    entries.push_back(std::move(queue.front()));
    queue.pop_front();
    if (queue.empty()) --gathering.present;
  }
  const bool needs_libpmix =
      key.kind != Kind::kFence ||
      (!gathering.is_local && std::ranges::any_of(entries, &Entry::may_collect));
  if (gathering.is_round) {
    const auto [first, last] = std::ranges::minmax_element(entries, {}, &Entry::since);
    collectives_.NoteArrivals(last->call.task, last->since - first->since);
  }
  // Nothing, if one of them would wait for ever.
  const auto deadline = std::ranges::min_element(entries, {}, &Entry::deadline)->deadline;
  std::vector<Call> calls;
  for (Entry& entry : entries) calls.push_back(std::move(entry.call));

  // A round of the tree waits for the other nodes by itself, but it cannot be called off.
  if (gathering.is_local || (gathering.is_round && !deadline)) {
    return Perform(position, std::move(calls), needs_libpmix);
  }
  Collectives::Collective roll = {
      .kind = gathering.is_round ? "before a round"
                                 : absl::StrCat("before ", NameOf(key.kind), " ", key.group),
      .data = needs_libpmix ? "1" : "",
      .precedes_round = gathering.is_round,
      .is_tolerant = key.is_tolerant};
  for (const auto& [job, rank] : key.members) roll.members.push_back(MakeProc(job, rank));
  if (deadline) {
    const auto left = std::chrono::ceil<std::chrono::seconds>(*deadline - Clock::now());
    roll.timeout_seconds = std::max<int64_t>(left.count(), 1);
  }
  collectives_.Meet(std::move(roll),
                    [=, this](pmix_status_t status, const Collectives::Response& response) {
                      if (status != PMIX_SUCCESS) return Finish(position, calls, status);
                      Perform(position, calls, needs_libpmix || !response.data().empty());
                    });
}

void Gatherings::Perform(Position position, std::vector<Call> calls, bool needs_libpmix) {
  const auto& [key, gathering] = *position;
  if (key.kind == Kind::kConstruct) groups_[key.group] = key.members;
  if (key.kind == Kind::kDestruct) groups_.erase(key.group);
  if (needs_libpmix) {
    port_.PassToLibpmix(std::move(calls), [=, this] { Finish(position, {}, PMIX_SUCCESS); });
  } else if (gathering.is_round) {
    collectives_.JoinRound("", [=, this, calls = std::move(calls)](pmix_status_t status, auto) {
      Finish(position, calls, status);
    });
  } else {
    Finish(position, calls, PMIX_SUCCESS);
  }
}

void Gatherings::Finish(Position position, const std::vector<Call>& calls, pmix_status_t status) {
  for (const Call& call : calls) port_.Answer(call, status);
  position->second.under_way = false;
  ReportWaitsSoon();
  if (position->second.present > 0) return StartIfComplete(position);
  open_.erase(position);
}

bool Gatherings::FailEntries(pmix_status_t status,
                             const std::function<bool(const Gathering&, const Entry&)>& is_chosen) {
  std::vector<Call> failed;
  for (auto& [key, gathering] : open_) {
    gathering.present = 0;
    for (auto& [task, queue] : gathering.queues) {
      std::erase_if(queue, [&, &of = gathering](const Entry& entry) {
        if (!is_chosen(of, entry)) return false;
        failed.push_back(entry.call);
        return true;
      });
      if (!queue.empty()) ++gathering.present;
    }
  }
  std::erase_if(open_, [](auto& one) { return one.second.present == 0 && !one.second.under_way; });
  for (const Call& call : failed) port_.Answer(call, status);
  if (!failed.empty()) ReportWaitsSoon();
  return !failed.empty();
}

// Those who would wait for ever in a fence of the whole job are left to the agent, which ends the
// job and names the cause. With an error they would fail at once, and be taken for the cause.
void Gatherings::FailHopelessEntries() {
  FailEntries(PMIX_ERR_UNREACH, [](const Gathering& gathering, const Entry& entry) {
    return gathering.lost_member && (!gathering.is_round || entry.deadline);
  });
}

void Gatherings::ReportWaitsSoon() {
  if (std::exchange(report_is_due_, true)) return;
  loop_.After(kReportDelay, [this] {
    report_is_due_ = false;
    ReportWaits();
  });
}

// The agent itself knows who is in a round that is under way.
void Gatherings::ReportWaits() {
  proto::pmix::Event event;
  proto::pmix::Event::Waits& waits = *event.mutable_waits();
  for (const auto& [key, gathering] : open_) {
    for (const auto& [task, queue] : gathering.queues) {
      if (gathering.is_round && !queue.empty() && !queue.front().deadline) {
        waits.add_for_round(task);
      } else if (!queue.empty() || (gathering.under_way && !gathering.is_round)) {
        waits.add_for_group(task);
      }
    }
  }
  const bool any = waits.ByteSizeLong() > 0;
  if (std::exchange(reported_waits_, any) || any) agent_.Tell(std::move(event));
}

}  // namespace wireup::pmi
