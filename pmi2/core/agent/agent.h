#ifndef WIREUP_PMI2_CORE_AGENT_AGENT_H_
#define WIREUP_PMI2_CORE_AGENT_AGENT_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "pmi2/core/agent/agent_host.h"
#include "pmi2/core/agent/exchange.h"
#include "pmi2/core/agent/front_end.h"
#include "pmi2/core/agent/pmi_front_end.h"
#include "pmi2/core/agent/rank_table.h"
#include "pmi2/core/agent/roll_call.h"
#include "pmi2/core/agent/router.h"
#include "pmi2/core/agent/tree_links.h"
#include "pmi2/core/agent/verdicts.h"
#include "pmi2/core/departures.h"
#include "pmi2/core/network.h"

namespace wireup::pmi {

// One node's part of a job. It links the node to the others, passes events to its parts, and
// ends the job when it cannot go on. It does no I/O. Neither tasks nor peers are
// trusted. Thread-compatible.
//
// The agent joins at the leader, which gives it the next free place in the tree. Rounds then run
// between agents alone. Whatever else needs the leader uses a direct link, made when wanted. The
// root of a subtree keeps that link open: the top, and any agent whose parent has left.
class Agent final : private AgentServices, private Exchange::Delegate, private Router::Delegate {
 public:
  // `store` and `host` must outlive it.
  Agent(proto::Job job, NodeFacts node, KeyStore& store, AgentHost& host);

  // A second front end is made from these two. It must outlive all events, and whoever gives it an
  // event must then call Advance.
  AgentServices& services() { return *this; }
  RankTable& ranks() { return ranks_; }
  void SetPmixFrontEnd(FrontEnd& front_end) { pmix_ = &front_end; }

  void Start(const std::string& invitation_key);

  // Clients are as in PmiFrontEnd.
  std::optional<int> AddClient() { return pmi_.AddClient(); }
  void OnClientBytes(int client, absl::string_view bytes);
  void OnRepliesRead(int client);
  void OnClientClosed(int client);

  // The task has outlived its interrupted program, if it has one, and may start another.
  void OnProgramGone(int task);
  // Once for each task. `error` says why it cannot run its program, or is empty.
  void OnTaskStarted(int task, absl::string_view error);
  // Once for each task. It has exited or, if `exit` is empty, only closed its connection.
  void OnTaskGone(int task, const std::optional<TaskExit>& exit);

  // Somebody who may know asks where the job stands.
  void OnInquiry(const proto::Inquiry& inquiry) { OnInquiry(kNoLink, inquiry); }

  void OnMessage(LinkId link, const proto::Message& message);
  // `was_up` is false if the link never came about.
  void OnLinkLost(LinkId link, absl::string_view cause, bool was_up);

  // While the job is `suspended`, no rank counts as late.
  void OnTick(bool suspended);
  bool wants_ticks() const;

  // Acts on whatever the last event made possible. Each of the events above ends with it.
  void Advance();

  const proto::Job& job() const override { return job_; }
  const PmiFrontEnd& pmi() const { return pmi_; }
  bool serves_pmix() const { return pmix_ != nullptr; }
  // Where the ranks of a training job meet, on the node of rank 0. Known once it has joined.
  uint16_t meeting_port() const { return links_.assignment().meeting_port(); }

  // It has its place in the tree, or never will.
  bool joined() const { return tree_.placed || leader_lost_ || ended_; }

  // Somebody waits for other nodes. Only then does a silent peer count as lost.
  bool needs_links() const;

  // Its tasks are gone and it has closed all its links.
  bool left() const { return left_; }

 private:
  // AgentServices
  const NodeFacts& node() const override { return node_; }
  absl::StatusOr<const Layout*> layout() override;
  void TellLeader(const proto::Message& message) override;
  void Fail(absl::string_view message, uint32_t exit_status) override;
  void Ask(proto::Question question, AnswerHandler on_answer) override;
  void Respond(uint64_t ticket, proto::Answer answer) override;

  // Exchange::Delegate
  absl::Status OnRoundData(absl::string_view chunks) override;
  void OnRoundDone() override;
  void OpenPipeline() override { links_.OpenPipeline(); }

  // Router::Delegate
  LinkId LeaderLink() override;
  FrontEnd* RoutedFrontEnd() override { return pmix_; }

  void ServeTasks();
  FrontEnd& RoundFrontEnd();
  void CheckRound(const absl::Status& status);

  void OnLeaderMessage(const proto::Message& message);
  void OnNeighbourMessage(Tree::Neighbour& from, const proto::Message& message);
  void OnAssignment(const proto::Assignment& assignment);
  void OnAttach(LinkId link, const proto::Attach& attach);
  void OnAttachedToParent();
  void OnPositions(const proto::Message& message);
  void OnQuestion(LinkId from, const proto::Question& question);
  void OnInquiry(LinkId from, const proto::Inquiry& inquiry);
  void TellLeaderInPassing(const proto::Message& message);
  void Unlink(Tree::Neighbour& neighbour);

  void TakeNewsOfTasks();
  void OnOwnDeparture(proto::Departure departure, bool has_aborted);
  void OnDeparture(LinkId from, const proto::Departure& departure);
  void Judge();
  void FailWith(const proto::Message& failure);
  void EndWithoutLeader();
  void End(LinkId from, const std::string& cause);
  void Leave();

  bool running() const { return !failure_ && !ended_; }
  bool orphaned() const { return tree_.placed && tree_.parent.link == kNoLink; }
  bool should_become_root() const { return orphaned() && !is_root_ && !leader_lost_; }
  bool leader_link_is_idle() const;

  const proto::Job job_;
  const NodeFacts node_;
  KeyStore& store_;
  AgentHost& host_;

  Tree tree_;
  TreeLinks links_;
  RankTable ranks_;
  Exchange exchange_;
  Router router_;
  RollCall roll_call_;
  Departures departures_;
  Verdicts verdicts_;
  PmiFrontEnd pmi_;
  FrontEnd* pmix_ = nullptr;
  uint64_t round_bytes_ = 0;
  std::deque<std::string> answered_inquiries_;  // The keys of the last few.

  std::optional<absl::StatusOr<Layout>> layout_;  // Decoded when first wanted.
  std::string key_;
  LinkId leader_ = kNoLink;
  bool attached_ = false;
  bool is_root_ = false;
  bool leader_lost_ = false;
  int orphan_ticks_ = 0;

  std::string first_alarm_;             // Describes the first task here that left without finalize.
  std::optional<std::string> failure_;  // Sent to the leader, which has not yet ended the job.
  int failure_ticks_ = 0;
  bool ended_ = false;
  std::string end_cause_;
  bool left_ = false;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_AGENT_AGENT_H_
