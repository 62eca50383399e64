#include "pmi2/core/agent/rank_table.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "pmi2/core/limits.h"

namespace wireup::pmi {
namespace {

constexpr size_t kMaxAbortMessageBytes = 1024;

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

void RankTable::Init(int task) {
  if (tasks_[task].phase == Phase::kNew && ++connected_ == tasks_.size()) {
    ReportTiming(proto::Timing::CONNECTED, task);
  }
  SetPhase(task, Phase::kActive);
}

void RankTable::Abort(int task, std::optional<int> code, absl::string_view text) {
  std::string message = code ? absl::StrCat("aborted with code ", *code) : "aborted";
  if (!text.empty()) absl::StrAppend(&message, ": ", text.substr(0, kMaxAbortMessageBytes));
  if (code) {
    // A status has eight bits, and 256 must not pass for success.
    Fail(task, message, *code == 0 ? 0 : std::max(*code & 0xff, 1));
  } else if (!abort_) {
    abort_ = {task, std::move(message), kTicksPerSecond};
  }
}

void RankTable::Fail(int task, absl::string_view what, uint32_t exit_status) {
  agent_.Fail(absl::StrCat(Who(task), " ", what), exit_status);
}

bool RankTable::EnterRound(int task, proto::RoundKind kind) {
  if (entered_ == 0) round_kind_ = kind;
  if (kind != round_kind_) {
    Fail(task, absl::StrCat("entered ", DescribeRound(kind), " while other ranks wait in ",
                            DescribeRound(round_kind_)));
    return false;
  }
  SetWaiting(task, true);
  if (std::exchange(tasks_[task].entered, true)) return true;
  ++entered_;
  last_to_enter_ = task;
  if (all_in_round()) last_entry_ = ReportClock::now();
  if (gone(task)) ++gone_in_round_;
  return true;
}

void RankTable::SetWaiting(int task, bool waiting) {
  Task& state = tasks_[task];
  if (state.entered || std::exchange(state.waiting, waiting) == waiting || state.gone) return;
  if (waiting_ == 0) first_wait_ = ReportClock::now();
  waiting_ = waiting ? waiting_ + 1 : waiting_ - 1;
}

void RankTable::CorrectEntryTimes(int last_task, std::chrono::microseconds waited) {
  last_to_enter_ = last_task;
  first_wait_ = ReportClock::now() - waited;
}

void RankTable::BeginGroupWait(int task) {
  ++tasks_[task].group_waits;
  ++group_waits_;
}

void RankTable::EndGroupWait(int task) {
  --tasks_[task].group_waits;
  --group_waits_;
  ++waits_ended_;
}

std::string RankTable::Who(int task) const {
  return absl::StrCat("rank ", agent_.node().tasks[task].rank, " on ", agent_.node().name);
}

void RankTable::MarkGone(int task) {
  tasks_[task].gone = true;
  ++gone_;
  if (tasks_[task].waiting) --waiting_;
  if (tasks_[task].entered) ++gone_in_round_;
}

proto::Departure RankTable::Depart(int task, const std::optional<TaskExit>& exit) {
  const int status = exit ? ShellStatus(exit->wait_status) : 1;
  if (abort_ && abort_->task == task) {
    Fail(task, abort_->message, status);
    abort_.reset();
  }
  const Phase phase = tasks_[task].phase;
  SetPhase(task, Phase::kFinalized);

  proto::Departure departure;
  const char* closed = phase == Phase::kFinalized ? "finalized" : "closed its PMI connection";
  departure.set_description(absl::StrCat(Who(task), " ",
                                         exit ? DescribeExit(exit->wait_status) : closed,
                                         phase == Phase::kActive ? " before finalize" : ""));
  departure.set_exit_status(std::max(status, 1));
  // A spawner may be waiting for a program that failed before it reached init.
  departure.set_without_finalize(
      phase == Phase::kActive ||
      (agent_.job().has_spawn() && phase == Phase::kNew && exit && status != 0));
  // Users send these two to a whole job, to ask for a checkpoint, and Slurm keeps no record of it.
  const bool by_user_signal = status == 128 + SIGUSR1 || status == 128 + SIGUSR2;
  departure.set_expected(by_user_signal || (exit && exit->expected));
  departure.set_no_sign_of_crash(by_user_signal || status == 0 || status == 128 + SIGINT ||
                                 status == 128 + SIGHUP);
  return departure;
}

void RankTable::OnStarted(int task, absl::string_view error) {
  if (!error.empty()) return Fail(task, error, 127);
  if (++started_ < tasks_.size()) return;
  if (agent_.job().has_spawn()) agent_.TellLeader(StartedMessage());
  ReportTiming(proto::Timing::STARTED, task);
}

void RankTable::FinishRound(uint64_t round, uint64_t bytes) {
  if (agent_.job().timing() && round <= kMaxTimedRounds) {
    proto::Timing timing;
    timing.set_round(round);
    timing.set_size(bytes);
    timing.set_microseconds_since_first(MicrosecondsSince(first_wait_));
    timing.set_microseconds_since_last(MicrosecondsSince(last_entry_));
    ReportTiming(proto::Timing::ROUND_DONE, last_to_enter_, std::move(timing));
  }
  for (Task& task : tasks_) task.waiting = task.entered = false;
  waiting_ = entered_ = gone_in_round_ = 0;
  ++waits_ended_;
}

void RankTable::OnTick() {
  if (abort_ && --abort_->ticks_left == 0) {
    Fail(abort_->task, abort_->message);
    abort_.reset();
  }
}

std::vector<uint32_t> RankTable::RanksNotWaiting() const {
  std::vector<uint32_t> ranks;
  for (size_t task = 0; task < tasks_.size(); ++task) {
    if (!tasks_[task].waiting) ranks.push_back(agent_.node().tasks[task].rank);
  }
  return ranks;
}

proto::NodeStatus RankTable::Status() const {
  proto::NodeStatus status;
  for (size_t task = 0; task < tasks_.size(); ++task) {
    status.add_ranks(agent_.node().tasks[task].rank);
    status.add_states(StateOf(tasks_[task]));
  }
  if (waiting_ > 0) status.set_waited_microseconds(MicrosecondsSince(first_wait_));
  return status;
}

proto::RankState RankTable::StateOf(const Task& task) {
  if (task.gone || task.phase == Phase::kFinalized) return proto::RANK_FINISHED;
  if (task.waiting) return proto::RANK_IN_FENCE;
  if (task.group_waits > 0) return proto::RANK_IN_GROUP_BARRIER;
  return task.phase == Phase::kNew ? proto::RANK_NOT_CONNECTED : proto::RANK_STARTED;
}

void RankTable::ReportTiming(proto::Timing::Point point, int last_task, proto::Timing timing) {
  if (!agent_.job().timing()) return;
  timing.set_point(point);
  timing.set_last_rank(agent_.node().tasks[last_task].rank);
  proto::Message message;
  *message.mutable_timing() = std::move(timing);
  agent_.TellLeader(message);
}

void RankTable::SetPhase(int task, Phase phase) {
  if (std::exchange(tasks_[task].phase, phase) == Phase::kActive) --active_;
  if (phase == Phase::kActive) ++active_;
}

const char* DescribeRound(proto::RoundKind kind) {
  if (kind == proto::ROUND_PMI_RING) return "a ring";
  return kind == proto::ROUND_PMIX_FENCE ? "a PMIx fence" : "a fence";
}

}  // namespace wireup::pmi
