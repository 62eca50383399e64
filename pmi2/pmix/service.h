#ifndef WIREUP_PMI2_PMIX_SERVICE_H_
#define WIREUP_PMI2_PMIX_SERVICE_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "pmi2/core/agent/agent.h"
#include "pmi2/core/agent/pmix_front_end.h"
#include "pmi2/io/event_loop.h"
#include "pmi2/io/links.h"
#include "pmi2/pmix/gate.h"
#include "pmi2/pmix/host_process.h"
#include "pmi2/pmix/step_files.h"
#include "pmi2/pmix/task_cpus.h"
#include "wireup/node_agent.h"

namespace wireup::pmi {

// Gives an Agent's tasks a PMIx server. It listens from the start, and the first client makes it
// start the host process. Only a shared store needs the host before the tasks. All but EnterTask
// must be called on the loop's thread, or before it starts; destroy it after that thread has ended.
class PmixService final : private Gate::Delegate, private PmixPort, private Links::Delegate {
 public:
  // `loop` and `agent` must outlive it. `on_task_lost` is as in PmixPort.
  PmixService(EventLoop& loop, Agent& agent, PmixOptions options, size_t max_fence_bytes,
              std::function<void(int task)> on_task_lost);

  absl::Status Open();

  // Call it once the agent has joined, and before any task is forked.
  void OnJoined();

  // For the task's own process, between fork and exec.
  void EnterTask(int task, TaskSetup& setup) const;

  // Call it after each turn of the loop.
  void Flush();

 private:
  // Gate::Delegate
  void OnAdmitted(UniqueFd connection) override;
  void OnRefused(uid_t owner) override;
  void OnGateFailed(const absl::Status& cause) override;

  // PmixPort
  void CompleteSetup(proto::pmix::Setup& setup) override;
  void SendToHost(const proto::Message& message) override;
  void OnHostStarted() override;
  void OnHostReady() override;
  void OnFileToRemove(absl::string_view path) override { files_.RemoveLater(path); }
  void OnTaskLost(int task) override;

  // Links::Delegate
  void OnMessage(LinkId link, const proto::Message& message) override;
  void OnLinkLost(LinkId link, absl::string_view cause, bool was_up) override;

  std::vector<int> ProgramOfRank() const;
  std::string StoreDirectory() const;
  void SendSurroundings(int tries_left);
  void PassConnection();
  void Fail(absl::string_view cause);

  EventLoop& loop_;
  Agent& agent_;
  const PmixOptions options_;
  const std::function<void(int task)> on_task_lost_;
  PmixFrontEnd front_end_;
  Gate gate_;
  TaskCpus cpus_;
  std::vector<std::pair<std::string, std::string>> variables_;
  UniqueFd store_is_ready_;  // An eventfd, if the tasks must wait for that.

  // The link closes, then the host is waited for, then the files go. So these keep this order.
  StepFiles files_;
  std::unique_ptr<HostProcess> host_;
  Links links_;
  LinkId link_ = kNoLink;
  bool started_ = false;
  bool has_had_client_ = false;
  bool ready_ = false;
  UniqueFd held_connection_;  // The gate is paused while the host cannot take this.
  // These stay open if the host dies. Its clients would fail first and be taken for the cause, or
  // run on as jobs of one rank.
  std::map<int, std::unique_ptr<EventLoop::Watch>> passed_connections_;
  bool reported_stranger_ = false;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_SERVICE_H_
