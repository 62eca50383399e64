#include "pmi2/core/agent/rank_table.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "pmi2/core/departures.h"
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
  Task& state = tasks_[task];
  if (state.phase == Phase::kActive) return;
  if (state.phase == Phase::kNew && ++connected_ == tasks_.size()) {
    ReportTiming(proto::Timing::CONNECTED, task);
  }
  ConfirmInterruption(task);
  state.phase = Phase::kActive;
  latest_program_ = std::max(latest_program_, ++state.program);
  state.rounds = 0;
  state.knows_neighbours = false;
}

void RankTable::Interrupt(int task) {
  if (tasks_[task].phase != Phase::kActive) return;
  tasks_[task].phase = Phase::kInterrupted;
  SetWaiting(task, false);
}

void RankTable::ConfirmInterruption(int task) {
  if (tasks_[task].phase != Phase::kInterrupted) return;
  tasks_[task].phase = Phase::kFinalized;
  if (tasks_[task].aborted) return;  // The abort says why it has gone.
  if (agent_.job().lone()) abort_.reset();
  proto::Departure& departure = lost_programs_.emplace_back();
  departure.set_description(Who(task) + " closed its PMI connection before finalize");
  departure.set_exit_status(1);
  departure.set_without_finalize(true);
  departure.set_no_sign_of_crash(true);
  departure.set_program(tasks_[task].program);
}

void RankTable::Abort(int task, std::optional<int> code, absl::string_view text) {
  std::string message = code ? absl::StrCat("aborted with code ", *code) : "aborted";
  if (!text.empty()) absl::StrAppend(&message, ": ", text.substr(0, kMaxAbortMessageBytes));
  // A status has eight bits, and 256 must not pass for success.
  const uint32_t status = code == 0 ? 0 : std::max(code.value_or(1) & 0xff, 1);
  if (agent_.job().lone()) {
    abort_ = {task, std::move(message), status, kExitGraceTicks};
    return;
  }
  tasks_[task].aborted = true;
  if (code) {
    SettleAbort(task, message, status);
  } else if (!abort_) {
    abort_ = {task, std::move(message), status, kTicksPerSecond};
  }
}

void RankTable::SettleAbort(int task, const std::string& what, uint32_t exit_status) {
  if (settled_abort_) return;
  settled_abort_ = FailureMessage(absl::StrCat(Who(task), " ", what), exit_status);
  settled_abort_->mutable_failure()->set_effect(", and then another rank " + what);
  settled_abort_->mutable_failure()->set_program(std::max<uint64_t>(tasks_[task].program, 1));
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
}

proto::Departure RankTable::Depart(int task, const std::optional<TaskExit>& exit) {
  const int status = exit ? ShellStatus(exit->wait_status) : 1;
  if (abort_ && abort_->task == task) {
    // A lone task may be a script that has gone on, and then its status is its own.
    if (!agent_.job().lone() || std::cmp_equal(status, abort_->exit_status))
      SettleAbort(task, abort_->message, status);
    abort_.reset();
  }
  Task& state = tasks_[task];
  const Phase phase = std::exchange(state.phase, Phase::kFinalized);
  const bool before_finalize = phase == Phase::kActive || phase == Phase::kInterrupted;
  state.exit_status = exit ? status : 0;

  proto::Departure departure;
  const char* closed = phase == Phase::kFinalized ? "finalized" : "closed its PMI connection";
  departure.set_description(absl::StrCat(Who(task), " ",
                                         exit ? DescribeExit(exit->wait_status) : closed,
                                         before_finalize ? " before finalize" : ""));
  departure.set_exit_status(std::max(status, 1));
  departure.set_exited(exit.has_value());
  // A spawner may be waiting for a program that failed before init. Training programs have no init.
  const bool is_needed = agent_.job().torch() || (agent_.job().has_spawn() && phase == Phase::kNew);
  departure.set_without_finalize(before_finalize || (is_needed && exit && status != 0));
  // Users send these two to a whole job, to ask for a checkpoint, and Slurm keeps no record of it.
  const bool by_user_signal = status == 128 + SIGUSR1 || status == 128 + SIGUSR2;
  departure.set_expected(by_user_signal || (exit && exit->expected));
  departure.set_no_sign_of_crash(by_user_signal || status == 0 || status == 128 + SIGINT ||
                                 status == 128 + SIGHUP);
  if (!departure.expected() && (!least_run_ || state.program < least_run_->second))
    least_run_ = {departure, state.program};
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
  for (Task& task : tasks_) {
    task.waiting = task.entered = false;
    ++task.rounds;
  }
  waiting_ = entered_ = 0;
  round_has_puts_ = false;
  ++waits_ended_;
}

void RankTable::OnTick() {
  if (!abort_ || --abort_->ticks_left > 0) return;
  SettleAbort(abort_->task, abort_->message, abort_->exit_status);
  abort_.reset();
}

bool RankTable::AnyWaitsInRound(uint64_t last_program) const {
  return waiting_ > 0 && std::ranges::any_of(tasks_, [=](const Task& task) {
           return task.waiting && !task.gone && task.program <= last_program;
         });
}

bool RankTable::AnyActive(uint64_t last_program) const {
  return std::ranges::any_of(tasks_, [=](const Task& task) {
    return task.phase == Phase::kActive && task.program <= last_program;
  });
}

const proto::Departure* RankTable::AwaitedNeighbour() const {
  const auto waits = [this](const Task& task) {
    return task.phase == Phase::kActive && task.knows_neighbours &&
           task.program > least_run_->second;
  };
  return least_run_ && std::ranges::any_of(tasks_, waits) ? &least_run_->first : nullptr;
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
    status.add_exit_statuses(tasks_[task].exit_status);
  }
  if (waiting_ > 0) status.set_waited_microseconds(MicrosecondsSince(first_wait_));
  // PMIx does not say what a fence carries before all are in it. Open MPI starts with two.
  status.set_may_be_finalize(std::ranges::all_of(tasks_, [this](const Task& task) {
    return !task.waiting || (task.knows_neighbours ? !round_has_puts_ : task.rounds >= 2);
  }));
  return status;
}

proto::NodeStatus RankTable::FailedRanks() const {
  proto::NodeStatus failed;
  for (size_t task = 0; task < tasks_.size(); ++task) {
    if (tasks_[task].exit_status == 0) continue;
    failed.add_ranks(agent_.node().tasks[task].rank);
    failed.add_exit_statuses(tasks_[task].exit_status);
  }
  return failed;
}

proto::RankState RankTable::StateOf(const Task& task) {
  if (task.exit_status != 0 || task.phase == Phase::kInterrupted) return proto::RANK_FAILED;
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

const char* DescribeRound(proto::RoundKind kind) {
  if (kind == proto::ROUND_PMI_RING) return "a ring";
  return kind == proto::ROUND_PMIX_FENCE ? "a PMIx fence" : "a fence";
}

}  // namespace wireup::pmi
