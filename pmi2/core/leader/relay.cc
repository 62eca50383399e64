#include "pmi2/core/leader/relay.h"

#include <optional>
#include <utility>

namespace wireup::pmi {
namespace {

// When the top of the tree has left, its children take a second to turn to the leader.
constexpr int kNewRootTicks = 3 * kTicksPerSecond;

constexpr char kNoSuchJob[] = "no such job is running";

}  // namespace

const std::string* JobAsked(const proto::Question& question) {
  if (question.has_get()) return &question.get().job();
  if (question.has_routed()) return &question.routed().job();
  return question.subject_case() == proto::Question::kLayout ? &question.layout() : nullptr;
}

void Relay::OnAnswer(const proto::Answer& answer) {
  const auto entry = asked_.extract(answer.id());
  if (entry.empty()) return;
  if (answer.unreachable()) return unasked_.push_back(entry.mapped());
  proto::Message message;
  *message.mutable_answer() = answer;
  message.mutable_answer()->set_id(entry.mapped().question.id());
  network_.Send(entry.mapped().from, Encode(message));
}

void Relay::OnLinkGone(LinkId link, bool led_to_agent) {
  std::erase_if(asked_, [&](const auto& entry) {
    const Relayed& relayed = entry.second;
    if (relayed.to != link) return false;
    if (led_to_agent) {
      unasked_.push_back(relayed);
    } else {
      Refuse(relayed, kNoSuchJob);
    }
    return true;
  });
}

void Relay::OnTick() {
  for (Relayed& relayed : std::exchange(unasked_, {})) {
    ++relayed.ticks;
    FindAgent(std::move(relayed));
  }
}

void Relay::FindAgent(Relayed relayed) {
  LinkId link = roots_.empty() ? kNoLink : roots_.begin()->first;
  if (relayed.question.has_routed()) {
    proto::Routed& routed = *relayed.question.mutable_routed();
    if (routed.rank() >= roster_.size()) return Refuse(relayed, "no such rank");
    const std::optional<uint32_t> position =
        roster_.position(roster_.node_of_rank()[routed.rank()]);
    if (!position && !job_ended_) relayed.ticks = 0;  // It may take any time to start.
    routed.set_position(position.value_or(0));
    link = position ? RootAbove(*position) : kNoLink;
  }
  if (relayed.ticks >= kNewRootTicks) {
    return Refuse(relayed, relayed.question.has_routed() ? "the rank has ended" : kNoSuchJob);
  }
  if (link == kNoLink) return unasked_.push_back(std::move(relayed));
  Send(std::move(relayed), link);
}

LinkId Relay::RootAbove(uint32_t position) const {
  for (;; position = (position - 1) / tree_width_) {
    for (const auto& [link, root] : roots_) {
      if (root == position) return link;
    }
    if (position == 0) return kNoLink;
  }
}

void Relay::Send(Relayed relayed, LinkId to) {
  if (to == kNoLink) return Refuse(relayed, kNoSuchJob);
  proto::Message message;
  *message.mutable_question() = relayed.question;
  message.mutable_question()->set_id(++last_id_);
  network_.Send(to, Encode(message));
  relayed.to = to;
  asked_[last_id_] = std::move(relayed);
}

void Relay::Refuse(const Relayed& relayed, absl::string_view error) {
  network_.Send(relayed.from, Encode(AnswerMessage(relayed.question.id(), error)));
}

}  // namespace wireup::pmi
