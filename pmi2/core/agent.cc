#include "pmi2/core/agent.h"

#include <algorithm>
#include <limits>

#include "pmi2/core/spawn_request.h"

namespace wireup::pmi {
namespace {

using Message = proto::Message;

constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();

// At a job's normal end every parent leaves at about the time that its children do. They wait this
// long before they turn to the leader, so that it is not called by every node.
constexpr int kOrphanTicks = kTicksPerSecond;

// How long a failed agent waits for the leader to note the cause before it kills its tasks.
constexpr int kFailureTicks = 2 * kTicksPerSecond;

NodeFacts WithSpawnedAppnums(NodeFacts node, const proto::Job& job) {
  if (!job.has_spawn()) return node;
  for (TaskPlace& task : node.tasks) task.appnum = CommandOfRank(job.spawn(), task.rank);
  return node;
}

}  // namespace

Agent::Agent(proto::Job job, NodeFacts node, KeyStore& store, AgentHost& host)
    : job_(std::move(job)),
      node_(WithSpawnedAppnums(std::move(node), job_)),
      store_(store),
      host_(host),
      tasks_(job_, node_, store, host, *this),
      exchange_(tree_, store, host) {}

void Agent::Start(const std::string& invitation_key) {
  key_ = invitation_key;
  Message message;
  message.mutable_join()->set_first_rank(node_.tasks.front().rank);
  message.mutable_join()->set_port(node_.port);
  TellLeader(message);
  for (const proto::Pair& preput : job_.spawn().preputs()) {
    if (preput.key().size() > kMaxKeyBytes || preput.value().size() > kMaxValueBytes) continue;
    Check(store_.Put(preput.key(), preput.value()));
  }
}

void Agent::OnTaskBytes(int task, absl::string_view bytes) {
  if (failure_ || ended_) return;
  tasks_.OnBytes(task, bytes);
  Settle();
}

void Agent::OnRepliesRead(int task) {
  tasks_.OnRepliesRead(task);
  Settle();
}

void Agent::OnTaskStarted(int task, absl::string_view error) {
  if (!error.empty()) {
    Fail(absl::StrCat("rank ", node_.tasks[task].rank, " on ", node_.name, " ", error), 127);
  } else if (++tasks_started_ == node_.tasks.size() && job_.has_spawn()) {
    TellLeader(StartedMessage());
  }
  Settle();
}

void Agent::OnTaskGone(int task, const std::optional<TaskExit>& exit) {
  proto::Departure departure = tasks_.OnGone(task, exit);
  departure.set_rounds_completed(exchange_.rounds_completed());
  OnDeparture(kNoLink, departure);
  if (job_.group_barriers() && !ended_) {
    Message message;
    message.set_rank_gone(node_.tasks[task].rank);
    TellLeader(message);
  }
  Settle();
}

void Agent::OnMessage(LinkId link, const Message& message) {
  if (link == leader_) {
    OnLeaderMessage(message);
  } else if (FindNeighbour(link) != nullptr) {
    OnNeighbourMessage(link, message);
  } else {
    OnAttach(link, message.attach());
  }
  Settle();
}

void Agent::OnLinkLost(LinkId link, absl::string_view cause, bool was_up) {
  proto::Departure departure;
  departure.set_exit_status(1);
  const char* verb = was_up ? " lost contact with " : " cannot reach ";
  if (link == leader_) {
    leader_ = kNoLink;
    leader_lost_ = true;
    departure.set_description(absl::StrCat(node_.name, verb, "the launcher (", cause, ")"));
    departure.set_rounds_completed(tree_.placed ? kNever : 0);
    departure.set_abrupt(true);
  } else if (Tree::Neighbour* neighbour = FindNeighbour(link)) {
    neighbour->link = kNoLink;
    departure.set_description(absl::StrCat(node_.name, verb, neighbour->node, " (", cause, ")"));
    departure.set_rounds_completed(exchange_.rounds_completed());
    // A parent that was never reached may just have finished early.
    departure.set_abrupt(was_up);
    departure.set_inferred(!was_up);
  } else {
    return;
  }
  OnDeparture(kNoLink, departure);
  Settle();
}

void Agent::OnTick(bool suspended) {
  tasks_.OnTick();
  if (failure_ && ++failure_ticks_ > kFailureTicks) {
    host_.ReportFailure(*failure_);
    End(kNoLink);
  }
  if (should_anchor() && ++orphan_ticks_ >= kOrphanTicks) {
    anchored_ = true;
    Message message;
    message.set_anchor(node_.name);
    TellLeader(message);
    departures_.SendTo(host_, leader_);
  }
  if (leader_link_is_idle()) CloseLeaderLink();
  if (!suspended) CountLateness();
  Settle();
}

bool Agent::wants_ticks() const {
  if (left_ || ended_) return false;
  const bool waits = tasks_.any_in_round() || tasks_.any_in_group_barrier();
  const bool is_new_wait = tasks_.barriers_passed() != barriers_at_last_tick_;
  return tasks_.wants_ticks() || failure_ || should_anchor() || leader_link_is_idle() ||
         (waits && (is_new_wait || NextLatenessDeadline() != kNever));
}

void Agent::TellLeader(const Message& message) {
  if (leader_lost_ || left_) return;
  if (leader_ == kNoLink) leader_ = host_.DialLeader(key_);
  host_.Send(leader_, Encode(message));
}

void Agent::Fail(absl::string_view message, uint32_t exit_status) {
  FailWith(FailureMessage(message, exit_status));
}

void Agent::Settle() {
  if (left_) return;
  if (!failure_ && !ended_) {
    AdvanceRounds();
    CheckDepartures();
  }
  if (failure_ && leader_lost_) {
    host_.ReportFailure(*failure_);
    End(kNoLink);
  }
  if (tasks_.all_gone() && joined() && !failure_) Leave();
}

void Agent::AdvanceRounds() {
  while (!failure_) {
    if (const auto outcome = exchange_.TakeOutcome()) tasks_.FinishRound(*outcome);
    tasks_.Run();
    if (leader_lost_ && tasks_.awaits_leader()) {
      tasks_.OnLeaderLost();
    } else if (tree_.placed && tasks_.all_in_round() && !exchange_.entered()) {
      const std::optional<proto::Stretch> ring = tasks_.ring_stretch();
      Check(ring ? exchange_.EnterRing(*ring) : exchange_.EnterFence(tasks_.puts()));
    } else {
      return;
    }
  }
}

void Agent::CheckDepartures() {
  if (tasks_.wants_ticks()) return;  // An abort is about to explain things better.
  const auto fail = [this](const proto::Departure& cause, absl::string_view effect) {
    Message message =
        FailureMessage(absl::StrCat(cause.description(), effect), cause.exit_status());
    message.mutable_failure()->set_inferred(cause.inferred());
    FailWith(message);
  };
  const std::optional<proto::Departure>& earliest = departures_.earliest();
  const std::optional<proto::Departure>& abrupt = departures_.abrupt();
  const uint64_t round = exchange_.rounds_completed() + 1;
  if (earliest && earliest->rounds_completed() < round && tasks_.any_in_round()) {
    fail(*earliest, absl::StrCat(" while other ranks wait in fence ", round));
  } else if (abrupt && !abrupt->expected() && job_.end_on_early_exit() && tasks_.any_active()) {
    fail(*abrupt, " while other ranks still run");
  }
}

void Agent::Check(const absl::Status& status) {
  if (status.ok()) return;
  Fail(absl::StrCat("fence ", exchange_.rounds_completed() + 1, " failed on ", node_.name, ": ",
                    status.message()),
       1);
}

void Agent::OnLeaderMessage(const Message& message) {
  switch (message.body_case()) {
    case Message::kAssignment:
      return OnAssignment(message.assignment());
    case Message::kDeparture:
      return OnDeparture(leader_, message.departure());
    case Message::kEnd:
      return End(leader_);
    case Message::kAnswer:
      return tasks_.OnAnswer(message.answer());
    case Message::kQuestion: {  // Another job reads our keys.
      Message reply = AnswerMessage(message.question().id());
      if (const auto value = store_.Get(message.question().get().key())) {
        reply.mutable_answer()->set_found(true);
        reply.mutable_answer()->set_value(std::string(*value));
      }
      return TellLeader(reply);
    }
    default:
      return;
  }
}

void Agent::OnNeighbourMessage(LinkId link, const Message& message) {
  const bool from_parent = link == tree_.parent.link;
  const bool running = !failure_ && !ended_;
  switch (message.body_case()) {
    case Message::kAttach:
      if (from_parent) OnAttached();
      return;
    case Message::kArrive:
      if (running && !from_parent)
        Check(exchange_.OnArrive(child_of_link_[link], message.arrive()));
      return;
    case Message::kRelease:
      if (running && from_parent) Check(exchange_.OnRelease(message));
      return;
    case Message::kDeparture:
      return OnDeparture(link, message.departure());
    case Message::kStall:
      return OnStall(link, message.stall());
    case Message::kEnd:
      return End(link);
    case Message::kGoodbye:
      FindNeighbour(link)->link = kNoLink;
      return host_.Close(link);
    default:
      return;
  }
}

void Agent::OnAssignment(const proto::Assignment& assignment) {
  if (tree_.placed) return;
  key_ = assignment.key();
  tree_.placed = true;
  tree_.position = assignment.position();
  const int64_t first_child = int64_t{tree_.position} * tree_width() + 1;
  tree_.children.resize(std::clamp<int64_t>(job_.node_count() - first_child, 0, tree_width()));
  if (tree_.children.empty()) {
    host_.StopAccepting();
  } else {
    host_.AcceptLinks(key_);
  }
  anchored_ = tree_.position == 0;
  if (anchored_) return;

  tree_.parent = {host_.DialNode(assignment.parent_node(), assignment.parent_port(), key_),
                  assignment.parent_node()};
  Message message;
  message.mutable_attach()->set_position(tree_.position);
  message.mutable_attach()->set_node(node_.name);
  host_.Send(tree_.parent.link, Encode(message));
  departures_.SendTo(host_, tree_.parent.link);
}

// Until now only the leader would have noticed this node's loss.
void Agent::OnAttached() {
  if (std::exchange(attached_, true)) return;
  TellLeader(GoodbyeMessage());
  if (leader_link_is_idle()) CloseLeaderLink();
}

void Agent::OnAttach(LinkId link, const proto::Attach& attach) {
  const uint64_t index = attach.position() - (uint64_t{tree_.position} * tree_width() + 1);
  if (index >= tree_.children.size() || !tree_.children[index].node.empty() ||
      attach.node().empty() || left_) {
    return host_.Close(link);
  }
  tree_.children[index] = {link, attach.node().substr(0, kMaxNameBytes)};
  child_of_link_[link] = index;
  if (child_of_link_.size() == tree_.children.size()) host_.StopAccepting();
  Message answer;
  answer.mutable_attach();
  host_.Send(link, Encode(answer));
  departures_.SendTo(host_, link);
  if (ended_) host_.Send(link, Encode(EndMessage()));
}

// `from` is kNoLink for what this agent saw itself.
void Agent::OnDeparture(LinkId from, const proto::Departure& departure) {
  if (failure_ || ended_ || !departures_.Note(departure)) return;
  // If this ends the job, one report is enough: the others need only hear the end.
  CheckDepartures();
  if (failure_) return;
  const Message message = DepartureMessage(departure);
  SendToNeighbours(message, from);
  // The leader joins the parts of a tree that has come apart, and answers for spawned jobs.
  const bool is_own_alarm = from == kNoLink && departure.abrupt() && !departure.expected();
  if (is_own_alarm || (orphaned() && (from == kNoLink || from != leader_))) TellLeader(message);
}

void Agent::OnStall(LinkId from, const proto::Stall& stall) {
  const std::pair key(stall.round(), stall.fatal());
  if (key <= last_stall_) return;
  last_stall_ = key;
  Message message;
  proto::Stall& own = *message.mutable_stall();
  own.set_round(stall.round());
  own.set_seconds(stall.seconds());
  own.set_fatal(stall.fatal());
  SendToNeighbours(message, from);
  if (stall.round() != exchange_.rounds_completed() + 1) return;

  own.set_node(node_.name);
  for (const uint32_t rank : tasks_.RanksNotInRound()) own.add_missing_ranks(rank);
  for (size_t child = 0; child < tree_.children.size(); ++child) {
    const std::string& node = tree_.children[child].node;
    if (exchange_.AwaitsChild(child) && !node.empty()) own.add_awaited_nodes(node);
  }
  if (from == kNoLink || !own.missing_ranks().empty() || !own.awaited_nodes().empty()) {
    TellLeader(message);
  }
}

Tree::Neighbour* Agent::FindNeighbour(LinkId link) {
  if (link == tree_.parent.link) return &tree_.parent;
  const auto child = child_of_link_.find(link);
  return child == child_of_link_.end() ? nullptr : &tree_.children[child->second];
}

void Agent::SendToNeighbours(const Message& message, LinkId except) {
  const Frame frame = Encode(message);
  tree_.ForEachLink([&](LinkId link) {
    if (link != except) host_.Send(link, frame);
  });
}

void Agent::CountLateness() {
  if (std::exchange(barriers_at_last_tick_, tasks_.barriers_passed()) != tasks_.barriers_passed()) {
    late_ticks_ = 0;
  }
  if (!tasks_.any_in_round() && !tasks_.any_in_group_barrier()) return;
  const uint64_t deadline = NextLatenessDeadline();
  // The first tick may come at once, so it counts for nothing.
  if (late_ticks_++ != deadline) return;
  Message message;
  proto::Stall& stall = *message.mutable_stall();
  stall.set_seconds(deadline / kTicksPerSecond);
  stall.set_fatal(stall.seconds() == job_.fence_timeout_seconds());
  if (!tasks_.any_in_round()) return TellLeader(message);
  stall.set_round(exchange_.rounds_completed() + 1);
  OnStall(kNoLink, stall);
}

void Agent::FailWith(const Message& failure) {
  if (failure_ || ended_) return;
  failure_ = failure.failure().message();
  TellLeader(failure);
}

void Agent::End(LinkId from) {
  if (std::exchange(ended_, true)) return;
  failure_.reset();
  SendToNeighbours(EndMessage(), from);
  host_.KillTasks();
}

void Agent::Leave() {
  host_.StopAccepting();
  const Message goodbye = GoodbyeMessage();
  SendToNeighbours(goodbye, kNoLink);
  tree_.ForEachLink([this](LinkId link) { host_.Close(link); });
  if (leader_ != kNoLink) {
    TellLeader(goodbye);
    CloseLeaderLink();
  }
  left_ = true;
}

void Agent::CloseLeaderLink() { host_.Close(std::exchange(leader_, kNoLink)); }

bool Agent::leader_link_is_idle() const {
  return leader_ != kNoLink && attached_ && !anchored_ && !failure_ && !tasks_.awaits_leader() &&
         !job_.trace() && !job_.group_barriers();
}

uint64_t Agent::NextLatenessDeadline() const {
  uint64_t next = kNever;
  for (const uint64_t seconds : {job_.fence_warning_seconds(), job_.fence_timeout_seconds()}) {
    const uint64_t ticks = seconds * kTicksPerSecond;
    if (ticks > 0 && ticks >= late_ticks_) next = std::min(next, ticks);
  }
  return next;
}

uint32_t Agent::tree_width() const {
  return std::clamp(job_.tree_width(), kMinTreeWidth, kMaxTreeWidth);
}

}  // namespace wireup::pmi
