#ifndef WIREUP_PMI2_PMIX_HOST_SERVER_H_
#define WIREUP_PMI2_PMIX_HOST_SERVER_H_

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "pmi2/io/event_loop.h"
#include "pmi2/pmix/host/agent_link.h"
#include "pmi2/pmix/host/clients.h"
#include "pmi2/pmix/host/collectives.h"
#include "pmi2/pmix/host/fetches.h"
#include "pmi2/pmix/host/jobs.h"
#include "pmi2/pmix/host/values.h"

namespace wireup::pmi {

// Does what libpmix asks of its host, with the help of the agent. upcalls.cc brings the requests
// here from libpmix's thread. There is one in a process; use it on the loop's thread only.
class Server {
 public:
  // `loop` and `agent` must outlive it.
  Server(EventLoop& loop, OwnJob own, AgentLink& agent);

  absl::Status Start(pmix_server_module_t& upcalls);
  void OnCommand(const proto::pmix::Command& command);
  // Call it last, once the loop has ended.
  void RemoveFiles();

  void Spawn(proto::Spawn spawn, const std::function<void(pmix_status_t, std::string name)>& done);
  void Abort(int task, int code, const std::string& text, const std::function<void()>& done);

  // These two never change, and may be used on any thread.
  EventLoop& loop() const { return loop_; }
  const OwnJob& own() const { return own_; }

  AgentLink& agent() { return agent_; }
  Collectives& collectives() { return collectives_; }
  Clients& clients() { return clients_; }
  Fetches& fetches() { return fetches_; }

 private:
  void PassOnLosses(uint32_t known);

  EventLoop& loop_;
  const OwnJob own_;
  AgentLink& agent_;
  Jobs jobs_;
  Collectives collectives_;
  Clients clients_;
  Fetches fetches_;
  std::string step_directory_;
};

// The table that leads libpmix's requests to `server`, which must live as long as the process.
pmix_server_module_t& UpcallsFor(Server& server);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_SERVER_H_
