#include "pmi2/core/leader.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace wireup::pmi {
namespace {

using Message = proto::Message;

// How long the agents have to answer a roll call.
constexpr int kRollCallTicks = kTicksPerSecond;

// When the top of the tree has left, its children take a second to turn to the leader.
constexpr int kNewAnchorTicks = 3 * kTicksPerSecond;

constexpr char kNoSuchJob[] = "no such job is running";

}  // namespace

Leader::Leader(Options options, Roster roster, LeaderHost& host)
    : job_(std::move(options.job)),
      link_key_(std::move(options.link_key)),
      spawner_(options.spawner),
      roster_(std::move(roster)),
      host_(host),
      family_(job_,
              SlotMap(std::move(options.slots), roster_.nodes(), options.policy.oversubscribe),
              options.policy.spawn_timeout_seconds, host),
      group_barriers_(roster_, host) {}

void Leader::OnMessage(LinkId link, const Message& message) {
  if (invited_.erase(link) > 0) {
    if (!message.has_join()) return host_.Close(link);
    OnJoin(link, message.join());
  } else if (message.has_question()) {
    OnQuestion(link, message.question());
  } else if (message.has_answer()) {
    OnAnswer(message.answer());
  } else if (link == spawner_ || family_.JobAt(link) != nullptr) {
    OnLeaderMessage(link, message);
  } else {
    OnAgentMessage(link, message);
  }
}

void Leader::OnLinkLost(LinkId link, absl::string_view cause) {
  invited_.erase(link);
  const bool was_unattached = unattached_.contains(link);
  std::string node = was_unattached ? unattached_[link] : "";
  if (anchors_.contains(link)) node = anchors_[link];
  Forget(link);
  if (link == spawner_) {
    spawner_ = kNoLink;
    Fail(absl::StrCat("lost contact with the job that spawned this one (", cause, ")"), 1);
  } else if (!node.empty()) {
    proto::Departure departure;
    departure.set_description(
        absl::StrCat("the launcher lost contact with ", node, " (", cause, ")"));
    departure.set_exit_status(1);
    departure.set_rounds_completed(was_unattached ? 0 : std::numeric_limits<uint64_t>::max());
    departure.set_abrupt(true);
    OnDeparture(link, departure);
  }
}

void Leader::OnLauncherExit(LinkId link, int exit_status) {
  Forget(link);
  if (const std::optional<std::string> failure = family_.OnLauncherExit(link, exit_status)) {
    Fail(*failure, std::max(exit_status, 1));
  }
}

void Leader::OnTick() {
  family_.OnTick();
  if (awaits_nodes()) CheckLaunches();
  for (Relayed& read : std::exchange(unasked_, {})) {
    ++read.ticks;
    AskAnAnchor(std::move(read));
  }
  if (stall_ && ++stall_->ticks > kRollCallTicks) ReportStall(*std::exchange(stall_, std::nullopt));
}

bool Leader::wants_ticks() const {
  return stall_ || !unasked_.empty() || family_.wants_ticks() || awaits_nodes();
}

void Leader::Fail(absl::string_view message, int exit_status) {
  if (spawner_ == kNoLink || ended_) return End(message, exit_status);
  host_.Send(spawner_, Encode(FailureMessage(message, exit_status)));
  End("", exit_status);
}

void Leader::OnJobOver() {
  if (spawner_ != kNoLink) host_.Send(spawner_, Encode(GoodbyeMessage()));
}

std::vector<std::string> Leader::AbsentNodes() const {
  std::vector<std::string> names;
  for (size_t node = 0; node < roster_.nodes().size(); ++node) {
    if (!roster_.has_joined(node)) names.push_back(roster_.nodes()[node].name);
  }
  return names;
}

void Leader::OnAgentMessage(LinkId link, const Message& message) {
  switch (message.body_case()) {
    case Message::kAnchor:
      anchors_[link] = message.anchor();
      return BringUpToDate(link);
    case Message::kGoodbye:
      return Forget(link);
    case Message::kDeparture:
      return OnDeparture(link, message.departure());
    case Message::kFailure:
      OnFailure(message.failure());
      return host_.Send(link, Encode(EndMessage()));
    case Message::kStall:
      return OnStall(message.stall());
    case Message::kTrace:
      return host_.Report(message.trace());
    case Message::kRankGone:
      return Check(group_barriers_.OnRankGone(message.rank_gone()));
    case Message::kStarted:
      if (++nodes_started_ == roster_.nodes().size() && !ended_) {
        host_.Send(spawner_, Encode(message));
      }
      return;
    default:
      return;
  }
}

void Leader::OnLeaderMessage(LinkId link, const Message& message) {
  if (link == spawner_) {
    if (message.has_end()) End("", 1);
  } else if (message.has_started()) {
    family_.OnStarted(link);
  } else if (message.has_goodbye()) {
    family_.OnGoodbye(link);
  } else if (message.has_failure() && family_.OnFailure(link, message.failure().message())) {
    Fail(absl::StrCat("in the spawned job ", *family_.JobAt(link), ", ",
                      message.failure().message()),
         static_cast<int>(message.failure().exit_status()));
  }
}

void Leader::OnJoin(LinkId link, const proto::Join& join) {
  std::optional<proto::Assignment> assignment = roster_.Admit(join, job_.tree_width());
  if (!assignment) return host_.Close(link);
  (assignment->position() == 0 ? anchors_ : unattached_)[link] =
      roster_.nodes()[roster_.node_of_rank()[join.first_rank()]].name;
  assignment->set_key(link_key_);
  Message message;
  *message.mutable_assignment() = *std::move(assignment);
  BringUpToDate(link);
  host_.Send(link, Encode(message));
}

void Leader::OnDeparture(LinkId from, const proto::Departure& departure) {
  if (ended_ || !departures_.Note(departure)) return;
  const Frame frame = Encode(DepartureMessage(departure));
  for (const auto& [link, node] : anchors_) {
    if (link != from) host_.Send(link, frame);
  }
  if (departure.abrupt() && job_.end_on_early_exit() &&
      (spawner_ != kNoLink || family_.has_spawned_jobs())) {
    Fail(departure.description(), static_cast<int>(departure.exit_status()));
  }
}

void Leader::CheckLaunches() {
  for (size_t node = 0; node < roster_.nodes().size(); ++node) {
    if (roster_.has_joined(node)) continue;
    const std::string cause = host_.LaunchFailure(roster_.nodes()[node].ranks.front());
    if (cause.empty()) continue;
    proto::Departure departure;
    departure.set_description(absl::StrCat(roster_.nodes()[node].name, " ", cause));
    departure.set_exit_status(1);
    departure.set_abrupt(true);
    return OnDeparture(kNoLink, departure);
  }
}

// Once the first fence is known to be hopeless, no other node matters.
bool Leader::awaits_nodes() const {
  const std::optional<proto::Departure>& first = departures_.earliest();
  return !roster_.all_joined() && !ended_ &&
         !(first && first->rounds_completed() == 0 && departures_.abrupt());
}

void Leader::OnFailure(const proto::Failure& failure) {
  const std::optional<proto::Departure>& cause = departures_.earliest();
  if (failure.inferred() && cause && !cause->inferred()) {
    return Fail(absl::StrCat(cause->description(), " while other ranks wait in fence ",
                             cause->rounds_completed() + 1),
                static_cast<int>(cause->exit_status()));
  }
  Fail(failure.message(), static_cast<int>(failure.exit_status()));
}

void Leader::OnQuestion(LinkId from, const proto::Question& question) {
  if (question.has_barrier()) return Check(group_barriers_.OnEnter(from, question));
  if (question.has_get() && question.get().job() == job_.id()) {
    return AskAnAnchor({from, question, kNoLink});
  }
  if (job_.has_spawn()) return Relay(from, question, spawner_);
  if (question.has_get()) return Relay(from, question, family_.LinkTo(question.get().job()));
  family_.OnQuestion(from, question);
}

void Leader::OnAnswer(const proto::Answer& answer) {
  const auto entry = relayed_.extract(answer.id());
  if (entry.empty()) return;
  Message message;
  *message.mutable_answer() = answer;
  message.mutable_answer()->set_id(entry.mapped().question.id());
  host_.Send(entry.mapped().from, Encode(message));
}

void Leader::OnStall(const proto::Stall& stall) {
  if (stall.round() == 0) {
    std::vector<uint32_t> ranks = group_barriers_.MissingRanks();
    std::sort(ranks.begin(), ranks.end());
    if (ranks.empty() || (ranks == last_group_stall_ && !stall.fatal())) return;
    last_group_stall_ = ranks;
    return ReportStall({stall, {ranks.begin(), ranks.end()}});
  }
  if (const std::pair key(stall.round(), stall.fatal()); key > last_stall_) {
    last_stall_ = key;
    stall_ = {stall};
  } else if (key < last_stall_ || !stall_) {
    return;
  }
  stall_->heard_nodes.insert(stall.node());
  stall_->awaited_nodes.insert(stall.awaited_nodes().begin(), stall.awaited_nodes().end());
  for (const uint32_t rank : stall.missing_ranks()) {
    if (rank < roster_.size()) stall_->missing_ranks.insert(rank);
  }
}

void Leader::ReportStall(const StallReport& report) {
  std::vector<std::string> causes;
  if (!report.missing_ranks.empty()) {
    causes.push_back(roster_.Describe({report.missing_ranks.begin(), report.missing_ranks.end()}));
  }
  if (const std::vector<std::string> absent = AbsentNodes(); !absent.empty()) {
    causes.push_back(absl::StrCat(DescribeNodes(absent), " (not started)"));
  }
  std::vector<std::string> silent;
  std::set_difference(report.awaited_nodes.begin(), report.awaited_nodes.end(),
                      report.heard_nodes.begin(), report.heard_nodes.end(),
                      std::back_inserter(silent));
  if (!silent.empty()) causes.push_back(absl::StrCat(DescribeNodes(silent), " (not answering)"));
  if (causes.empty()) causes.emplace_back("a node that does not answer");

  const proto::Stall& stall = report.header;
  const std::string message =
      absl::StrCat(stall.round() == 0 ? "a group barrier" : absl::StrCat("fence ", stall.round()),
                   " has waited ", stall.seconds(), " s for ", absl::StrJoin(causes, " and "));
  if (stall.fatal()) {
    Fail(message, 1);
  } else if (!ended_) {
    host_.Report(message);
  }
}

void Leader::AskAnAnchor(Relayed read) {
  if (!anchors_.empty()) return Relay(read.from, read.question, anchors_.begin()->first);
  if (read.ticks < kNewAnchorTicks) return unasked_.push_back(std::move(read));
  host_.Send(read.from, Encode(AnswerMessage(read.question.id(), kNoSuchJob)));
}

void Leader::Relay(LinkId from, const proto::Question& question, LinkId to) {
  if (to == kNoLink || (to == from && to == spawner_)) {
    return host_.Send(from, Encode(AnswerMessage(question.id(), kNoSuchJob)));
  }
  relayed_[++last_relayed_] = {from, question, to};
  Message message;
  *message.mutable_question() = question;
  message.mutable_question()->set_id(last_relayed_);
  host_.Send(to, Encode(message));
}

void Leader::Forget(LinkId link) {
  const bool was_anchor = anchors_.erase(link) > 0;
  unattached_.erase(link);
  std::erase_if(relayed_, [&](const auto& entry) {
    const Relayed& relayed = entry.second;
    if (relayed.to != link) return false;
    if (was_anchor) {
      unasked_.push_back(relayed);
    } else {
      host_.Send(relayed.from, Encode(AnswerMessage(relayed.question.id(), kNoSuchJob)));
    }
    return true;
  });
}

void Leader::BringUpToDate(LinkId link) {
  departures_.SendTo(host_, link);
  if (ended_) host_.Send(link, Encode(EndMessage()));
}

void Leader::Check(const absl::Status& status) {
  if (!status.ok()) Fail(status.message(), 1);
}

void Leader::End(absl::string_view message, int exit_status) {
  if (std::exchange(ended_, true)) return;
  host_.EndJob(message, exit_status);
  for (const auto& [link, node] : anchors_) host_.Send(link, Encode(EndMessage()));
  family_.End();
}

}  // namespace wireup::pmi
