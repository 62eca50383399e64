#ifndef WIREUP_PMI2_CORE_LEADER_H_
#define WIREUP_PMI2_CORE_LEADER_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pmi2/core/departures.h"
#include "pmi2/core/family.h"
#include "pmi2/core/group_barriers.h"
#include "pmi2/core/leader_host.h"
#include "pmi2/core/roster.h"

namespace wireup::pmi {

// The one part of a job that lives in its launcher. It places the agents in the tree, gives the
// user one account of what went wrong, and answers what no single node can. Fences do not pass
// through it. It does no I/O and reads no clock. Thread-compatible.
class Leader {
 public:
  struct Options {
    proto::Job job;
    std::string link_key;  // For the agents to present from their second link on.
    // In a spawned job, the link to the first job's leader, which keeps the Family.
    LinkId spawner = kNoLink;
    std::vector<NodeSlots> slots;
    JobPolicy policy;
  };

  // `host` must outlive it.
  Leader(Options options, Roster roster, LeaderHost& host);

  // A link that presented only the invitation's key. Its first message must be a Join.
  void OnInvitedLink(LinkId link) { invited_.insert(link); }

  void OnMessage(LinkId link, const proto::Message& message);
  void OnLinkLost(LinkId link, absl::string_view cause);
  void OnLauncherExit(LinkId link, int exit_status);

  void OnTick();
  bool wants_ticks() const;

  // Ends the job, and with it the whole family.
  void Fail(absl::string_view message, int exit_status);

  // The launcher has seen all its tasks exit.
  void OnJobOver();

  // Whether some agent may still have news.
  bool has_anchors() const { return !anchors_.empty(); }
  const Family& family() const { return family_; }
  std::vector<std::string> AbsentNodes() const;

 private:
  // A question that was passed on under another id.
  struct Relayed {
    LinkId from;
    proto::Question question;
    LinkId to;
    int ticks = 0;
  };

  // The answers to one roll call.
  struct StallReport {
    proto::Stall header;
    std::set<uint32_t> missing_ranks;
    std::set<std::string> awaited_nodes;
    std::set<std::string> heard_nodes;
    int ticks = 0;
  };

  void OnAgentMessage(LinkId link, const proto::Message& message);
  void OnLeaderMessage(LinkId link, const proto::Message& message);
  void OnJoin(LinkId link, const proto::Join& join);
  void OnDeparture(LinkId from, const proto::Departure& departure);
  void CheckLaunches();
  bool awaits_nodes() const;
  void OnFailure(const proto::Failure& failure);
  void OnQuestion(LinkId from, const proto::Question& question);
  void OnAnswer(const proto::Answer& answer);
  void OnStall(const proto::Stall& stall);
  void ReportStall(const StallReport& report);
  void AskAnAnchor(Relayed read);
  void Relay(LinkId from, const proto::Question& question, LinkId to);
  void Forget(LinkId link);
  void BringUpToDate(LinkId link);
  void Check(const absl::Status& status);
  void End(absl::string_view message, int exit_status);

  const proto::Job job_;
  const std::string link_key_;
  LinkId spawner_;
  Roster roster_;
  LeaderHost& host_;
  Family family_;
  GroupBarriers group_barriers_;

  std::set<LinkId> invited_;
  std::map<LinkId, std::string> anchors_;     // Through these nodes, all can be reached.
  std::map<LinkId, std::string> unattached_;  // These nodes have no parent to watch them yet.
  size_t nodes_started_ = 0;
  std::map<uint64_t, Relayed> relayed_;
  uint64_t last_relayed_ = 0;
  std::vector<Relayed> unasked_;  // Reads of our keys that came between two anchors.

  Departures departures_;
  std::optional<StallReport> stall_;
  std::pair<uint64_t, bool> last_stall_;  // Its round, and whether it was fatal.
  std::vector<uint32_t> last_group_stall_;
  bool ended_ = false;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_H_
