#ifndef WIREUP_PMI2_CORE_AGENT_AGENT_HOST_H_
#define WIREUP_PMI2_CORE_AGENT_AGENT_HOST_H_

#include <string>

#include "pmi2/core/agent/pmi_front_end.h"
#include "pmi2/core/network.h"

namespace wireup::pmi {

// Everything that an Agent does to the world. No call calls back, and only LookUp may block.
class AgentHost : public Network, public TaskPort {
 public:
  // Finds the address of a node that may be dialled later. It is called only while joining.
  virtual void LookUp(const proto::Peer& peer) = 0;

  // Each starts a link that presents `key`. If it fails, the agent hears OnLinkLost.
  virtual LinkId DialLeader(const std::string& key) = 0;
  virtual LinkId DialNode(const proto::Peer& peer, const std::string& key) = 0;

  // Lets in up to `max_links` links that present `key`. The agent learns of each by its first
  // message.
  virtual void AcceptLinks(const std::string& key, size_t max_links) = 0;
  virtual void StopAccepting() = 0;

  // The job has failed; called once at most. `cause` is empty if it was cancelled.
  virtual void EndTasks(absl::string_view cause) = 0;

  // Adds the tasks' pids and process states. In a training job, it also tells for each rank that is
  // not connected whether it has reached `meeting_port`.
  virtual void InspectTasks(uint16_t /*meeting_port*/, proto::NodeStatus& /*status*/) {}

  // As NodeExtras::log_cause.
  virtual void LogCause(absl::string_view /*cause*/) {}

  // Shows the user why the job ends, when the leader could not be told.
  virtual void ReportFailure(absl::string_view message) = 0;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_AGENT_AGENT_HOST_H_
