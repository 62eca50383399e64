#include "pmi2/core/exchange.h"

#include "common/status.h"
#include "pmi2/core/ring.h"

namespace wireup::pmi {

absl::Status Exchange::EnterFence(PairLog& puts) {
  gathered_.Splice(puts);
  RETURN_IF_ERROR(CheckGatheredSize());
  return Arrive(0, nullptr);
}

absl::Status Exchange::EnterRing(const proto::Stretch& stretch) { return Arrive(0, &stretch); }

absl::Status Exchange::OnArrive(size_t child, const proto::Round& piece) {
  if (piece.number() != round_ || !AwaitsChild(child) ||
      piece.ring().left().size() > kMaxValueBytes || piece.ring().right().size() > kMaxValueBytes) {
    return absl::DataLossError(absl::StrCat(tree_.children[child].node, " is out of step"));
  }
  gathered_.Append(piece.pairs());
  RETURN_IF_ERROR(CheckGatheredSize());
  if (piece.more()) return absl::OkStatus();
  return Arrive(1 + child, piece.has_ring() ? &piece.ring() : nullptr);
}

absl::Status Exchange::OnRelease(const proto::Message& message) {
  const proto::Round& piece = message.release();
  if (piece.number() != round_ || arrivals_ <= tree_.children.size() ||
      piece.has_ring() == stretches_.empty()) {
    return absl::DataLossError(absl::StrCat(tree_.parent.node, " is out of step"));
  }
  return Release(message);
}

absl::Status Exchange::Arrive(size_t part, const proto::Stretch* stretch) {
  const size_t parts = 1 + tree_.children.size();
  if (arrivals_ == 0) {
    arrived_.assign(parts, false);
    stretches_.resize(stretch == nullptr ? 0 : parts);
  }
  if ((stretch == nullptr) != stretches_.empty()) {
    return absl::FailedPreconditionError("some ranks are in a fence and others in a ring");
  }
  if (stretch != nullptr) stretches_[part] = *stretch;
  arrived_[part] = true;
  return ++arrivals_ == parts ? PassOn() : absl::OkStatus();
}

absl::Status Exchange::PassOn() {
  const bool is_top = tree_.position == 0;
  proto::Message message;
  proto::Round& piece = is_top ? *message.mutable_release() : *message.mutable_arrive();
  piece.set_number(round_);
  if (!stretches_.empty()) {
    proto::Stretch& whole = *piece.mutable_ring() = JoinStretches(stretches_);
    if (is_top) {  // The ring closes: each end lies beyond the other.
      whole.set_count(0);
      whole.mutable_left()->swap(*whole.mutable_right());
    }
  }
  std::vector<std::string> chunks = gathered_.TakeChunks();
  if (piece.has_ring()) chunks = {""};
  for (std::string& chunk : chunks) {
    piece.set_more(&chunk != &chunks.back());
    piece.set_pairs(std::move(chunk));
    if (is_top) {
      RETURN_IF_ERROR(Release(message));
    } else {
      network_.Send(tree_.parent.link, Encode(message));
    }
  }
  return absl::OkStatus();
}

absl::Status Exchange::Release(const proto::Message& message) {
  const proto::Round& piece = message.release();
  Outcome outcome;
  if (piece.has_ring()) {
    const std::vector<proto::Stretch> places = PlaceStretches(stretches_, piece.ring());
    proto::Message own = message;
    for (size_t child = 0; child < tree_.children.size(); ++child) {
      *own.mutable_release()->mutable_ring() = places[1 + child];
      network_.Send(tree_.children[child].link, Encode(own));
    }
    outcome.ring = places[0];
  } else if (!tree_.children.empty()) {
    const Frame frame = Encode(message);
    for (const Tree::Neighbour& child : tree_.children) network_.Send(child.link, frame);
  }
  RETURN_IF_ERROR(StorePairs(piece.pairs(), store_));
  if (piece.more()) return absl::OkStatus();
  ++round_;
  arrivals_ = 0;
  arrived_.clear();
  outcome_ = std::move(outcome);
  return absl::OkStatus();
}

absl::Status Exchange::CheckGatheredSize() const {
  if (gathered_.bytes() <= store_.capacity()) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the store holds at most ", store_.capacity(), " bytes"));
}

}  // namespace wireup::pmi
