#include "pmi2/core/agent/tree_links.h"

#include <algorithm>
#include <utility>

#include "pmi2/core/limits.h"

namespace wireup::pmi {

void TreeLinks::Place(const proto::Assignment& assignment) {
  assignment_ = assignment;
  tree_.placed = true;
  tree_.position = assignment.position();
  if (tree_.first_child() < tree_.size) {
    tree_.children.resize(std::min<uint64_t>(tree_.size - tree_.first_child(), tree_.width));
  }
  if (tree_.is_last()) {
    host_.StopAccepting();
  } else {
    host_.AcceptLinks(assignment.key(), tree_.children.size() + (tree_.is_top() ? 2 : 1));
  }
  if (tree_.is_top()) return;

  host_.LookUp(assignment.parent());
  Dial(tree_.parent, assignment.parent(), proto::Attach::CHILD);
  host_.LookUp(assignment.previous());
  if (assignment.has_top()) host_.LookUp(assignment.top());
}

void TreeLinks::OpenPipeline() {
  if (tree_.is_top()) return;
  if (tree_.previous.node.empty()) {
    Dial(tree_.previous, assignment_.previous(), proto::Attach::NEXT);
  }
  if (assignment_.has_top() && tree_.next.node.empty()) {
    Dial(tree_.next, assignment_.top(), proto::Attach::PREVIOUS);
  }
}

const Tree::Neighbour* TreeLinks::Admit(LinkId link, const proto::Attach& attach) {
  const uint64_t child = attach.position() - tree_.first_child();
  Tree::Neighbour* place = nullptr;
  if (attach.role() == proto::Attach::CHILD && child < tree_.children.size()) {
    place = &tree_.children[child];
  } else if (attach.role() == proto::Attach::NEXT && attach.position() == tree_.position + 1) {
    place = &tree_.next;
  } else if (attach.role() == proto::Attach::PREVIOUS && tree_.is_top()) {
    place = &tree_.previous;
  }
  if (place == nullptr || !place->node.empty() || attach.node().empty()) return nullptr;
  *place = {link, attach.node().substr(0, kMaxNameBytes)};
  if (attach.role() == proto::Attach::CHILD) child_of_link_[link] = child;
  return place;
}

Tree::Neighbour* TreeLinks::Find(LinkId link) {
  for (Tree::Neighbour* neighbour : {&tree_.parent, &tree_.previous, &tree_.next}) {
    if (neighbour->link == link) return neighbour;
  }
  const std::optional<size_t> child = ChildAt(link);
  return child ? &tree_.children[*child] : nullptr;
}

std::optional<size_t> TreeLinks::ChildAt(LinkId link) const {
  const auto found = child_of_link_.find(link);
  return found == child_of_link_.end() ? std::nullopt : std::optional(found->second);
}

void TreeLinks::Forget(Tree::Neighbour& neighbour) {
  child_of_link_.erase(std::exchange(neighbour.link, kNoLink));
}

void TreeLinks::SendToAll(const proto::Message& message, LinkId except) {
  const Frame frame = Encode(message);
  tree_.ForEachLinked([&](const Tree::Neighbour& neighbour) {
    if (neighbour.link != except) host_.Send(neighbour.link, frame);
  });
}

void TreeLinks::SayGoodbye(LinkId link) {
  if (link == kNoLink) return;
  host_.Send(link, Encode(GoodbyeMessage()));
  host_.Close(link);
}

void TreeLinks::SayGoodbyeToAll() {
  host_.StopAccepting();
  tree_.ForEachLinked([this](const Tree::Neighbour& neighbour) { SayGoodbye(neighbour.link); });
  SayGoodbye(tree_.previous.link);
  SayGoodbye(tree_.next.link);
}

void TreeLinks::Dial(Tree::Neighbour& neighbour, const proto::Peer& peer,
                     proto::Attach::Role role) {
  neighbour = {host_.DialNode(peer, assignment_.key()), peer.node().substr(0, kMaxNameBytes)};
  proto::Message message;
  message.mutable_attach()->set_position(tree_.position);
  message.mutable_attach()->set_node(node_);
  message.mutable_attach()->set_role(role);
  host_.Send(neighbour.link, Encode(message));
}

}  // namespace wireup::pmi
