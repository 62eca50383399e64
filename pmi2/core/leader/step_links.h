#ifndef WIREUP_PMI2_CORE_LEADER_STEP_LINKS_H_
#define WIREUP_PMI2_CORE_LEADER_STEP_LINKS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmi2/core/leader/leader_host.h"

namespace wireup::pmi {

// A leader's links to those of the allocation's other steps. None is made before a search, in which
// the launcher asks each other step to dial this one. Thread-compatible.
class StepLinks {
 public:
  // Both must outlive it.
  StepLinks(const proto::Job& job, LeaderHost& host) : job_(job), host_(host) {}

  // Asks for a search that begins now or later, and returns its number.
  uint64_t Search();
  // Whether each step that it called has greeted, or has had its time.
  bool HasFinished(uint64_t search) const { return called_ >= search && awaited_.empty(); }
  // The launcher has passed the call on to these.
  void OnStepsCalled(const std::vector<std::string>& steps);

  // Another step searches.
  void OnCall(const proto::Inquiry& call);
  void OnAccepted(LinkId link) { links_[link] = {}; }
  void OnGreeting(LinkId link, const proto::StepGreeting& greeting);
  // The job at the other end, unless another link still leads there.
  std::optional<std::string> Forget(LinkId link);

  void OnTick();
  bool wants_ticks() const { return resting_ || !awaited_.empty(); }

  bool Has(LinkId link) const { return links_.contains(link); }
  // Empty before the greeting.
  const std::string& JobAt(LinkId link) const { return links_.at(link).job; }
  // One link for each job, spawned ones too.
  std::map<std::string, LinkId> ByJob() const;
  void SendToAll(const proto::Message& message) const;

 private:
  struct Peer {
    std::string job;
    std::string step;  // The launcher's name for it, which differs if the job was spawned.
  };

  void SearchIfDue();

  const proto::Job& job_;
  LeaderHost& host_;
  std::map<LinkId, Peer> links_;
  std::map<std::string, int> awaited_;  // The ticks that each has left.
  uint64_t wanted_ = 0;                 // These three count searches.
  uint64_t begun_ = 0;
  uint64_t called_ = 0;
  bool resting_ = false;  // A program that polls for a name must not flood the scheduler.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_STEP_LINKS_H_
