#ifndef WIREUP_PMI2_CORE_AGENT_PMIX_FRONT_END_H_
#define WIREUP_PMI2_CORE_AGENT_PMIX_FRONT_END_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "pmi2/core/agent/front_end.h"
#include "pmi2/core/agent/rank_table.h"
#include "pmi2/core/pmix.pb.h"

namespace wireup::pmi {

// Questions of one host that wait for an answer.
inline constexpr size_t kMaxHostQuestions = 65536;

// The way to the node's PMIx host process. No call blocks or calls back.
class PmixPort {
 public:
  virtual ~PmixPort() = default;

  // Adds what only the launcher knows.
  virtual void CompleteSetup(proto::pmix::Setup& setup) = 0;
  // The first message starts the host.
  virtual void SendToHost(const proto::Message& message) = 0;
  // As in pmix.Event.
  virtual void OnHostStarted() = 0;
  virtual void OnHostReady() = 0;
  virtual void OnFileToRemove(absl::string_view path) = 0;
  // The task's PMIx connection closed before finalize. It counts as gone, even if it runs on.
  virtual void OnTaskLost(int task) = 0;
};

// Joins the node's PMIx host process to the job: see pmix.proto. The host runs as the job's user,
// and is trusted no more than a task. It does no I/O. Thread-compatible.
class PmixFrontEnd final : public FrontEnd {
 public:
  // The first three must outlive it.
  PmixFrontEnd(AgentServices& agent, RankTable& ranks, PmixPort& port, size_t max_fence_bytes)
      : agent_(agent),
        ranks_(ranks),
        port_(port),
        max_fence_bytes_(max_fence_bytes),
        tasks_(agent.node().tasks.size()) {}

  // Does nothing the second time.
  void StartHost();

  void Command(const proto::pmix::Command& command);
  void OnHostMessage(const proto::Message& message);

  // Tells the host of tasks that have gone. Call it after each batch of the agent's events.
  void ReportDepartures();

  // FrontEnd
  ChunkList TakeContribution() override;
  absl::Status OnRoundData(absl::string_view chunks) override;
  void OnRoundDone() override;
  void OnRouted(uint64_t ticket, const proto::Routed& question) override;

 private:
  struct Task {
    bool waits_for_group = false;
    bool reported_gone = false;
  };

  // Each gives false if the host broke the protocol.
  bool OnEvent(const proto::pmix::Event& event);
  bool OnTaskEvent(uint32_t task, const proto::pmix::Event& event);
  bool OnFence(const proto::pmix::Event& event);
  bool OnWaits(const proto::pmix::Event::Waits& waits);
  bool OnQuestion(const proto::Question& question);

  void OnFenceData(absl::string_view piece);
  proto::pmix::Probed Probe(const proto::pmix::Errand& errand) const;

  AgentServices& agent_;
  RankTable& ranks_;
  PmixPort& port_;
  const size_t max_fence_bytes_;
  std::vector<Task> tasks_;
  bool started_ = false;

  std::optional<uint64_t> fence_;  // The id under which the host awaits its end.
  ChunkList contribution_;
  size_t open_questions_ = 0;
  std::set<uint64_t> tickets_;  // Of the fetches that the host has yet to answer.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_AGENT_PMIX_FRONT_END_H_
