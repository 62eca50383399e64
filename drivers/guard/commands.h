// Carries out what root on this host asks of the service, through client.h.

#ifndef WIREUP_DRIVERS_GUARD_COMMANDS_H_
#define WIREUP_DRIVERS_GUARD_COMMANDS_H_

#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "common/unique_fd.h"
#include "drivers/guard/cluster.h"
#include "drivers/guard/context.h"
#include "drivers/guard/refusal_log.h"
#include "drivers/guard/responder.h"

namespace wireup::guard {

class Commands {
 public:
  // All must outlive this. `worker` may wait for slurmctld and the resolver.
  Commands(Context& context, const Cluster& cluster, Worker& worker, const RefusalLog& refusals,
           const Responder& responder)
      : context_(context),
        cluster_(cluster),
        worker_(worker),
        refusals_(refusals),
        responder_(responder) {}

  absl::Status Listen();
  int fd() const { return listener_.get(); }

  // Takes one client. READ_CLAIMS is left to `read_claims`.
  void Accept(const std::function<void()>& read_claims);

 private:
  // Sends the outcome when it goes.
  class Reply;

  void ListJobs(const std::shared_ptr<Reply>& reply);
  void AskControllers(const std::shared_ptr<Reply>& reply);

  Context& context_;
  const Cluster& cluster_;
  Worker& worker_;
  const RefusalLog& refusals_;
  const Responder& responder_;
  UniqueFd listener_;
};

}  // namespace wireup::guard

#endif  // WIREUP_DRIVERS_GUARD_COMMANDS_H_
