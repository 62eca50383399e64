#ifndef WIREUP_PMI2_CORE_LEADER_OTHER_STEPS_H_
#define WIREUP_PMI2_CORE_LEADER_OTHER_STEPS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pmi2/core/leader/open_mpi_ports.h"
#include "pmi2/core/leader/pmix_requests.h"
#include "pmi2/core/leader/spawned_jobs.h"
#include "pmi2/core/leader/step_links.h"
#include "pmi2/pmix/names.h"

namespace wireup::pmi {

// Lets a job and its spawns connect to the allocation's other steps. It passes on to them:
//   - a question about one of their jobs, or about a port that one has opened;
//   - a lookup of a name that is not published here, to each in turn;
//   - a collective across steps, to the first of them by name.
// It also tells a job when a step that is connected to it has failed. Thread-compatible.
class OtherSteps {
 public:
  class Delegate {
   public:
    virtual ~Delegate() = default;
    // Answers a question as if there were no other step.
    virtual void Serve(LinkId from, const proto::Question& question) = 0;
    virtual void OnPeerLost(const proto::Departure& departure) = 0;
  };

  // All must outlive it.
  OtherSteps(const proto::Job& job, const SpawnedJobs& spawned_jobs, PmixRequests& pmix,
             LeaderHost& host, Delegate& delegate);

  // From this job or one of its spawns. It ends with another step or with the delegate.
  void OnQuestion(LinkId from, const proto::Question& question);

  // These three are as in StepLinks.
  void OnCall(const proto::Inquiry& call);
  void OnAccepted(LinkId link) { links_.OnAccepted(link); }
  void OnStepsCalled(const std::vector<std::string>& steps);

  // The next two take only such links.
  bool Has(LinkId link) const { return links_.Has(link); }
  void OnMessage(LinkId link, const proto::Message& message);
  void OnLinkLost(LinkId link, absl::string_view cause);

  // A rank of this job has left without finalize.
  void Announce(const proto::Departure& departure);
  void OnJobFailed(const std::string& cause);
  void SayGoodbye() const { links_.SendToAll(GoodbyeMessage()); }

  void OnTick();
  bool wants_ticks() const { return links_.wants_ticks(); }

  // Whether `job` is this one or a spawn of it.
  bool IsOwn(const std::string& job) const { return StepOf(job) == job_.id(); }
  bool HasEnded(const std::string& job) const {
    return ended_.contains(StepOf(job)) && !links_.ByJob().contains(StepOf(job));
  }

 private:
  struct Errand {
    LinkId from;
    proto::Question question;
    std::string step;  // One of these three says who can answer.
    std::optional<PortKey> port;
    std::string name;
    std::set<std::string> asked;
    LinkId at = kNoLink;  // Where it is being asked now.
    uint64_t search = 0;
  };

  struct Connections {
    std::set<std::string> members;  // Of each.
    uint64_t program = 0;           // Ours, that made the last.
  };

  std::string StepOf(const std::string& job) const;
  // It leaves `errand` as it is if the answer is here.
  void Address(const proto::Question& question, Errand& errand);
  // Notes a connect or disconnect, and returns the step that holds the collective, or "" for this.
  std::string Enter(const proto::pmix::Request::Collective& collective);
  bool IsOwnPort(const PortKey& key) const;
  void Advance();
  // Whether the errand is over.
  bool Pursue(uint64_t id, Errand& errand);
  // False if no step that has a link is left to ask.
  bool AskNext(uint64_t id, Errand& errand);
  void GiveUp(const Errand& errand);
  void OnAnswer(LinkId link, const proto::Answer& answer);
  void ServeStep(LinkId link, const proto::Question& question);
  void Connect(const std::string& step, const std::string& members);
  void OnDeparture(const std::string& step, const proto::Departure& departure);
  void Unlink(LinkId link);

  const proto::Job& job_;
  const Namespaces namespaces_;
  const SpawnedJobs& spawned_jobs_;
  PmixRequests& pmix_;
  LeaderHost& host_;
  Delegate& delegate_;
  StepLinks links_;
  PortQueues ports_;

  std::map<uint64_t, Errand> errands_;  // By the id under which each is passed on.
  uint64_t last_id_ = 0;
  std::map<std::string, Connections> connections_;  // By step.
  std::set<std::string> ended_;
  std::string blamed_;  // The last step that failed. Its failure must not come back to it as ours.
  uint64_t program_ = 1;
  std::string missed_name_;  // What the last lookup asked for, if no step had it.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_OTHER_STEPS_H_
