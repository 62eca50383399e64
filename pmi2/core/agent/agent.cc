#include "pmi2/core/agent/agent.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "pmi2/core/limits.h"
#include "pmi2/core/spawn_request.h"

namespace wireup::pmi {
namespace {

using Message = proto::Message;

// At a job's normal end every parent leaves at about the time that its children do. They wait this
// long before they turn to the leader, so that it is not called by every node.
constexpr int kOrphanTicks = kTicksPerSecond;

// How long a failed agent waits for the leader to note the cause before it ends its tasks.
constexpr int kFailureTicks = 2 * kTicksPerSecond;

constexpr size_t kMaxCauseBytes = 2048;
constexpr size_t kRememberedInquiries = 16;
constexpr size_t kMaxInquiryBytes = 512;

NodeFacts WithSpawnedAppnums(NodeFacts node, const proto::Job& job) {
  if (!job.has_spawn()) return node;
  for (TaskPlace& task : node.tasks) task.appnum = CommandOfRank(job.spawn(), task.rank);
  return node;
}

Message LossMessage(int rank, const proto::Departure& departure) {
  Message message;
  proto::Loss& loss = *message.mutable_loss();
  loss.add_ranks(rank);
  loss.set_without_finalize(departure.without_finalize());
  if (departure.without_finalize() && !departure.expected()) {
    loss.set_description(departure.description());
  }
  return message;
}

}  // namespace

Agent::Agent(proto::Job job, NodeFacts node, KeyStore& store, AgentHost& host)
    : job_(std::move(job)),
      node_(WithSpawnedAppnums(std::move(node), job_)),
      store_(store),
      host_(host),
      tree_{.size = job_.node_count(),
            .width = std::clamp(job_.tree_width(), kMinTreeWidth, kMaxTreeWidth)},
      links_(tree_, node_.name, host),
      ranks_(node_.tasks.size(), *this),
      exchange_(tree_, store.capacity(), host, *this),
      router_(tree_, *this, host, *this),
      roll_call_(tree_, ranks_, exchange_, *this, host),
      verdicts_(job_, ranks_, exchange_, departures_),
      pmi_(*this, ranks_, store, host) {}

// Events.

void Agent::Start(const std::string& invitation_key) {
  key_ = invitation_key;
  Message message;
  message.mutable_join()->set_first_rank(node_.tasks.front().rank);
  message.mutable_join()->set_port(node_.port);
  message.mutable_join()->set_meeting_port(node_.meeting_port);
  TellLeader(message);
  for (const proto::Pair& preput : job_.spawn().preputs()) {
    if (preput.key().size() > kMaxKeyBytes || preput.value().size() > kMaxValueBytes) continue;
    CheckRound(store_.Put(preput.key(), preput.value()));
  }
}

void Agent::OnClientBytes(int client, absl::string_view bytes) {
  pmi_.OnBytes(client, bytes);
  Advance();
}

void Agent::OnRepliesRead(int client) {
  pmi_.OnRepliesRead(client);
  Advance();
}

void Agent::OnClientClosed(int client) {
  pmi_.OnClosed(client);
  Advance();
}

void Agent::OnProgramGone(int task) {
  ranks_.ConfirmInterruption(task);
  Advance();
}

void Agent::OnTaskStarted(int task, absl::string_view error) {
  ranks_.OnStarted(task, error);
  Advance();
}

void Agent::OnTaskGone(int task, const std::optional<TaskExit>& exit) {
  ranks_.MarkGone(task);
  pmi_.OnGone(task);
  const proto::Departure departure = ranks_.Depart(task, exit);
  OnOwnDeparture(departure, ranks_.has_aborted(task));
  if (job_.fault_tolerant() && running())
    TellLeader(LossMessage(node_.tasks[task].rank, departure));
  if (job_.group_barriers() && !ended_) {
    Message message;
    message.set_rank_gone(node_.tasks[task].rank);
    TellLeader(message);
  }
  Advance();
}

void Agent::OnMessage(LinkId link, const Message& message) {
  if (link == leader_) {
    OnLeaderMessage(message);
  } else if (Tree::Neighbour* neighbour = links_.Find(link)) {
    OnNeighbourMessage(*neighbour, message);
  } else {
    OnAttach(link, message.attach());
  }
  Advance();
}

void Agent::OnLinkLost(LinkId link, absl::string_view cause, bool was_up) {
  proto::Departure departure;
  departure.set_exit_status(1);
  const char* verb = was_up ? " lost contact with " : " cannot reach ";
  if (link == leader_) {
    leader_ = kNoLink;
    leader_lost_ = true;
    router_.OnLinkGone(link);
    departure.set_description(absl::StrCat(node_.name, verb, "the launcher (", cause, ")"));
    departure.set_rounds_completed(tree_.placed ? std::numeric_limits<uint64_t>::max() : 0);
    departure.set_without_finalize(true);
  } else if (Tree::Neighbour* neighbour = links_.Find(link)) {
    Unlink(*neighbour);
    departure.set_description(absl::StrCat(node_.name, verb, neighbour->node, " (", cause, ")"));
    departure.set_rounds_completed(exchange_.rounds_completed());
    // A node that was never reached may just have finished early.
    departure.set_without_finalize(was_up);
    departure.set_inferred(!was_up);
  } else {
    return;
  }
  OnDeparture(kNoLink, departure);
  Advance();
}

void Agent::OnTick(bool suspended) {
  ranks_.OnTick();
  if (failure_ && ++failure_ticks_ > kFailureTicks) EndWithoutLeader();
  if (should_become_root() && ++orphan_ticks_ >= kOrphanTicks) {
    is_root_ = true;
    Message message;
    message.set_subtree_root(tree_.position);
    TellLeader(message);
    departures_.SendTo(host_, leader_);
  }
  if (suspended && router_.awaits_spawn()) {
    Message message;
    message.mutable_suspended();
    TellLeader(message);
  }
  if (!suspended) verdicts_.OnTick();
  roll_call_.OnTick(suspended);
  if (leader_link_is_idle()) host_.Close(std::exchange(leader_, kNoLink));
  Advance();
}

bool Agent::wants_ticks() const {
  if (left_ || ended_) return false;
  return ranks_.abort_is_pending() || failure_ || should_become_root() || leader_link_is_idle() ||
         verdicts_.wants_ticks() || router_.awaits_spawn() || roll_call_.wants_ticks();
}

void Agent::Advance() {
  if (left_) return;
  ServeTasks();
  Judge();
  if (failure_ && leader_lost_) EndWithoutLeader();
  if (ranks_.all_gone() && joined() && !failure_) Leave();
}

bool Agent::needs_links() const {
  return exchange_.busy() || ranks_.any_waits_for_round() || !router_.empty();
}

// For the front ends and the other parts.

absl::StatusOr<const Layout*> Agent::layout() {
  if (!tree_.placed) return absl::UnavailableError("the node has not joined the job");
  if (!layout_) layout_ = DecodeLayout(links_.assignment().layout());
  if (!layout_->ok()) return layout_->status();
  return &**layout_;
}

void Agent::TellLeader(const Message& message) {
  if (const LinkId link = LeaderLink(); link != kNoLink) host_.Send(link, Encode(message));
}

void Agent::Fail(absl::string_view message, uint32_t exit_status) {
  FailWith(FailureMessage(message, exit_status));
}

void Agent::Ask(proto::Question question, AnswerHandler on_answer) {
  question.set_job(job_.id());
  question.set_program(ranks_.latest_program());
  router_.Ask(std::move(question), std::move(on_answer));
}

void Agent::Respond(uint64_t ticket, proto::Answer answer) {
  answer.set_id(ticket);
  router_.OnAnswer(std::move(answer));
}

LinkId Agent::LeaderLink() {
  if (leader_ == kNoLink && !leader_lost_ && !left_) leader_ = host_.DialLeader(key_);
  return leader_;
}

// Rounds.

void Agent::ServeTasks() {
  while (true) {
    pmi_.Run();
    TakeNewsOfTasks();
    if (!running()) return;
    if (tree_.placed && ranks_.all_in_round() && !exchange_.entered()) {
      CheckRound(exchange_.Enter(ranks_.round_kind(), RoundFrontEnd().TakeContribution()));
    } else if (!router_.Run()) {
      return;
    }
  }
}

FrontEnd& Agent::RoundFrontEnd() {
  return ranks_.round_kind() == proto::ROUND_PMIX_FENCE ? *pmix_ : pmi_;
}

absl::Status Agent::OnRoundData(absl::string_view chunks) {
  round_bytes_ += chunks.size();
  return RoundFrontEnd().OnRoundData(chunks);
}

void Agent::OnRoundDone() {
  ranks_.FinishRound(exchange_.rounds_completed(), std::exchange(round_bytes_, 0));
  RoundFrontEnd().OnRoundDone();
}

void Agent::CheckRound(const absl::Status& status) {
  if (status.ok()) return;
  Fail(absl::StrCat("fence ", exchange_.rounds_completed() + 1, " failed on ", node_.name, ": ",
                    status.message()),
       1);
}

// Messages and links.

void Agent::OnLeaderMessage(const Message& message) {
  switch (message.body_case()) {
    case Message::kAssignment:
      return OnAssignment(message.assignment());
    case Message::kPositions:
      return OnPositions(message);
    case Message::kDeparture:
      return OnDeparture(leader_, message.departure());
    case Message::kEnd:
      return End(leader_, message.end());
    case Message::kQuestion:
      return OnQuestion(leader_, message.question());
    case Message::kAnswer:
      if (running()) router_.OnAnswer(message.answer());
      return;
    default:
      return;
  }
}

void Agent::OnNeighbourMessage(Tree::Neighbour& from, const Message& message) {
  const LinkId link = from.link;
  const bool from_parent = &from == &tree_.parent;
  switch (message.body_case()) {
    case Message::kAttach:
      if (from_parent) OnAttachedToParent();
      return;
    case Message::kPositions:
      return OnPositions(message);
    case Message::kArrive:
      if (const std::optional<size_t> child = links_.ChildAt(link); child && running()) {
        CheckRound(exchange_.OnArrive(*child, message.arrive()));
      }
      return;
    case Message::kRelease:
      if (running() && from_parent) CheckRound(exchange_.OnRelease(message));
      return;
    case Message::kPiece:
      if (running() && &from == &tree_.previous) CheckRound(exchange_.OnPiece(message.piece()));
      return;
    case Message::kQuestion:
      return OnQuestion(link, message.question());
    case Message::kAnswer:
      if (running()) router_.OnAnswer(message.answer());
      return;
    case Message::kDeparture:
      return OnDeparture(link, message.departure());
    case Message::kInquiry:
      return OnInquiry(link, message.inquiry());
    case Message::kStall:
      return roll_call_.OnStall(link, message.stall());
    case Message::kEnd:
      return End(link, message.end());
    case Message::kGoodbye:
      Unlink(from);
      return host_.Close(link);
    default:
      return;
  }
}

void Agent::OnAssignment(const proto::Assignment& assignment) {
  if (tree_.placed) return;
  key_ = assignment.key();
  links_.Place(assignment);
  is_root_ = StartsAsRoot(job_, tree_.position);
  if (!tree_.is_top()) departures_.SendTo(host_, tree_.parent.link);
}

void Agent::OnAttach(LinkId link, const proto::Attach& attach) {
  const Tree::Neighbour* neighbour = links_.Admit(link, attach);
  if (neighbour == nullptr) return host_.Close(link);
  departures_.SendTo(host_, link);
  if (ended_) host_.Send(link, Encode(EndMessage(end_cause_)));
  // It connected just before this node finished.
  if (left_) return links_.SayGoodbye(link);
  if (neighbour == &tree_.next && running()) exchange_.OnNextConnected();
  if (attach.role() != proto::Attach::CHILD) return;

  Message message;
  message.mutable_attach();
  host_.Send(link, Encode(message));
  if (!router_.positions()) return;
  *message.mutable_positions() = *router_.positions();
  host_.Send(link, Encode(message));
}

// The parent now watches this node, so the link to the leader can close.
void Agent::OnAttachedToParent() {
  if (std::exchange(attached_, true) || is_root_) return;
  TellLeader(GoodbyeMessage());
  if (leader_link_is_idle()) host_.Close(std::exchange(leader_, kNoLink));
}

void Agent::OnPositions(const Message& message) {
  if (router_.positions()) return;
  router_.set_positions(message.positions());
  links_.SendToAll(message, tree_.parent.link);
}

void Agent::OnQuestion(LinkId from, const proto::Question& question) {
  if (question.has_routed()) return router_.OnRoutedQuestion(from, question);
  // Another job reads our keys.
  Message reply = AnswerMessage(question.id());
  if (const auto value = store_.Get(question.get().key())) {
    reply.mutable_answer()->set_found(true);
    reply.mutable_answer()->set_value(std::string(*value));
  }
  host_.Send(from, Encode(reply));
}

// An inquiry comes through the launcher and along the tree, as either way may be blocked.
void Agent::OnInquiry(LinkId from, const proto::Inquiry& inquiry) {
  if (!tree_.placed || left_ || inquiry.ByteSizeLong() > kMaxInquiryBytes ||
      std::ranges::count(answered_inquiries_, inquiry.key()) > 0) {
    return;
  }
  Message message;
  *message.mutable_inquiry() = inquiry;
  if (!inquiry.calling_step().empty()) return TellLeaderInPassing(message);
  if (answered_inquiries_.size() == kRememberedInquiries) answered_inquiries_.pop_front();
  answered_inquiries_.push_back(inquiry.key());
  links_.SendToAll(message, from);

  proto::NodeStatus& status = *message.mutable_node_status() = ranks_.Status();
  *status.mutable_inquiry() = inquiry;
  status.set_round(exchange_.rounds_completed() + 1);
  host_.InspectTasks(meeting_port(), status);
  TellLeaderInPassing(message);
}

// A link that is made for this is closed at once, so that its failure cannot end the job.
void Agent::TellLeaderInPassing(const Message& message) {
  if (leader_ != kNoLink) return TellLeader(message);
  const LinkId link = host_.DialLeader(key_);
  host_.Send(link, Encode(message));
  host_.Close(link);
}

void Agent::Unlink(Tree::Neighbour& neighbour) {
  router_.OnLinkGone(neighbour.link);
  roll_call_.OnLinkGone(neighbour.link);
  links_.Forget(neighbour);
}

bool Agent::leader_link_is_idle() const {
  return leader_ != kNoLink && attached_ && !is_root_ && !failure_ && !router_.Awaits(leader_) &&
         !KeepsLeaderLinks(job_);
}

// Failing and leaving.

void Agent::TakeNewsOfTasks() {
  for (proto::Departure& departure : ranks_.TakeLostPrograms()) {
    OnOwnDeparture(std::move(departure), /*has_aborted=*/false);
  }
  if (const std::optional<Message> abort = ranks_.TakeAbort()) FailWith(*abort);
}

void Agent::OnOwnDeparture(proto::Departure departure, bool has_aborted) {
  if (has_aborted) TakeNewsOfTasks();
  departure.set_rounds_completed(exchange_.rounds_completed());
  const bool is_alarm = departure.without_finalize() && !departure.expected() && !has_aborted;
  if (is_alarm && first_alarm_.empty()) {
    if (departure.program() == 0) first_alarm_ = departure.description();
    // The job is being ended, but this rank left before that, and so may be the cause.
    if (!running()) TellLeader(DepartureMessage(departure));
  }
  OnDeparture(kNoLink, departure);
}

// `from` is kNoLink for what this agent saw itself.
void Agent::OnDeparture(LinkId from, const proto::Departure& departure) {
  if (!running() || !departures_.Note(departure)) return;
  const Message message = DepartureMessage(departure);
  // The leader names the first cause, joins the parts of a tree that has come apart, and answers
  // for spawned jobs.
  const bool is_own_alarm =
      from == kNoLink && departure.without_finalize() && !departure.expected();
  if (is_own_alarm || (orphaned() && (from == kNoLink || from != leader_))) TellLeader(message);
  // If this ends the job, one report is enough: the others need only hear the end.
  Judge();
  if (!failure_) links_.SendToAll(message, from);
}

void Agent::Judge() {
  if (!running()) return;
  if (const std::optional<Message> failure = verdicts_.Judge()) FailWith(*failure);
}

void Agent::FailWith(const Message& failure) {
  if (!running()) return;
  failure_ = failure.failure().message();
  pmi_.Stop();
  TellLeader(failure);
}

void Agent::EndWithoutLeader() {
  const std::string cause = *failure_;
  host_.ReportFailure(cause);
  End(kNoLink, cause);
}

void Agent::End(LinkId from, const std::string& cause) {
  if (std::exchange(ended_, true)) return;
  failure_.reset();
  pmi_.Stop();
  end_cause_ = cause.substr(0, kMaxCauseBytes);
  links_.SendToAll(EndMessage(end_cause_), from);
  if (!end_cause_.empty()) host_.LogCause(end_cause_);
  host_.EndTasks(end_cause_);
}

void Agent::Leave() {
  if (!ended_ && !first_alarm_.empty()) host_.LogCause(first_alarm_);
  if (const proto::NodeStatus failed = ranks_.FailedRanks();
      !ended_ && tree_.size > 1 && !failed.ranks().empty()) {
    Message message;
    *message.mutable_failed_ranks() = failed;
    TellLeader(message);
  }
  links_.SayGoodbyeToAll();
  links_.SayGoodbye(std::exchange(leader_, kNoLink));
  left_ = true;
}

}  // namespace wireup::pmi
