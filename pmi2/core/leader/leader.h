#ifndef WIREUP_PMI2_CORE_LEADER_LEADER_H_
#define WIREUP_PMI2_CORE_LEADER_LEADER_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pmi2/core/departures.h"
#include "pmi2/core/leader/first_cause.h"
#include "pmi2/core/leader/group_barriers.h"
#include "pmi2/core/leader/inquiries.h"
#include "pmi2/core/leader/leader_host.h"
#include "pmi2/core/leader/other_steps.h"
#include "pmi2/core/leader/pmix_requests.h"
#include "pmi2/core/leader/relay.h"
#include "pmi2/core/leader/roster.h"
#include "pmi2/core/leader/spawned_jobs.h"
#include "pmi2/core/leader/stall_reports.h"
#include "pmi2/core/leader/timing_table.h"

namespace wireup::pmi {

// The one part of a job that lives in its launcher. It places the agents in the tree, gives the
// user one account of what went wrong, and answers what no single node can. Fences do not pass
// through it. It does no I/O. Thread-compatible.
class Leader final : private OtherSteps::Delegate {
 public:
  struct Options {
    proto::Job job;
    std::string link_key;  // For the agents to present from their second link on.
    // In a spawned job, the link to the first job's leader, which keeps the SpawnedJobs.
    LinkId spawner = kNoLink;
    std::vector<NodeSlots> slots;
    JobPolicy policy;
  };

  // `host` must outlive it.
  Leader(Options options, Roster roster, LeaderHost& host);

  // A link that presented only the invitation's key. Its first message must be a Join.
  void OnInvitedLink(LinkId link) { invited_.insert(link); }

  // A link that presented the key of LeaderHost::CallSteps, and the end of that call.
  void OnStepLink(LinkId link) { other_steps_.OnAccepted(link); }
  void OnStepsCalled(const std::vector<std::string>& steps) { other_steps_.OnStepsCalled(steps); }

  void OnMessage(LinkId link, const proto::Message& message);
  void OnLinkLost(LinkId link, absl::string_view cause);
  // `exit_status` is empty if it could not be had.
  void OnLauncherExit(LinkId link, std::optional<int> exit_status);

  void OnTick();
  bool wants_ticks() const;

  // Ends the job, the job that spawned it and all spawned jobs.
  void Fail(absl::string_view message, int exit_status);

  // The launcher has seen all its tasks exit. Spawned jobs may still run.
  void OnTasksEnded();
  // Those have ended too.
  void OnJobOver();

  // Whether a silent agent counts as lost: no parent watches it yet, or its loss is to be told.
  bool needs_links() const { return !unattached_.empty() || job_.fault_tolerant(); }
  // Whether some agent may still have news.
  bool awaits_news() const {
    return !roots_.empty() || (unexplained_abort_ && job_.node_count() > 1);
  }
  const SpawnedJobs& spawned_jobs() const { return spawned_jobs_; }
  std::vector<std::string> AbsentNodes() const { return roster_.AbsentNodes(); }

 private:
  // OtherSteps::Delegate
  void Serve(LinkId from, const proto::Question& question) override;
  void OnPeerLost(const proto::Departure& departure) override { Spread(kNoLink, departure); }

  void OnAgentMessage(LinkId link, const proto::Message& message);
  void OnLeaderMessage(LinkId link, const proto::Message& message);
  void OnJoin(LinkId link, const proto::Join& join);
  void SetMeetingPort(uint32_t port);
  void Admit(LinkId link, const proto::Join& join);
  void OnDeparture(LinkId from, const proto::Departure& departure);
  void OnNodeLost(const NodeLayout& node, absl::string_view cause);
  void OnLoss(proto::Loss loss);
  void Spread(LinkId from, const proto::Departure& departure);
  void CheckLaunches();
  bool awaits_nodes() const;
  void OnFailure(const proto::Failure& failure);
  void ReportAbort();
  void OnSuspended();
  bool spawned_jobs_may_wait_in_vain() const;
  void Unlink(LinkId link);
  void BringUpToDate(LinkId link);
  void Check(const absl::Status& status);
  void End(absl::string_view message, int exit_status);
  void EndTasks(absl::string_view cause);

  const proto::Job job_;
  const std::string link_key_;
  LinkId spawner_;
  Roster roster_;
  LeaderHost& host_;
  SpawnedJobs spawned_jobs_;
  GroupBarriers group_barriers_;
  PmixRequests pmix_;
  OtherSteps other_steps_;
  Inquiries inquiries_;
  TimingTable timing_;
  StallReports stalls_;
  SubtreeRoots roots_;
  Relay relay_;

  std::set<LinkId> invited_;
  std::map<LinkId, uint32_t> unattached_;  // These nodes have no parent to watch them yet.
  std::optional<uint32_t> meeting_port_;   // Until it is known, no node gets its place.
  std::map<LinkId, proto::Join> early_joins_;
  size_t nodes_started_ = 0;

  Departures departures_;
  FirstCause first_cause_;
  std::optional<proto::Failure> unexplained_abort_;  // It has ended the job, but is not shown yet.
  int abort_ticks_ = 0;
  std::optional<proto::Departure> left_without_finalize_;  // With no sign of a crash.
  int grace_ticks_ = 0;
  bool tasks_ended_ = false;
  bool ended_ = false;
  std::string end_cause_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_LEADER_H_
