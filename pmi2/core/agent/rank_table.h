#ifndef WIREUP_PMI2_CORE_AGENT_RANK_TABLE_H_
#define WIREUP_PMI2_CORE_AGENT_RANK_TABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "pmi2/core/agent/front_end.h"
#include "pmi2/core/network.h"

namespace wireup::pmi {

// The programs that a task runs, one after another, are counted from 1.
inline constexpr uint64_t kAnyProgram = UINT64_MAX;

struct TaskExit {
  int wait_status = 0;  // As from waitpid.
  // The launcher signalled the whole job, so the other ranks are left to end in their own time.
  bool expected = false;
};

// Where each of a node's tasks stands, whatever protocol it speaks. The front ends write it, and
// the agent judges from it whether the job can go on. Thread-compatible.
class RankTable {
 public:
  // `agent` must outlive it. It is not called yet.
  RankTable(size_t tasks, AgentServices& agent) : agent_(agent), tasks_(tasks) {}

  // For the front ends.

  // Starts the task's next program, unless it is between init and finalize.
  void Init(int task);
  void Finalize(int task) { tasks_[task].phase = Phase::kFinalized; }

  // The task's program has gone without finalize. Whether the task has too is not known yet.
  void Interrupt(int task);
  // The program has asked which ranks share its node, as an MPI library does before it meets them.
  void NoteLayoutQuery(int task) { tasks_[task].knows_neighbours = true; }
  // The task has something for the next round to carry.
  void NotePut() { round_has_puts_ = true; }

  // Ends the job. Without a `code`, it waits a second for the task's exit status and uses that. A
  // lone job goes on if the program ends by itself and the task does not.
  void Abort(int task, std::optional<int> code, absl::string_view text);

  // Ends the job with the message "rank 3 on n1 WHAT".
  void Fail(int task, absl::string_view what, uint32_t exit_status = 1);

  // False, and the job ends, if other tasks have entered a round of another kind.
  bool EnterRound(int task, proto::RoundKind kind);

  // For a task that waits for the next round, but can still withdraw. The round's end clears it.
  void SetWaiting(int task, bool waiting);

  // For a front end that learns of a round only when all the tasks are in it.
  void CorrectEntryTimes(int last_task, std::chrono::microseconds waited);

  // Around a wait for some of the ranks, which the leader counts.
  void BeginGroupWait(int task);
  void EndGroupWait(int task);

  bool gone(int task) const { return tasks_[task].gone; }
  bool in_round(int task) const { return tasks_[task].entered; }
  bool has_finalized(int task) const { return tasks_[task].phase == Phase::kFinalized; }

  // "rank 3 on n1".
  std::string Who(int task) const;

  // For the agent.

  // Once for each task, in this order. In between, its last requests can still abort or finalize.
  // `exit` is empty if it has only closed its connection.
  void MarkGone(int task);
  proto::Departure Depart(int task, const std::optional<TaskExit>& exit);

  // An interrupted task lives on, so only its program has departed.
  void ConfirmInterruption(int task);
  std::vector<proto::Departure> TakeLostPrograms() { return std::exchange(lost_programs_, {}); }
  // The Failure of an abort, once.
  std::optional<proto::Message> TakeAbort() { return std::exchange(settled_abort_, std::nullopt); }

  // `error` says why the task cannot run its program, or is empty.
  void OnStarted(int task, absl::string_view error);

  void FinishRound(uint64_t round, uint64_t bytes);
  void OnTick();

  proto::RoundKind round_kind() const { return round_kind_; }
  bool all_in_round() const { return entered_ == tasks_.size(); }
  // Tasks that are gone, or in a program after `last_program`, do not count.
  bool AnyWaitsInRound(uint64_t last_program) const;
  bool any_waits_for_round() const { return waiting_ > 0; }
  bool any_waits_for_group() const { return group_waits_ > 0; }
  std::vector<uint32_t> RanksNotWaiting() const;
  // All but the inquiry and the round.
  proto::NodeStatus Status() const;
  // Only those ranks, and their exit statuses.
  proto::NodeStatus FailedRanks() const;
  uint64_t latest_program() const { return latest_program_; }
  uint64_t waits_ended() const { return waits_ended_; }

  // Between init and finalize.
  bool AnyActive(uint64_t last_program) const;
  // A task that has gone without ever starting a program that another task is setting up, or null.
  const proto::Departure* AwaitedNeighbour() const;
  bool has_aborted(int task) const { return tasks_[task].aborted; }
  bool all_gone() const { return gone_ == tasks_.size(); }
  bool abort_is_pending() const { return abort_.has_value(); }

 private:
  enum class Phase : uint8_t { kNew, kActive, kInterrupted, kFinalized };

  struct Task {
    Phase phase = Phase::kNew;
    uint64_t program = 0;
    uint64_t rounds = 0;  // That this program has completed.
    bool knows_neighbours = false;
    bool aborted = false;
    bool gone = false;
    int exit_status = 0;
    bool waiting = false;
    bool entered = false;
    int group_waits = 0;
  };

  struct PendingAbort {
    int task;
    std::string message;
    uint32_t exit_status;
    int ticks_left;
  };

  void SettleAbort(int task, const std::string& what, uint32_t exit_status);
  static proto::RankState StateOf(const Task& task);
  void ReportTiming(proto::Timing::Point point, int last_task, proto::Timing timing = {});

  AgentServices& agent_;
  std::vector<Task> tasks_;
  size_t started_ = 0;
  size_t connected_ = 0;
  size_t gone_ = 0;
  size_t waiting_ = 0;
  size_t entered_ = 0;
  size_t group_waits_ = 0;
  uint64_t waits_ended_ = 0;
  uint64_t latest_program_ = 0;
  proto::RoundKind round_kind_ = proto::ROUND_PMI_FENCE;
  ReportClock::time_point first_wait_;
  ReportClock::time_point last_entry_;
  int last_to_enter_ = 0;
  bool round_has_puts_ = false;
  std::optional<PendingAbort> abort_;
  std::optional<proto::Message> settled_abort_;
  std::vector<proto::Departure> lost_programs_;
  // Of the task that has gone after the fewest programs, and that number.
  std::optional<std::pair<proto::Departure, uint64_t>> least_run_;
};

// "a fence", "a ring" or "a PMIx fence".
const char* DescribeRound(proto::RoundKind kind);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_AGENT_RANK_TABLE_H_
