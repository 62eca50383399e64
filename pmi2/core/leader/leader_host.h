#ifndef WIREUP_PMI2_CORE_LEADER_LEADER_HOST_H_
#define WIREUP_PMI2_CORE_LEADER_LEADER_HOST_H_

#include <string>
#include <vector>

#include "pmi2/core/network.h"

namespace wireup::pmi {

// Everything that a Leader and its SpawnedJobs do to the world. No call blocks or calls back.
class LeaderHost : public Network {
 public:
  // Shows the user a warning or a line of the trace.
  virtual void Report(absl::string_view line) = 0;

  // The job has failed, and the agents are about to signal its tasks. Called once at most.
  virtual void OnFailure() = 0;
  // Why, which may take a moment to find. `message` is empty if another leader shows it.
  virtual void EndJob(absl::string_view message, int exit_status) = 0;

  // Not empty if the launcher has given up on the rank, or has seen it end: it says why.
  virtual std::string LaunchFailure(int rank) = 0;

  // Starts a launcher whose rank r is to run on `nodes[r]`, and returns the link to its leader.
  // The host reports the launcher's exit, after the link's last message.
  virtual absl::StatusOr<LinkId> Launch(const proto::Spawn& spawn,
                                        const std::vector<std::string>& nodes) = 0;

  virtual void KillLauncher(LinkId link) = 0;

  virtual void AnswerInquiry(const proto::Inquiry& /*inquiry*/,
                             const proto::JobStatus& /*status*/) {}

  // Starts to ask the allocation's steps, but for the `known`, to dial this leader. False if the
  // launcher has no way to.
  virtual bool CallSteps(const std::vector<std::string>& /*known*/) { return false; }
  // Answers such a call from another step.
  virtual LinkId DialStep(const proto::Inquiry& /*call*/) { return kNoLink; }
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_LEADER_HOST_H_
