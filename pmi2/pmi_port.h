#ifndef WIREUP_PMI2_PMI_PORT_H_
#define WIREUP_PMI2_PMI_PORT_H_

#include <sys/types.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "pmi2/io/task_channels.h"
#include "pmi2/pmix/gate.h"
#include "wireup/node_agent.h"

namespace wireup::pmi {

// PMI_PORT, which a lone task has in place of PMI_FD: a subprocess often inherits no descriptor.
// Only the job's user gets in. All but EnterTask must be called on the loop's thread, or before it
// starts.
class PmiPort final : private Gate::Delegate {
 public:
  // The first three must outlive it.
  PmiPort(EventLoop& loop, Agent& agent, TaskChannels& channels, uid_t user)
      : agent_(agent), channels_(channels), gate_(loop, user, *this) {}

  absl::Status Open() { return gate_.Open(); }

  // For the task's own process, between fork and exec.
  void EnterTask(TaskSetup& setup) const {
    gate_.ShareTaskNetwork();
    setup.environment.emplace_back("PMI_PORT", absl::StrCat("127.0.0.1:", gate_.port()));
    setup.environment.emplace_back("PMI_ID", "0");
  }

 private:
  void OnAdmitted(UniqueFd connection) override { channels_.AddClient(std::move(connection)); }
  void OnRefused(uid_t /*owner*/) override {}
  void OnGateFailed(const absl::Status& cause) override {
    agent_.services().Fail(absl::StrCat("PMI_PORT failed: ", cause.message()), 1);
    agent_.Advance();
  }

  Agent& agent_;
  TaskChannels& channels_;
  Gate gate_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMI_PORT_H_
