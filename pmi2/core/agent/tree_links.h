#ifndef WIREUP_PMI2_CORE_AGENT_TREE_LINKS_H_
#define WIREUP_PMI2_CORE_AGENT_TREE_LINKS_H_

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "pmi2/core/agent/agent_host.h"
#include "pmi2/core/agent/tree.h"

namespace wireup::pmi {

// Makes and ends the links of an agent's Tree. Thread-compatible.
class TreeLinks {
 public:
  // `tree` and `host` must outlive it. `node` is this node's name.
  TreeLinks(Tree& tree, std::string node, AgentHost& host)
      : tree_(tree), node_(std::move(node)), host_(host) {}

  // Takes the place that the leader has given: dials the parent, and lets the children in.
  void Place(const proto::Assignment& assignment);
  const proto::Assignment& assignment() const { return assignment_; }

  void OpenPipeline();

  // Gives a new link its place. Null if `attach` names no free one.
  const Tree::Neighbour* Admit(LinkId link, const proto::Attach& attach);

  // Null if the link leads to no neighbour.
  Tree::Neighbour* Find(LinkId link);
  // Its index in Tree::children.
  std::optional<size_t> ChildAt(LinkId link) const;

  void Forget(Tree::Neighbour& neighbour);

  // To the parent and the children.
  void SendToAll(const proto::Message& message, LinkId except);

  // Each closes links so that their peers do not take it for a death.
  void SayGoodbye(LinkId link);
  void SayGoodbyeToAll();

 private:
  void Dial(Tree::Neighbour& neighbour, const proto::Peer& peer, proto::Attach::Role role);

  Tree& tree_;
  const std::string node_;
  AgentHost& host_;
  proto::Assignment assignment_;
  absl::flat_hash_map<LinkId, size_t> child_of_link_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_AGENT_TREE_LINKS_H_
