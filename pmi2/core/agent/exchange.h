#ifndef WIREUP_PMI2_CORE_AGENT_EXCHANGE_H_
#define WIREUP_PMI2_CORE_AGENT_EXCHANGE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "pmi2/core/agent/chunk_frames.h"
#include "pmi2/core/agent/tree.h"
#include "pmi2/core/chunk_list.h"
#include "pmi2/core/network.h"

namespace wireup::pmi {

// The most data that a round of so many nodes sends down the tree.
size_t MaxTreeBytes(uint32_t nodes);

// One agent's part in the job's rounds. In a round each node contributes some bytes, and every
// node gets all the contributions, in one order. It never looks inside them. Between nodes they
// are packed, and the sizes in messages are those of the packed chunks.
//
// An agent waits for its own tasks and its children, and then tells its parent how much they have.
// So the top learns the total, and chooses:
//
// - Little data goes down the tree, in few hops. Small contributions came up with the arrivals;
//   if some were held back, the top first collects them.
// - Much data goes through a pipeline of all the nodes. Each sends the whole stream to the next,
//   once and in order, while it is still receiving it. It puts its own contribution in after that
//   of the node before it, and skips it when it comes round again. All links are busy at once.
//
// An error means that the job cannot go on. Thread-compatible.
class Exchange {
 public:
  class Delegate {
   public:
    virtual ~Delegate() = default;
    // As in FrontEnd.
    virtual absl::Status OnRoundData(absl::string_view chunks) = 0;
    virtual void OnRoundDone() = 0;
    // Asks for Tree::previous and Tree::next, which need not be there on return.
    virtual void OpenPipeline() = 0;
  };

  // A round carries at most `max_bytes`. The references must outlive it.
  Exchange(const Tree& tree, size_t max_bytes, Network& network, Delegate& delegate)
      : tree_(tree), max_bytes_(max_bytes), network_(network), delegate_(delegate) {}

  // The node's own tasks have all entered the round. The tree must be placed.
  absl::Status Enter(proto::RoundKind kind, ChunkList contribution);

  absl::Status OnArrive(size_t child, const proto::Arrive& arrive);
  absl::Status OnRelease(const proto::Message& message);
  absl::Status OnPiece(const proto::Piece& piece);
  void OnNextConnected();

  uint64_t rounds_completed() const { return rounds_completed_; }
  bool entered() const { return entered_; }
  // Whether this node, or some node below it, has entered a round that is not finished.
  bool busy() const { return entered_ || gather_.arrivals > 0; }

 private:
  // The way up the tree. A child may begin the next round's while this node's stream still runs.
  struct Gather {
    std::vector<bool> arrived;  // This node's tasks, then each child's subtree.
    size_t arrivals = 0;
    proto::RoundKind kind = proto::ROUND_PMI_FENCE;
    uint64_t size = 0;
    std::string data;  // Of use only while it is `size` bytes long.
    bool collecting = false;
  };

  struct Stream {
    uint64_t unreceived = 0;
    uint64_t to_skip = 0;  // What is left of our own contribution, on its way round.
    bool own_sent = false;
  };

  absl::Status AddOwnPart(proto::RoundKind kind);
  absl::Status AddPart(size_t part, proto::RoundKind kind, uint64_t size, absl::string_view data);
  absl::Status PassUp();
  absl::Status Release(const proto::Message& message);
  absl::Status StartStream(uint64_t size);
  absl::Status SendOwn(std::string chunks);
  absl::Status SendOn(std::string chunks, bool ends_own);
  absl::Status Deliver(absl::string_view packed);
  void FinishStreamIfDone();
  void Finish();
  absl::Status TooLarge() const;

  bool awaits_release() const { return gather_.arrivals > tree_.children.size(); }

  const Tree& tree_;
  const size_t max_bytes_;
  Network& network_;
  Delegate& delegate_;

  uint64_t rounds_completed_ = 0;
  bool entered_ = false;
  ChunkList own_;  // Packed.
  ChunkReader chunk_reader_;
  size_t delivered_bytes_ = 0;  // In this round, unpacked.
  Gather gather_;
  std::optional<Stream> stream_;
  std::vector<proto::Piece> early_;  // They overtook the release.
  size_t early_bytes_ = 0;
  std::vector<Frame> unsent_;  // Until the next node has connected.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_AGENT_EXCHANGE_H_
