#ifndef WIREUP_PMI2_CORE_LEADER_RELAY_H_
#define WIREUP_PMI2_CORE_LEADER_RELAY_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "pmi2/core/leader/roster.h"
#include "pmi2/core/network.h"

namespace wireup::pmi {

// The position of the agent at each link. Every node can be reached through the root of its
// subtree.
using SubtreeRoots = std::map<LinkId, uint32_t>;

// The job that alone can answer, or null.
const std::string* JobAsked(const proto::Question& question);

// The questions that a leader passes on, until each is answered. Thread-compatible.
class Relay {
 public:
  // All three must outlive it.
  Relay(const Roster& roster, const SubtreeRoots& roots, uint32_t tree_width, Network& network)
      : roster_(roster), roots_(roots), tree_width_(tree_width), network_(network) {}

  // If `to` is kNoLink, the answer is that no such job runs.
  void AskLeader(LinkId from, const proto::Question& question, LinkId to) {
    Send({from, question}, to);
  }
  // Any agent can answer a read of our keys. A routed question is for one node.
  void AskAgent(LinkId from, const proto::Question& question) { FindAgent({from, question}); }

  void OnAnswer(const proto::Answer& answer);
  void OnLinkGone(LinkId link, bool led_to_agent);
  // No further node will start.
  void OnJobEnded() { job_ended_ = true; }

  void OnTick();
  bool wants_ticks() const { return !unasked_.empty(); }

 private:
  struct Relayed {
    LinkId from;
    proto::Question question;
    LinkId to = kNoLink;
    int ticks = 0;
  };

  void FindAgent(Relayed relayed);
  LinkId RootAbove(uint32_t position) const;
  void Send(Relayed relayed, LinkId to);
  void Refuse(const Relayed& relayed, absl::string_view error);

  const Roster& roster_;
  const SubtreeRoots& roots_;
  const uint32_t tree_width_;
  Network& network_;
  std::map<uint64_t, Relayed> asked_;  // By the id under which it was passed on.
  uint64_t last_id_ = 0;
  std::vector<Relayed> unasked_;  // Their agents cannot be reached just now.
  bool job_ended_ = false;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_RELAY_H_
