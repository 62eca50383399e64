#include "pmi2/core/task_server.h"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/strip.h"
#include "pmi2/core/network.h"
#include "pmi2/core/ring.h"

namespace wireup::pmi {
namespace {

constexpr size_t kMaxTracedBytes = 300;

bool EntersRound(const Request& request) {
  return request.command == "kvs-fence" || request.command == "ring" ||
         (request.command == "barrier_in" && !request.Find("group"));
}

std::string DescribeExit(int wait_status) {
  if (WIFSIGNALED(wait_status)) {
    const char* name = sigabbrev_np(WTERMSIG(wait_status));
    return absl::StrCat("was killed by ", name != nullptr
                                              ? absl::StrCat("SIG", name)
                                              : absl::StrCat("signal ", WTERMSIG(wait_status)));
  }
  if (WEXITSTATUS(wait_status) == 0) return "exited";
  return absl::StrCat("exited with status ", WEXITSTATUS(wait_status));
}

}  // namespace

TaskServer::TaskServer(const proto::Job& job, const NodeFacts& node, KeyStore& store,
                       TaskPort& port, Delegate& delegate)
    : job_(job),
      node_(node),
      store_(store),
      port_(port),
      delegate_(delegate),
      tasks_(node.tasks.size()) {}

void TaskServer::OnBytes(int task, absl::string_view bytes) {
  tasks_[task].decoder.Append(bytes);
  runnable_.push_back(task);
}

void TaskServer::OnAnswer(const proto::Answer& answer) {
  auto entry = questions_.extract(answer.id());
  if (entry.empty()) return;
  auto& [deferred, on_answer] = entry.mapped();
  if (!answer.error().empty()) deferred.reply.Fail(ReplyCode::kFailure, answer.error());
  if (on_answer) on_answer(answer, deferred.reply);
  Resolve(deferred);
}

void TaskServer::OnLeaderLost() {
  while (!questions_.empty()) {
    OnAnswer(AnswerMessage(questions_.begin()->first, "the launcher is gone").answer());
  }
}

void TaskServer::OnTick() {
  if (abort_ && --abort_->ticks_left == 0) {
    FailOn(abort_->task, abort_->message);
    abort_.reset();
  }
}

proto::Departure TaskServer::OnGone(int task, const std::optional<TaskExit>& exit) {
  Task& state = tasks_[task];
  state.gone = true;
  ++gone_;
  if (state.round_reply) ++gone_in_round_;
  Serve(task);  // Its last words may be an abort.
  const int exit_status = exit ? ShellStatus(exit->wait_status) : 1;
  if (abort_ && abort_->task == task) {
    FailOn(task, abort_->message, exit_status);
    abort_.reset();
  }

  const bool finalized = state.phase == Phase::kFinalized;
  const bool was_active = state.phase == Phase::kActive;
  SetPhase(state, Phase::kFinalized);
  proto::Departure departure;
  const char* closed = finalized ? "finalized" : "closed its PMI connection";
  departure.set_description(absl::StrCat(Who(task), " ",
                                         exit ? DescribeExit(exit->wait_status) : closed,
                                         was_active ? " before finalize" : ""));
  departure.set_exit_status(std::max(exit_status, 1));
  // A spawner may be waiting for a program that failed before it reached init.
  departure.set_abrupt(was_active || (job_.has_spawn() && !finalized && exit && exit_status != 0));
  departure.set_expected(exit && exit->expected);
  return departure;
}

void TaskServer::Run() {
  for (size_t i = 0; i < runnable_.size(); ++i) Serve(runnable_[i]);  // NOLINT: it grows.
  runnable_.clear();
  if (!attribute_waits_.empty()) CheckAttributeWaits();
}

std::optional<proto::Stretch> TaskServer::ring_stretch() const {
  if (stretches_.empty()) return std::nullopt;
  return JoinStretches(stretches_);
}

void TaskServer::FinishRound(const Exchange::Outcome& outcome) {
  const std::vector<proto::Stretch> places =
      outcome.ring ? PlaceStretches(stretches_, *outcome.ring) : std::vector<proto::Stretch>();
  for (size_t index = 0; index < tasks_.size(); ++index) {
    Task& task = tasks_[index];
    if (!task.round_reply) continue;
    if (outcome.ring) {
      task.round_reply->reply.Add("ring-count", places[index].count())
          .Add("ring-left", places[index].left())
          .Add("ring-right", places[index].right());
    }
    Resolve(*task.round_reply);
    task.round_reply.reset();
  }
  in_round_ = 0;
  gone_in_round_ = 0;
  ++barriers_passed_;
}

std::vector<uint32_t> TaskServer::RanksNotInRound() const {
  std::vector<uint32_t> ranks;
  for (size_t index = 0; index < tasks_.size(); ++index) {
    if (!tasks_[index].round_reply) ranks.push_back(node_.tasks[index].rank);
  }
  return ranks;
}

void TaskServer::Serve(int index) {
  Task& task = tasks_[index];
  task.stalled = false;
  while (true) {
    const absl::StatusOr<const Request*> next = task.decoder.Next();
    if (!next.ok()) {
      task.stalled = true;
      FailOn(index, absl::StrCat("broke the PMI protocol with ", next.status().message()));
      return;
    }
    if (*next == nullptr) return;
    const Request& request = **next;
    if (task.gone && request.command != "abort" && request.command != "finalize") continue;
    if (MustWait(index, request)) {
      task.decoder.PutBack();
      task.stalled = true;
      return;
    }
    Dispatch(index, request);
  }
}

bool TaskServer::MustWait(int index, const Request& request) const {
  const Task& task = tasks_[index];
  if (task.gone || request.command == "abort") return false;
  return task.blocked || port_.UnreadBytes(index) > kMaxUnreadReplyBytes ||
         (task.round_reply && EntersRound(request));
}

void TaskServer::Dispatch(int index, const Request& request) {
  Trace(index, "->", request.raw);
  Task& task = tasks_[index];
  if (task.phase == Phase::kNew && request.command != "init" && request.command != "abort") {
    FailOn(index, absl::StrCat("broke the PMI protocol with \"", request.command.substr(0, 40),
                               "\" before init"));
    return;
  }
  const Command* command = FindCommand(request);
  if (command == nullptr) {
    Reply reply(request, absl::StrCat(request.command, "_result"));
    Send(index, reply.Fail(ReplyCode::kFailure, "unknown command"));
    return;
  }
  Call call = {index, task, request, Reply(request, command->pmi1_reply)};
  (this->*command->handler)(call);
  if (call.answer_now) Send(index, call.reply, call.share_store);
}

void TaskServer::Send(int index, Reply& reply, bool share_store) {
  if (tasks_[index].gone) return;
  const absl::string_view bytes = reply.Finish();
  Trace(index, "<-", bytes);
  port_.Reply(index, bytes, share_store);
}

bool TaskServer::CanDefer(Call& call) {
  if (call.task.deferred < kMaxDeferredRequests) return true;
  call.reply.Fail(ReplyCode::kNoMemory,
                  absl::StrCat("at most ", kMaxDeferredRequests, " requests may wait"));
  return false;
}

TaskServer::Deferred TaskServer::Defer(Call& call) {
  const bool blocks = !call.request.Find("thrid") && !call.request.Find("group");
  call.answer_now = false;
  call.task.blocked = blocks;
  ++call.task.deferred;
  return {call.index, blocks, std::move(call.reply)};
}

void TaskServer::Resolve(Deferred& deferred) {
  Task& task = tasks_[deferred.task];
  Send(deferred.task, deferred.reply);
  --task.deferred;
  if (deferred.blocks) task.blocked = false;
  if (task.stalled) runnable_.push_back(deferred.task);
}

void TaskServer::Ask(Call& call, proto::Question question, AnswerHandler on_answer) {
  if (!CanDefer(call)) return;
  question.set_id(++last_question_);
  question.set_job(job_.id());
  questions_.emplace(question.id(), Asked{Defer(call), std::move(on_answer)});
  proto::Message message;
  *message.mutable_question() = std::move(question);
  delegate_.TellLeader(message);
}

void TaskServer::EnterRound(Call& call, bool is_ring) {
  if (in_round_ == 0) stretches_.resize(is_ring ? tasks_.size() : 0);
  if (is_ring == stretches_.empty()) {
    call.answer_now = false;
    FailOn(call.index, is_ring ? "entered a ring while other ranks wait in a fence"
                               : "entered a fence while other ranks wait in a ring");
    return;
  }
  if (is_ring) {
    proto::Stretch& stretch = stretches_[call.index];
    stretch.set_count(1);
    stretch.set_left(std::string(call.request.Text("ring-left")));
    stretch.set_right(std::string(call.request.Text("ring-right")));
  } else {
    call.task.own_puts.clear();
  }
  call.task.round_reply = Defer(call);
  ++in_round_;
}

void TaskServer::SetPhase(Task& task, Phase phase) {
  if (task.phase == Phase::kActive) --active_;
  if (phase == Phase::kActive) ++active_;
  task.phase = phase;
}

// A wait is hopeless once no task of the node is in a position to put anything.
void TaskServer::CheckAttributeWaits() {
  std::vector<bool> stuck(tasks_.size());
  const Deferred* first = nullptr;
  absl::string_view first_key;
  for (const auto& [key, waits] : attribute_waits_) {
    for (const Deferred& wait : waits) {
      if (!wait.blocks || tasks_[wait.task].gone) continue;
      stuck[wait.task] = true;
      if (first != nullptr && first->task < wait.task) continue;
      first = &wait;
      first_key = key;
    }
  }
  if (first == nullptr) return;
  for (size_t index = 0; index < tasks_.size(); ++index) {
    const Task& task = tasks_[index];
    if (!stuck[index] && !task.gone && !(task.round_reply && task.round_reply->blocks)) return;
  }
  FailOn(first->task, absl::StrCat("waits for the node attribute \"", first_key,
                                   "\", but no other rank there can still put it"));
}

void TaskServer::Trace(int index, absl::string_view arrow, absl::string_view bytes) {
  if (!job_.trace() || trace_lines_ > kMaxTraceLines) return;
  proto::Message message;
  if (trace_lines_++ == kMaxTraceLines) {
    message.set_trace(absl::StrCat(node_.name, ": the trace stops at ", kMaxTraceLines, " lines"));
  } else {
    absl::ConsumeSuffix(&bytes, "\n");
    message.set_trace(absl::StrCat(Who(index), " ", arrow, " ", bytes.substr(0, kMaxTracedBytes),
                                   bytes.size() > kMaxTracedBytes ? "..." : ""));
  }
  delegate_.TellLeader(message);
}

void TaskServer::FailOn(int index, absl::string_view what, uint32_t exit_status) {
  delegate_.Fail(absl::StrCat(Who(index), " ", what), exit_status);
}

std::string TaskServer::Who(int index) const {
  return absl::StrCat("rank ", node_.tasks[index].rank, " on ", node_.name);
}

}  // namespace wireup::pmi
