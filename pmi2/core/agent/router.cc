#include "pmi2/core/agent/router.h"

#include "pmi2/core/limits.h"

namespace wireup::pmi {

void Router::Ask(proto::Question question, AnswerHandler on_answer) {
  question.set_id(++last_id_);
  if (question.has_spawn()) ++spawns_;
  Open& open = open_[last_id_];
  *open.message.mutable_question() = std::move(question);
  open.on_answer = std::move(on_answer);
  unsent_.push_back(last_id_);
}

void Router::OnRoutedQuestion(LinkId from, const proto::Question& question) {
  if (open_.size() >= kMaxRoutedQuestions || question.ByteSizeLong() > kMaxRoutedBytes) {
    return network_.Send(
        from, Encode(AnswerMessage(question.id(), "a request is too large, or too many wait")));
  }
  Ask(question, [this, from, id = question.id()](const proto::Answer& answer) {
    proto::Message message;
    *message.mutable_answer() = answer;
    message.mutable_answer()->set_id(id);
    network_.Send(from, Encode(message));
  });
}

void Router::OnLinkGone(LinkId link) {
  if (awaited_.erase(link) == 0) return;
  for (auto& [id, open] : open_) {
    if (open.to != link) continue;
    open.to = kNoLink;
    unsent_.push_back(id);
  }
}

bool Router::Run() {
  if (answers_.empty() && unsent_.empty()) return false;
  for (const proto::Answer& answer : std::exchange(answers_, {})) Deliver(answer);
  for (const uint64_t id : std::exchange(unsent_, {})) {
    if (const auto found = open_.find(id); found != open_.end()) Send(id, found->second);
  }
  return true;
}

void Router::Send(uint64_t id, Open& open) {
  const proto::Routed& routed = open.message.question().routed();
  const std::optional<uint32_t> position =
      open.message.question().has_routed() ? PositionOf(routed) : std::nullopt;
  if (position == tree_.position) {
    FrontEnd* front_end = delegate_.RoutedFrontEnd();
    if (front_end == nullptr) return Refuse(id, "the rank's node does not serve PMIx");
    return front_end->OnRouted(id, routed);
  }
  if (position) open.to = Towards(*position).link;
  if (routed.from_leader_case() == proto::Routed::kPosition &&
      (open.to == kNoLink || open.to == tree_.parent.link)) {
    open.to = kNoLink;
    Refuse(id, "the rank's node cannot be reached");
    return answers_.back().set_unreachable(true);
  }
  if (open.to == kNoLink) open.to = delegate_.LeaderLink();
  if (open.to == kNoLink) return Refuse(id, "the launcher is gone");
  ++awaited_[open.to];
  network_.Send(open.to, Encode(open.message));
}

void Router::Deliver(const proto::Answer& answer) {
  const auto entry = open_.extract(answer.id());
  if (entry.empty()) return;
  const Open& open = entry.mapped();
  if (open.to != kNoLink && --awaited_[open.to] == 0) awaited_.erase(open.to);
  if (open.message.question().has_spawn()) --spawns_;
  open.on_answer(answer);
}

void Router::Refuse(uint64_t id, absl::string_view error) {
  answers_.push_back(AnswerMessage(id, error).answer());
}

std::optional<uint32_t> Router::PositionOf(const proto::Routed& routed) {
  if (routed.from_leader_case() == proto::Routed::kPosition) return routed.position();
  if (!positions_ || routed.job() != agent_.job().id()) return std::nullopt;
  const absl::StatusOr<const Layout*> layout = agent_.layout();
  if (!layout.ok() || routed.rank() >= (*layout)->node_of_rank.size()) return std::nullopt;
  const int node = (*layout)->node_of_rank[routed.rank()];
  if (node >= positions_->of_node_size()) return std::nullopt;
  return positions_->of_node(node);
}

const Tree::Neighbour& Router::Towards(uint64_t position) const {
  for (; position >= tree_.first_child(); position = (position - 1) / tree_.width) {
    const uint64_t child = position - tree_.first_child();
    if (child < tree_.children.size()) return tree_.children[child];
  }
  return tree_.parent;
}

}  // namespace wireup::pmi
