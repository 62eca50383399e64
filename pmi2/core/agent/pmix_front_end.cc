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
  port_.CompleteSetup(setup);
  Command(command);
}

void PmixFrontEnd::OnHostMessage(const proto::Message& message) {
  const std::string& node = agent_.node().name;
  bool understood = false;
  if (Event event; message.body_case() == proto::Message::kPmix) {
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
  if (proto::pmix::Errand errand;
      errand.ParseFromString(question.payload()) && !errand.probed_ranks().empty()) {
    proto::Answer answer;
    Probe(errand).SerializeToString(answer.mutable_value());
    return agent_.Respond(ticket, std::move(answer));
  }
  if (!tickets_.insert(ticket).second) return;
  StartHost();
  proto::Message message;
  message.mutable_question()->set_id(ticket);
  *message.mutable_question()->mutable_routed() = question;
  port_.SendToHost(message);
}

bool PmixFrontEnd::OnEvent(const Event& event) {
  switch (event.body_case()) {
    case Event::kStarted:
      port_.OnHostStarted();
      return true;
    case Event::kFileToRemove:
      port_.OnFileToRemove(event.file_to_remove());
      return true;
    case Event::kFenceData:
      OnFenceData(event.fence_data());
      return true;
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
    case Event::kWaits:
      return OnWaits(event.waits());
    default:
      return false;
  }
}

bool PmixFrontEnd::OnTaskEvent(uint32_t task, const Event& event) {
  if (task >= tasks_.size()) return false;
  const auto index = static_cast<int>(task);
  if (event.has_abort()) {
    ranks_.Abort(index, event.abort().code(), event.abort().text());
  } else if (!ranks_.gone(index)) {
    if (event.body_case() == proto::pmix::Event::kInit) ranks_.Init(index);
    if (event.body_case() == proto::pmix::Event::kFinalize) ranks_.Finalize(index);
    if (event.body_case() == proto::pmix::Event::kLost) ranks_.Interrupt(index);
    if (event.body_case() == proto::pmix::Event::kLost) port_.OnTaskLost(index);
  }
  if (event.id() != 0) port_.SendToHost(AnswerMessage(event.id()));
  return true;
}

void PmixFrontEnd::OnFenceData(absl::string_view piece) {
  if (contribution_.bytes() + piece.size() <= max_fence_bytes_) {
    return contribution_.AppendDivisible(piece);
  }
  agent_.Fail(absl::StrCat("the ranks on ", agent_.node().name, " bring more than PmiStoreMiB, ",
                           max_fence_bytes_ >> 20, " MiB, to a PMIx fence"),
              1);
}

bool PmixFrontEnd::OnFence(const Event& event) {
  const Event::Fence& fence = event.fence();
  if (fence_ || fence.last_task() >= tasks_.size()) return false;
  fence_ = event.id();
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    ranks_.EnterRound(task, proto::ROUND_PMIX_FENCE);
  }
  ranks_.CorrectEntryTimes(
      static_cast<int>(fence.last_task()),
      std::chrono::microseconds(std::min(fence.waited_microseconds(), kMaxWaitedMicroseconds)));
  return true;
}

bool PmixFrontEnd::OnWaits(const Event::Waits& waits) {
  const std::set<uint32_t> for_round(waits.for_round().begin(), waits.for_round().end());
  const std::set<uint32_t> for_group(waits.for_group().begin(), waits.for_group().end());
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    ranks_.SetWaiting(task, for_round.contains(task));
    const bool now = for_group.contains(task);
    if (std::exchange(tasks_[task].waits_for_group, now) == now) continue;
    now ? ranks_.BeginGroupWait(task) : ranks_.EndGroupWait(task);
  }
  return true;
}

proto::pmix::Probed PmixFrontEnd::Probe(const proto::pmix::Errand& errand) const {
  const std::set<uint32_t> ranks(errand.probed_ranks().begin(), errand.probed_ranks().end());
  proto::pmix::Probed probed;
  probed.set_waits_for_round(ranks_.any_waits_for_round());
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    if (ranks_.gone(task) && ranks.contains(agent_.node().tasks[task].rank)) {
      probed.set_any_gone(true);
    }
  }
  return probed;
}

bool PmixFrontEnd::OnQuestion(const proto::Question& question) {
  const bool is_fetch =
      question.has_routed() && question.routed().from_leader_case() != proto::Routed::kPosition;
  if (!is_fetch && question.subject_case() != proto::Question::kPmix &&
      question.subject_case() != proto::Question::kLayout && !question.has_spawn()) {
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
