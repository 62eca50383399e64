// What an agent and its protocol front ends know of each other.

#ifndef WIREUP_PMI2_CORE_AGENT_FRONT_END_H_
#define WIREUP_PMI2_CORE_AGENT_FRONT_END_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "pmi2/core/chunk_list.h"
#include "pmi2/core/layout.h"
#include "pmi2/core/messages.pb.h"
#include "wireup/job.h"

namespace wireup::pmi {

// What a launcher knows about one node of a job. A "task" is an index into `tasks`.
struct NodeFacts {
  std::string name;
  std::vector<TaskPlace> tasks;
  uint16_t port = 0;  // On which other agents can reach this one.
  std::map<std::string, std::string> attributes;
  uint16_t meeting_port = 0;  // If this node has reserved it.
};

using AnswerHandler = std::function<void(const proto::Answer&)>;

// What an agent does for its front ends. No call blocks or calls back.
class AgentServices {
 public:
  virtual ~AgentServices() = default;

  virtual const proto::Job& job() const = 0;
  virtual const NodeFacts& node() const = 0;
  // The whole job's. It is there once the agent has joined, and lives as long as the agent.
  virtual absl::StatusOr<const Layout*> layout() = 0;

  virtual void TellLeader(const proto::Message& message) = 0;

  // Ends the job.
  virtual void Fail(absl::string_view message, uint32_t exit_status) = 0;

  // Asks the leader or, if the question is routed, the front end on another node. Unless the job
  // ends first, `on_answer` is called once: with an error if nobody is left to answer.
  virtual void Ask(proto::Question question, AnswerHandler on_answer) = 0;

  // Answers FrontEnd::OnRouted, then or later.
  virtual void Respond(uint64_t ticket, proto::Answer answer) = 0;
};

// Serves one protocol to a node's tasks, and reports where each stands to the RankTable. The agent
// calls the first three, in order, for each round that the tasks enter through this front end.
class FrontEnd {
 public:
  virtual ~FrontEnd() = default;

  // All the node's tasks have entered the round.
  virtual ChunkList TakeContribution() = 0;

  // Whole chunks, joined. Every node gets the same bytes in the same order, with each node's
  // contribution unbroken. An error ends the job.
  virtual absl::Status OnRoundData(absl::string_view chunks) = 0;

  // The tasks may go on, and may enter the next round at once.
  virtual void OnRoundDone() = 0;

  // A question for one of the node's ranks. It may come twice if the tree changes under it.
  virtual void OnRouted(uint64_t /*ticket*/, const proto::Routed& /*question*/) {}
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_AGENT_FRONT_END_H_
