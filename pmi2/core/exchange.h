#ifndef WIREUP_PMI2_CORE_EXCHANGE_H_
#define WIREUP_PMI2_CORE_EXCHANGE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "pmi2/core/network.h"
#include "pmi2/core/pair_log.h"
#include "pmi2/store/key_store.h"

namespace wireup::pmi {

// An agent's neighbours. A link is kNoLink before it is made and after it has gone.
struct Tree {
  struct Neighbour {
    LinkId link = kNoLink;
    std::string node;
  };

  // Calls `visit(link)` for each link that is there.
  template <typename Visitor>
  void ForEachLink(Visitor visit) const {
    if (parent.link != kNoLink) visit(parent.link);
    for (const Neighbour& child : children) {
      if (child.link != kNoLink) visit(child.link);
    }
  }

  bool placed = false;  // Until then the rest is unknown.
  uint32_t position = 0;
  Neighbour parent;
  std::vector<Neighbour> children;
};

// One agent's part in the job's rounds, which are its fences and rings.
//
// An agent waits for its own tasks and its children, then sends their pairs to its parent. The top
// sends the union back down, so every store takes the same pairs in the same order.
// An error means that the job cannot go on. Thread-compatible.
class Exchange {
 public:
  // What a finished round gives the node's tasks: for a ring their place, for a fence nothing.
  struct Outcome {
    std::optional<proto::Stretch> ring;
  };

  // All three must outlive it.
  Exchange(const Tree& tree, KeyStore& store, Network& network)
      : tree_(tree), store_(store), network_(network) {}

  // The node's own tasks have all entered a fence, or a ring. The tree must be placed.
  absl::Status EnterFence(PairLog& puts);
  absl::Status EnterRing(const proto::Stretch& stretch);

  absl::Status OnArrive(size_t child, const proto::Round& piece);
  absl::Status OnRelease(const proto::Message& message);

  // The outcome of a round that has finished since the last call.
  std::optional<Outcome> TakeOutcome() { return std::exchange(outcome_, std::nullopt); }

  uint64_t rounds_completed() const { return round_ - 1; }
  bool entered() const { return HasArrived(0); }
  bool AwaitsChild(size_t child) const { return !HasArrived(1 + child); }

 private:
  // Part 0 is this node's tasks, and part 1 + i the subtree of child i.
  bool HasArrived(size_t part) const { return part < arrived_.size() && arrived_[part]; }
  absl::Status Arrive(size_t part, const proto::Stretch* stretch);
  absl::Status PassOn();
  absl::Status Release(const proto::Message& message);
  absl::Status CheckGatheredSize() const;

  const Tree& tree_;
  KeyStore& store_;
  Network& network_;

  uint64_t round_ = 1;
  std::vector<bool> arrived_;
  size_t arrivals_ = 0;
  PairLog gathered_;
  std::vector<proto::Stretch> stretches_;  // By part in a ring; empty in a fence.
  std::optional<Outcome> outcome_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_EXCHANGE_H_
