#ifndef WIREUP_PMI2_PMIX_HOST_FETCHES_H_
#define WIREUP_PMI2_PMIX_HOST_FETCHES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "pmi2/io/event_loop.h"
#include "pmi2/pmix/host/agent_link.h"
#include "pmi2/pmix/host/clients.h"
#include "pmi2/pmix/host/jobs.h"

namespace wireup::pmi {

// Carries what a rank has committed to another node that asks for it. Use it on the loop's thread
// only.
class Fetches {
 public:
  // All must outlive it.
  Fetches(EventLoop& loop, const OwnJob& own, AgentLink& agent, Jobs& jobs, const Clients& clients)
      : loop_(loop), own_(own), agent_(agent), jobs_(jobs), clients_(clients) {}

  // It waits for the owner's first commit, without limit if `timeout_seconds` is 0.
  void Fetch(const pmix_proc_t& owner, uint32_t timeout_seconds, OnData done);

  // From another node.
  void OnQuestion(const proto::Question& question);

  // Fails the fetches that wait for a task which will never commit.
  void FailHopeless();

 private:
  struct Fetching {
    proto::Question question;
    OnData done;  // Null once it has been called.
    std::string data;

    void Finish(pmix_status_t status);
  };

  void AskOwner(const std::shared_ptr<Fetching>& fetching);
  void OnCommitted(uint64_t ticket, bool found, std::string data);
  void SendPiece(uint64_t ticket, std::string data);

  EventLoop& loop_;
  const OwnJob& own_;
  AgentLink& agent_;
  Jobs& jobs_;
  const Clients& clients_;
  std::map<uint64_t, int> awaited_tasks_;  // By ticket.
  std::map<uint64_t, std::string> rests_;  // Of answers that did not fit into one piece.
  uint64_t last_rest_ = 0;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_FETCHES_H_
