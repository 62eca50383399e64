#include "pmi2/core/agent/pmix_front_end.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "pmi2/core/network.h"

namespace wireup::pmi {
namespace {

using proto::pmix::Event;

constexpr size_t kMaxCauseBytes = 1024;
constexpr uint64_t kMaxWaitedMicroseconds = uint64_t{1} << 45;  // About a year.

}  // namespace

void PmixFrontEnd::StartHost() {
  if (std::exchange(started_, true)) return;
  const absl::StatusOr<const Layout*> layout = agent_.layout();
  if (!layout.ok()) return agent_.Fail(layout.status().message(), 1);
  proto::pmix::Command command;
  proto::pmix::Setup& setup = *command.mutable_setup();
  agent_.job().SerializeToString(setup.mutable_job());
  EncodeLayout(**layout).SerializeToString(setup.mutable_layout());
  for (const TaskPlace& place : agent_.node().tasks) {
    proto::pmix::Setup::Task& task = *setup.add_tasks();
    task.set_rank(place.rank);
    task.set_appnum(place.appnum);
  }
  Command(command);
}

void PmixFrontEnd::OnHostMessage(const proto::Message& message) {
  const std::string& node = agent_.node().name;
  bool understood = false;
  if (Event event; message.has_pmix()) {
    understood = event.ParseFromString(message.pmix()) && OnEvent(event);
  } else if (message.has_question()) {
    understood = OnQuestion(message.question());
  } else if (message.has_answer()) {
    understood = true;
    const uint64_t ticket = message.answer().id();
    if (tickets_.erase(ticket) > 0) agent_.Respond(ticket, message.answer());
  } else if (message.has_failure()) {
    return agent_.Fail(absl::StrCat("PMIx failed on ", node, ": ",
                                    message.failure().message().substr(0, kMaxCauseBytes)),
                       1);
  }
  if (!understood) agent_.Fail(absl::StrCat("the PMIx host on ", node, " broke its protocol"), 1);
}

void PmixFrontEnd::ReportDepartures() {
  if (!started_) return;
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    if (!ranks_.gone(task) || std::exchange(tasks_[task].reported_gone, true)) continue;
    proto::pmix::Command command;
    command.set_task_gone(task);
    Command(command);
  }
}

ChunkList PmixFrontEnd::TakeContribution() { return std::exchange(contribution_, {}); }

absl::Status PmixFrontEnd::OnRoundData(absl::string_view chunks) {
  if (chunks.empty()) return absl::OkStatus();
  proto::pmix::Command command;
  command.set_fence_data(chunks.data(), chunks.size());
  Command(command);
  return absl::OkStatus();
}

void PmixFrontEnd::OnRoundDone() {
  if (fence_) port_.SendToHost(AnswerMessage(*std::exchange(fence_, std::nullopt)));
}

void PmixFrontEnd::OnRouted(uint64_t ticket, const proto::Routed& question) {
  if (!tickets_.insert(ticket).second) return;
  StartHost();
  proto::Message message;
  message.mutable_question()->set_id(ticket);
  message.mutable_question()->mutable_routed()->set_rank(question.rank());
  port_.SendToHost(message);
}

bool PmixFrontEnd::OnEvent(const Event& event) {
  switch (event.body_case()) {
    case Event::kReady:
      port_.OnHostReady();
      return true;
    case Event::kInit:
      return OnTaskEvent(event.init(), event);
    case Event::kFinalize:
      return OnTaskEvent(event.finalize(), event);
    case Event::kLost:
      return OnTaskEvent(event.lost(), event);
    case Event::kAbort:
      return OnTaskEvent(event.abort().task(), event);
    case Event::kFence:
      return OnFence(event);
    case Event::kWaiting:
      return OnWaiting(event.waiting());
    default:
      return false;
  }
}

bool PmixFrontEnd::OnTaskEvent(uint32_t task, const Event& event) {
  if (task >= tasks_.size()) return false;
  const auto index = static_cast<int>(task);
  tasks_[task].active = event.has_init();
  if (event.has_abort()) {
    ranks_.Abort(index, event.abort().code(), event.abort().text());
  } else if (!ranks_.gone(index)) {
    if (event.has_init()) ranks_.Init(index);
    if (event.has_finalize()) ranks_.Finalize(index);
    if (event.has_lost()) ranks_.Interrupt(index);
    if (event.has_lost()) port_.OnTaskLost(index);
  }
  if (event.id() != 0) port_.SendToHost(AnswerMessage(event.id()));
  return true;
}

// libpmix stops counting a rank that has left, and so reports the fence without it. The others
// enter alone, and the agent then finds that they wait in vain.
bool PmixFrontEnd::OnFence(const Event& event) {
  if (fence_ || event.last_task() >= tasks_.size()) return false;
  fence_ = event.id();
  contribution_.AppendDivisible(event.fence());
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    if (tasks_[task].active) ranks_.EnterRound(task, proto::ROUND_PMIX_FENCE);
  }
  ranks_.CorrectEntryTimes(
      static_cast<int>(event.last_task()),
      std::chrono::microseconds(std::min(event.waited_microseconds(), kMaxWaitedMicroseconds)));
  return true;
}

bool PmixFrontEnd::OnWaiting(const Event::Waiting& waiting) {
  std::vector<bool> waits(tasks_.size());
  for (const uint32_t task : waiting.tasks()) {
    if (task >= tasks_.size()) return false;
    waits[task] = true;
  }
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    ranks_.SetWaiting(task, waits[task]);
    if (waits[task] && waiting.in_vain()) ranks_.EnterRound(task, proto::ROUND_PMIX_FENCE);
  }
  return true;
}

bool PmixFrontEnd::OnQuestion(const proto::Question& question) {
  const bool is_fetch = question.has_routed() && !question.routed().has_position();
  if (!is_fetch && !question.has_pmix() && !question.has_layout() && !question.has_spawn()) {
    return false;
  }
  if (open_questions_ == kMaxHostQuestions) {
    port_.SendToHost(AnswerMessage(question.id(), "too many requests wait"));
    return true;
  }
  ++open_questions_;
  agent_.Ask(question, [this, id = question.id()](const proto::Answer& answer) {
    --open_questions_;
    proto::Message message;
    *message.mutable_answer() = answer;
    message.mutable_answer()->set_id(id);
    port_.SendToHost(message);
  });
  return true;
}

void PmixFrontEnd::Command(const proto::pmix::Command& command) {
  proto::Message message;
  command.SerializeToString(message.mutable_pmix());
  port_.SendToHost(message);
}

}  // namespace wireup::pmi
