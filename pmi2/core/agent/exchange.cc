#include "pmi2/core/agent/exchange.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "pmi2/core/agent/rank_table.h"

namespace wireup::pmi {
namespace {

// A node with more than this holds it back until the top has chosen. Sent up the tree for nothing,
// it would delay a large round.
constexpr size_t kMaxEagerBytes = size_t{8} << 10;

// A node compresses if the round would be this large with every contribution like its own. Below
// that, decompressing takes longer than the bytes would.
constexpr size_t kMinCompressedRoundBytes = size_t{64} << 10;

absl::Status OutOfStep(const Tree::Neighbour& neighbour) {
  return absl::DataLossError(absl::StrCat(neighbour.node, " is out of step"));
}

}  // namespace

// The tree sends the data some 30 to 60 times over, and the pipeline takes two hops for each node.
// With hops of 30 microseconds at 10 Gbit/s, the two are about equal here.
size_t MaxTreeBytes(uint32_t nodes) {
  return std::min((size_t{64} + nodes) << 10, kMaxMessageBytes / 2);
}

absl::Status Exchange::Enter(proto::RoundKind kind, ChunkList contribution) {
  entered_ = true;
  if (tree_.size > 1) {
    const bool compress = contribution.bytes() * tree_.size >= kMinCompressedRoundBytes;
    own_ = FrameChunks(std::move(contribution), compress);
    return AddOwnPart(kind);
  }
  while (!contribution.chunks().empty()) {
    RETURN_IF_ERROR(delegate_.OnRoundData(contribution.TakeFirst()));
  }
  Finish();
  return absl::OkStatus();
}

absl::Status Exchange::OnArrive(size_t child, const proto::Arrive& arrive) {
  if (arrive.round() != rounds_completed_ + (stream_ ? 2 : 1) ||
      (gather_.arrivals > 0 && gather_.arrived[1 + child]) ||
      arrive.data().size() > arrive.size()) {
    return OutOfStep(tree_.children[child]);
  }
  return AddPart(1 + child, arrive.kind(), arrive.size(), arrive.data());
}

absl::Status Exchange::OnRelease(const proto::Message& message) {
  if (message.release().round() != rounds_completed_ + 1 || !awaits_release()) {
    return OutOfStep(tree_.parent);
  }
  return Release(message);
}

absl::Status Exchange::OnPiece(const proto::Piece& piece) {
  absl::string_view data = piece.data();
  if (!stream_) {
    early_bytes_ += sizeof piece + data.size();
    if (!awaits_release() || early_bytes_ > 2 * max_bytes_) return OutOfStep(tree_.previous);
    early_.push_back(piece);
    return absl::OkStatus();
  }
  if (data.size() > stream_->unreceived) return OutOfStep(tree_.previous);
  stream_->unreceived -= data.size();
  const size_t skipped = std::min<uint64_t>(stream_->to_skip, data.size());
  stream_->to_skip -= skipped;
  data.remove_prefix(skipped);
  if (piece.yours_next() && !stream_->own_sent) {
    RETURN_IF_ERROR(SendOwn(std::string(data)));
  } else {
    RETURN_IF_ERROR(SendOn(std::string(data), /*ends_own=*/false));
  }
  FinishStreamIfDone();
  return absl::OkStatus();
}

void Exchange::OnNextConnected() {
  for (const Frame& frame : std::exchange(unsent_, {})) network_.Send(tree_.next.link, frame);
  if (stream_) FinishStreamIfDone();
}

absl::Status Exchange::AddOwnPart(proto::RoundKind kind) {
  const bool sends =
      own_.bytes() <= (gather_.collecting ? MaxTreeBytes(tree_.size) : kMaxEagerBytes);
  return AddPart(0, kind, own_.bytes(), sends ? absl::StrJoin(own_.chunks(), "") : "");
}

absl::Status Exchange::AddPart(size_t part, proto::RoundKind kind, uint64_t size,
                               absl::string_view data) {
  if (gather_.arrivals == 0) {
    gather_.arrived.assign(1 + tree_.children.size(), false);
    gather_.kind = kind;
  }
  if (kind != gather_.kind) {
    return absl::FailedPreconditionError(absl::StrCat(
        "some ranks are in ", DescribeRound(gather_.kind), " and others in ", DescribeRound(kind)));
  }
  if (size > max_bytes_ - gather_.size) return TooLarge();
  gather_.size += size;
  if (gather_.size <= MaxTreeBytes(tree_.size)) gather_.data.append(data.data(), data.size());
  gather_.arrived[part] = true;
  ++gather_.arrivals;
  return awaits_release() ? PassUp() : absl::OkStatus();
}

absl::Status Exchange::PassUp() {
  std::string data = std::exchange(gather_.data, {});
  const bool has_all = data.size() == gather_.size;
  proto::Message message;
  if (!tree_.is_top()) {
    proto::Arrive& arrive = *message.mutable_arrive();
    arrive.set_round(rounds_completed_ + 1);
    arrive.set_kind(gather_.kind);
    arrive.set_size(gather_.size);
    if (has_all) arrive.set_data(std::move(data));
    network_.Send(tree_.parent.link, Encode(message));
    return absl::OkStatus();
  }
  proto::Release& release = *message.mutable_release();
  release.set_round(rounds_completed_ + 1);
  release.set_size(gather_.size);
  if (has_all) {
    release.set_data(std::move(data));
  } else {
    const bool is_small = gather_.size <= MaxTreeBytes(tree_.size) && !gather_.collecting;
    release.set_method(is_small ? proto::Release::COLLECT : proto::Release::PIPELINE);
  }
  return Release(message);
}

absl::Status Exchange::Release(const proto::Message& message) {
  if (!tree_.children.empty()) {
    const Frame frame = Encode(message);
    for (const Tree::Neighbour& child : tree_.children) network_.Send(child.link, frame);
  }
  const proto::Release& release = message.release();
  const proto::RoundKind kind = std::exchange(gather_, {}).kind;
  if (release.method() == proto::Release::PIPELINE) return StartStream(release.size());
  if (release.method() == proto::Release::COLLECT) {
    gather_.collecting = true;
    return AddOwnPart(kind);
  }
  RETURN_IF_ERROR(Deliver(release.data()));
  Finish();
  return absl::OkStatus();
}

absl::Status Exchange::StartStream(uint64_t size) {
  if (size > max_bytes_) return TooLarge();
  stream_ = Stream{.unreceived = size};
  delegate_.OpenPipeline();
  if (tree_.is_top()) RETURN_IF_ERROR(SendOwn(""));
  early_bytes_ = 0;
  for (const proto::Piece& piece : std::exchange(early_, {})) RETURN_IF_ERROR(OnPiece(piece));
  return absl::OkStatus();
}

// `chunks` come just before ours. Joining them keeps small contributions from costing a message
// each.
absl::Status Exchange::SendOwn(std::string chunks) {
  stream_->own_sent = true;
  stream_->to_skip = own_.bytes();
  while (!own_.chunks().empty()) {
    if (chunks.size() + own_.chunks().front().size() > kChunkBytes) {
      RETURN_IF_ERROR(SendOn(std::exchange(chunks, {}), /*ends_own=*/false));
    }
    chunks += own_.TakeFirst();
  }
  return SendOn(std::move(chunks), /*ends_own=*/true);
}

absl::Status Exchange::SendOn(std::string chunks, bool ends_own) {
  const bool yours_next = ends_own && !tree_.is_last();  // The top began with its own.
  if (chunks.empty() && !yours_next) return absl::OkStatus();
  proto::Message message;
  proto::Piece& piece = *message.mutable_piece();
  piece.set_data(std::move(chunks));
  piece.set_yours_next(yours_next);
  if (tree_.next.node.empty()) {
    unsent_.push_back(Encode(message));
  } else {
    network_.Send(tree_.next.link, Encode(message));
  }
  return Deliver(piece.data());
}

absl::Status Exchange::Deliver(absl::string_view packed) {
  return chunk_reader_.Read(packed, [this](absl::string_view chunk) {
    delivered_bytes_ += chunk.size();
    return delivered_bytes_ > max_bytes_ ? TooLarge() : delegate_.OnRoundData(chunk);
  });
}

// The tasks may exit once the round is finished, so nothing may be left unsent by then.
void Exchange::FinishStreamIfDone() {
  if (stream_->unreceived == 0 && stream_->own_sent && unsent_.empty()) Finish();
}

void Exchange::Finish() {
  ++rounds_completed_;
  entered_ = false;
  own_ = ChunkList();
  delivered_bytes_ = 0;
  stream_.reset();
  delegate_.OnRoundDone();
}

absl::Status Exchange::TooLarge() const {
  return absl::ResourceExhaustedError(
      absl::StrCat("the store holds at most ", max_bytes_, " bytes"));
}

}  // namespace wireup::pmi
