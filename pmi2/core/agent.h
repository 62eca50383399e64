#ifndef WIREUP_PMI2_CORE_AGENT_H_
#define WIREUP_PMI2_CORE_AGENT_H_

#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "pmi2/core/departures.h"
#include "pmi2/core/exchange.h"
#include "pmi2/core/network.h"
#include "pmi2/core/task_server.h"

namespace wireup::pmi {

inline constexpr uint32_t kMinTreeWidth = 2;
inline constexpr uint32_t kMaxTreeWidth = 1024;

// Everything that an Agent does to the world. No call blocks or calls back.
class AgentHost : public Network, public TaskPort {
 public:
  // Each starts a link that presents `key`. If it fails, the agent hears OnLinkLost.
  virtual LinkId DialLeader(const std::string& key) = 0;
  virtual LinkId DialNode(const std::string& node, uint32_t port, const std::string& key) = 0;

  // Lets in links that present `key`. The agent learns of each by its first message.
  virtual void AcceptLinks(const std::string& key) = 0;
  virtual void StopAccepting() = 0;

  virtual void KillTasks() = 0;

  // Why the job ends, when the leader could not be told.
  virtual void ReportFailure(absl::string_view message) = 0;
};

// One node's part of a job: serves its tasks, and links them to the other nodes. It does no I/O and
// reads no clock. Neither tasks nor peers are trusted. Thread-compatible.
//
// The agent joins at the leader, which gives it the next free place in the tree. Rounds then run
// along the tree alone. Whatever else needs the leader uses a direct link, made when wanted; the
// top of the tree keeps its own, and so does any agent whose parent has left.
class Agent : private TaskServer::Delegate {
 public:
  // `store` and `host` must outlive it.
  Agent(proto::Job job, NodeFacts node, KeyStore& store, AgentHost& host);

  void Start(const std::string& invitation_key);

  void OnTaskBytes(int task, absl::string_view bytes);
  void OnRepliesRead(int task);
  // Once for each task. `error` says why it cannot run its program, or is empty.
  void OnTaskStarted(int task, absl::string_view error);
  void OnTaskGone(int task, const std::optional<TaskExit>& exit);

  void OnMessage(LinkId link, const proto::Message& message);
  // `was_up` is false if the link never came about.
  void OnLinkLost(LinkId link, absl::string_view cause, bool was_up);

  // While the job is `suspended`, no rank counts as late.
  void OnTick(bool suspended);
  bool wants_ticks() const;

  const proto::Job& job() const { return job_; }
  const TaskServer& tasks() const { return tasks_; }

  // It has its place in the tree, or never will.
  bool joined() const { return tree_.placed || leader_lost_ || ended_; }

  // Its tasks are gone and it has closed all its links.
  bool left() const { return left_; }

 private:
  void TellLeader(const proto::Message& message) override;
  void Fail(absl::string_view message, uint32_t exit_status) override;

  // Acts on whatever the last event made possible.
  void Settle();
  void AdvanceRounds();
  void CheckDepartures();
  void Check(const absl::Status& status);

  void OnLeaderMessage(const proto::Message& message);
  void OnNeighbourMessage(LinkId link, const proto::Message& message);
  void OnAssignment(const proto::Assignment& assignment);
  void OnAttach(LinkId link, const proto::Attach& attach);
  void OnAttached();
  void OnDeparture(LinkId from, const proto::Departure& departure);
  void OnStall(LinkId from, const proto::Stall& stall);

  Tree::Neighbour* FindNeighbour(LinkId link);
  void SendToNeighbours(const proto::Message& message, LinkId except);
  void CountLateness();
  void FailWith(const proto::Message& failure);
  void End(LinkId from);
  void Leave();
  void CloseLeaderLink();

  bool orphaned() const { return tree_.placed && tree_.parent.link == kNoLink; }
  bool should_anchor() const { return orphaned() && !anchored_ && !leader_lost_; }
  bool leader_link_is_idle() const;
  uint64_t NextLatenessDeadline() const;
  uint32_t tree_width() const;

  const proto::Job job_;
  const NodeFacts node_;
  KeyStore& store_;
  AgentHost& host_;

  Tree tree_;
  absl::flat_hash_map<LinkId, size_t> child_of_link_;
  TaskServer tasks_;
  Exchange exchange_;
  size_t tasks_started_ = 0;

  std::string key_;
  LinkId leader_ = kNoLink;
  bool attached_ = false;
  bool anchored_ = false;
  bool leader_lost_ = false;
  int orphan_ticks_ = 0;

  uint64_t late_ticks_ = 0;
  uint64_t barriers_at_last_tick_ = 0;
  std::pair<uint64_t, bool> last_stall_;  // Its round, and whether it was fatal.

  Departures departures_;
  std::optional<std::string> failure_;  // Sent to the leader, which has not yet ended the job.
  int failure_ticks_ = 0;
  bool ended_ = false;
  bool left_ = false;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_AGENT_H_
