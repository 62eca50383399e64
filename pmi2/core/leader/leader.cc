#include "pmi2/core/leader/leader.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"

namespace wireup::pmi {
namespace {

using Message = proto::Message;

// How long the agents have to report a rank that left before an abort. The first may come at once.
constexpr int kEarlierCauseTicks = 2;

}  // namespace

Leader::Leader(Options options, Roster roster, LeaderHost& host)
    : job_(std::move(options.job)),
      link_key_(std::move(options.link_key)),
      spawner_(options.spawner),
      roster_(std::move(roster)),
      host_(host),
      spawned_jobs_(
          job_, SlotMap(std::move(options.slots), roster_.nodes(), options.policy.oversubscribe),
          options.policy.spawn_timeout_seconds, host),
      group_barriers_(roster_, host),
      pmix_(host,
            [this](const std::string& job) {
              if (!other_steps_.IsOwn(job)) return !other_steps_.HasEnded(job);
              return job == job_.id() ? !tasks_ended_ : spawned_jobs_.LinkTo(job) != kNoLink;
            }),
      other_steps_(job_, spawned_jobs_, pmix_, host, *this),
      inquiries_(roster_, group_barriers_, host),
      timing_(roster_),
      stalls_(roster_, group_barriers_,
              [this](const std::string& line, bool fatal) {
                if (fatal) return Fail(line, 1);
                if (!ended_) host_.Report(line);
              }),
      relay_(roster_, roots_, job_.tree_width(), host) {
  if (!ReservesMeetingPort(job_)) meeting_port_ = job_.meeting_port();
}

void Leader::OnMessage(LinkId link, const Message& message) {
  if (invited_.erase(link) > 0) {
    if (!message.has_join()) return host_.Close(link);
    OnJoin(link, message.join());
  } else if (other_steps_.Has(link)) {
    other_steps_.OnMessage(link, message);
  } else if (message.has_question() && job_.has_spawn()) {
    Serve(link, message.question());
  } else if (message.has_question()) {
    other_steps_.OnQuestion(link, message.question());
  } else if (message.has_answer()) {
    relay_.OnAnswer(message.answer());
  } else if (message.has_suspended()) {
    OnSuspended();
  } else if (link == spawner_ || spawned_jobs_.JobAt(link) != nullptr) {
    OnLeaderMessage(link, message);
  } else {
    OnAgentMessage(link, message);
  }
}

void Leader::OnLinkLost(LinkId link, absl::string_view cause) {
  if (other_steps_.Has(link)) return other_steps_.OnLinkLost(link, cause);
  invited_.erase(link);
  const bool was_unattached = unattached_.contains(link);
  std::string node = was_unattached ? roster_.name_at(unattached_[link]) : "";
  if (roots_.contains(link)) node = roster_.name_at(roots_[link]);
  const bool loses_ranks = job_.fault_tolerant() && roots_.contains(link);
  if (loses_ranks) OnNodeLost(roster_.node_at(roots_[link]), cause);
  Unlink(link);
  if (link == spawner_) {
    spawner_ = kNoLink;
    Fail(absl::StrCat("lost contact with the job that spawned this one (", cause, ")"), 1);
  } else if (!node.empty()) {
    proto::Departure departure;
    departure.set_description(
        absl::StrCat("the launcher lost contact with ", node, " (", cause, ")"));
    departure.set_exit_status(1);
    departure.set_rounds_completed(
        was_unattached || loses_ranks ? 0 : std::numeric_limits<uint64_t>::max());
    departure.set_without_finalize(true);
    OnDeparture(link, departure);
  }
}

void Leader::OnLauncherExit(LinkId link, std::optional<int> exit_status) {
  Unlink(link);
  if (const std::optional<std::string> failure = spawned_jobs_.OnLauncherExit(link, exit_status)) {
    Fail(*failure, std::max(exit_status.value_or(1), 1));
  }
  pmix_.OnJobEnded();
  // The next program's jobs owe nothing to the last program.
  if (!spawned_jobs_.any_running() && left_without_finalize_ &&
      left_without_finalize_->program() != 0) {
    left_without_finalize_.reset();
    grace_ticks_ = 0;
  }
}

void Leader::OnTick() {
  spawned_jobs_.OnTick();
  pmix_.OnTick();
  other_steps_.OnTick();
  inquiries_.OnTick();
  if (awaits_nodes()) CheckLaunches();
  relay_.OnTick();
  if (spawned_jobs_may_wait_in_vain() && ++grace_ticks_ > kExitGraceTicks) {
    Fail(left_without_finalize_->description(),
         static_cast<int>(left_without_finalize_->exit_status()));
  }
  if (unexplained_abort_ && ++abort_ticks_ >= kEarlierCauseTicks) ReportAbort();
  stalls_.OnTick();
}

bool Leader::wants_ticks() const {
  return unexplained_abort_ || stalls_.wants_ticks() || relay_.wants_ticks() ||
         spawned_jobs_.wants_ticks() || awaits_nodes() || spawned_jobs_may_wait_in_vain() ||
         pmix_.wants_ticks() || inquiries_.wants_ticks() || other_steps_.wants_ticks();
}

void Leader::Fail(absl::string_view message, int exit_status) {
  if (spawner_ == kNoLink || ended_) return End(message, exit_status);
  host_.Send(spawner_, Encode(FailureMessage(message, exit_status)));
  end_cause_ = std::string(message);
  End("", exit_status);
}

void Leader::OnTasksEnded() {
  tasks_ended_ = true;
  pmix_.OnJobEnded();
}

void Leader::OnJobOver() {
  if (unexplained_abort_) ReportAbort();
  // The launcher can kill the other ranks before any agent has judged.
  const std::optional<proto::Departure>& first = first_cause_.task();
  if (first && first->exited() && !first->no_sign_of_crash() && job_.end_on_early_exit() &&
      job_.size() > 1) {
    Fail(first->description(), static_cast<int>(first->exit_status()));
  }
  if (job_.timing()) {
    for (const std::string& line : timing_.Lines()) host_.Report(line);
  }
  if (spawner_ != kNoLink) host_.Send(spawner_, Encode(GoodbyeMessage()));
  other_steps_.SayGoodbye();
}

void Leader::OnAgentMessage(LinkId link, const Message& message) {
  switch (message.body_case()) {
    case Message::kSubtreeRoot:
      if (message.subtree_root() >= roster_.joined_count()) return;
      roots_[link] = message.subtree_root();
      return BringUpToDate(link);
    case Message::kGoodbye:
      return Unlink(link);
    case Message::kDeparture:
      return OnDeparture(link, message.departure());
    case Message::kFailure:
      OnFailure(message.failure());
      return host_.Send(link, Encode(EndMessage(end_cause_)));
    case Message::kLoss:
      return OnLoss(message.loss());
    case Message::kStall:
      return stalls_.OnStall(message.stall());
    case Message::kTrace:
      return host_.Report(message.trace());
    case Message::kInquiry:
      return other_steps_.OnCall(message.inquiry());
    case Message::kNodeStatus:
      return inquiries_.OnNodeStatus(message.node_status(), meeting_port_.value_or(0));
    case Message::kFailedRanks:
      return inquiries_.OnFailedRanks(message.failed_ranks());
    case Message::kTiming:
      return timing_.OnTiming(message.timing());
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
    if (message.body_case() == proto::Message::kEnd) End("", 1);
  } else if (message.has_departure()) {
    proto::Departure departure = message.departure();
    departure.set_description(absl::StrCat("in the spawned job ", *spawned_jobs_.JobAt(link), ", ",
                                           departure.description()));
    departure.clear_program();
    // Our fences never wait for another job's rank.
    departure.set_rounds_completed(std::numeric_limits<uint64_t>::max());
    OnDeparture(kNoLink, departure);
  } else if (message.has_loss()) {
    pmix_.OnLoss(message.loss());
  } else if (message.has_started()) {
    spawned_jobs_.OnStarted(link);
  } else if (message.has_goodbye()) {
    spawned_jobs_.OnGoodbye(link);
  } else if (message.has_failure() && spawned_jobs_.OnFailure(link, message.failure().message())) {
    Fail(absl::StrCat("in the spawned job ", *spawned_jobs_.JobAt(link), ", ",
                      message.failure().message()),
         static_cast<int>(message.failure().exit_status()));
  }
}

void Leader::OnJoin(LinkId link, const proto::Join& join) {
  if (meeting_port_) return Admit(link, join);
  invited_.insert(link);
  early_joins_[link] = join;
  const std::vector<int>& node_of_rank = roster_.node_of_rank();
  if (join.first_rank() < roster_.size() && node_of_rank[join.first_rank()] == node_of_rank[0]) {
    SetMeetingPort(join.meeting_port());
  }
}

void Leader::SetMeetingPort(uint32_t port) {
  if (meeting_port_) return;
  meeting_port_ = port;
  for (const auto& [link, join] : std::exchange(early_joins_, {})) {
    if (invited_.erase(link) > 0) Admit(link, join);
  }
}

void Leader::Admit(LinkId link, const proto::Join& join) {
  std::optional<proto::Assignment> assignment = roster_.Admit(join, job_.tree_width());
  if (!assignment) return host_.Close(link);
  const uint32_t position = assignment->position();
  (StartsAsRoot(job_, position) ? roots_ : unattached_)[link] = position;
  assignment->set_key(link_key_);
  assignment->set_meeting_port(*meeting_port_);
  Message message;
  *message.mutable_assignment() = *std::move(assignment);
  BringUpToDate(link);
  host_.Send(link, Encode(message));
  if (!roster_.all_joined()) return;
  *message.mutable_positions() = roster_.Positions();
  for (const auto& [root, place] : roots_) host_.Send(root, Encode(message));
}

void Leader::OnDeparture(LinkId from, const proto::Departure& departure) {
  if (departure.without_finalize()) other_steps_.Announce(departure);
  Spread(from, departure);
}

void Leader::Spread(LinkId from, const proto::Departure& departure) {
  first_cause_.Note(departure);
  if (ended_ || !departures_.Note(departure)) return;
  const Frame frame = Encode(DepartureMessage(departure));
  for (const auto& [link, position] : roots_) {
    if (link != from) host_.Send(link, frame);
  }
  if (!departure.without_finalize() || !job_.end_on_early_exit()) return;
  if (!departure.no_sign_of_crash() && (spawner_ != kNoLink || spawned_jobs_.any_running())) {
    Fail(departure.description(), static_cast<int>(departure.exit_status()));
  } else if (spawner_ != kNoLink) {
    host_.Send(spawner_, frame);
  } else if (departure.no_sign_of_crash() && !departure.expected() &&
             (departure.program() == 0 || spawned_jobs_.any_running())) {
    left_without_finalize_ = departure;
  }
}

bool Leader::spawned_jobs_may_wait_in_vain() const {
  return left_without_finalize_ && spawned_jobs_.any_running() && !ended_;
}

void Leader::OnNodeLost(const NodeLayout& node, absl::string_view cause) {
  const std::vector<uint32_t> ranks(node.ranks.begin(), node.ranks.end());
  proto::Loss loss;
  loss.mutable_ranks()->Add(ranks.begin(), ranks.end());
  loss.set_without_finalize(true);
  loss.set_description(
      absl::StrCat("lost contact with ", roster_.Describe(ranks), " (", cause, ")"));
  OnLoss(std::move(loss));
}

void Leader::OnLoss(proto::Loss loss) {
  const auto is_ours = [this](uint32_t rank) { return rank < roster_.size(); };
  if (ended_ || !std::ranges::all_of(loss.ranks(), is_ours)) return;
  if (!loss.description().empty()) {
    const std::string where = job_.has_spawn() ? "in the spawned job " + job_.id() + ", " : "";
    host_.Report(absl::StrCat(where, loss.description(), "; the other ranks are told"));
  }
  loss.set_job(job_.id());
  if (!job_.has_spawn()) return pmix_.OnLoss(loss);
  Message message;
  *message.mutable_loss() = std::move(loss);
  host_.Send(spawner_, Encode(message));
}

void Leader::CheckLaunches() {
  for (size_t node = 0; node < roster_.nodes().size(); ++node) {
    if (roster_.has_joined(node)) continue;
    const std::string cause = host_.LaunchFailure(roster_.nodes()[node].ranks.front());
    if (cause.empty()) continue;
    proto::Departure departure;
    departure.set_description(absl::StrCat(roster_.nodes()[node].name, " ", cause));
    departure.set_exit_status(1);
    departure.set_without_finalize(true);
    OnDeparture(kNoLink, departure);
    return SetMeetingPort(0);  // The other nodes must not wait for it.
  }
}

// Once the first fence is known to be hopeless, no other node matters.
bool Leader::awaits_nodes() const {
  const std::optional<proto::Departure>& first = departures_.earliest();
  return !roster_.all_joined() && !ended_ &&
         !(first && first->rounds_completed() == 0 && departures_.most_urgent());
}

void Leader::OnFailure(const proto::Failure& failure) {
  const std::optional<proto::Departure>& cause = departures_.earliest();
  if (failure.inferred() && cause && !cause->inferred()) {
    return Fail(absl::StrCat(cause->description(), " while other ranks wait in fence ",
                             cause->rounds_completed() + 1),
                static_cast<int>(cause->exit_status()));
  }
  const std::optional<proto::Failure> explained = first_cause_.Explain(failure);
  if (!ended_ && !explained && failure.program() != 0 && !job_.has_spawn()) {
    // Before it signals its tasks, each agent reports any that had left already.
    unexplained_abort_ = failure;
    return EndTasks(failure.message());
  }
  const proto::Failure& shown = explained ? *explained : failure;
  Fail(shown.message(), static_cast<int>(shown.exit_status()));
}

void Leader::ReportAbort() {
  const proto::Failure abort = *std::exchange(unexplained_abort_, std::nullopt);
  const proto::Failure shown = first_cause_.Explain(abort).value_or(abort);
  host_.EndJob(shown.message(), static_cast<int>(shown.exit_status()));
}

void Leader::Serve(LinkId from, const proto::Question& question) {
  if (question.has_barrier()) return Check(group_barriers_.OnEnter(from, question));
  const std::string* job = JobAsked(question);
  if (job != nullptr && *job == job_.id()) {
    if (question.subject_case() != proto::Question::kLayout) return relay_.AskAgent(from, question);
    Message message = AnswerMessage(question.id());
    message.mutable_answer()->set_value(roster_.layout().SerializeAsString());
    return host_.Send(from, Encode(message));
  }
  if (job_.has_spawn())
    return relay_.AskLeader(from, question, from == spawner_ ? kNoLink : spawner_);
  if (job != nullptr) return relay_.AskLeader(from, question, spawned_jobs_.LinkTo(*job));
  if (question.subject_case() == proto::Question::kPmix) return pmix_.OnQuestion(from, question);
  spawned_jobs_.OnQuestion(from, question);
}

void Leader::OnSuspended() {
  if (spawner_ == kNoLink) return spawned_jobs_.OnSuspended();
  Message message;
  message.mutable_suspended();
  host_.Send(spawner_, Encode(message));
}

void Leader::Unlink(LinkId link) {
  unattached_.erase(link);
  relay_.OnLinkGone(link, /*led_to_agent=*/roots_.erase(link) > 0);
}

void Leader::BringUpToDate(LinkId link) {
  departures_.SendTo(host_, link);
  if (ended_) host_.Send(link, Encode(EndMessage(end_cause_)));
}

void Leader::Check(const absl::Status& status) {
  if (!status.ok()) Fail(status.message(), 1);
}

void Leader::End(absl::string_view message, int exit_status) {
  if (ended_) return;
  host_.EndJob(message, exit_status);
  EndTasks(message);
}

void Leader::EndTasks(absl::string_view cause) {
  ended_ = true;
  host_.OnFailure();
  if (!cause.empty()) end_cause_ = std::string(cause);
  relay_.OnJobEnded();
  other_steps_.OnJobFailed(end_cause_);
  for (const auto& [link, position] : roots_) host_.Send(link, Encode(EndMessage(end_cause_)));
  spawned_jobs_.End();
  SetMeetingPort(0);
}

}  // namespace wireup::pmi
