#ifndef WIREUP_PMI2_CORE_LEADER_PMIX_REQUESTS_H_
#define WIREUP_PMI2_CORE_LEADER_PMIX_REQUESTS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "pmi2/core/network.h"
#include "pmi2/core/pmix.pb.h"

namespace wireup::pmi {

inline constexpr size_t kMaxPmixNames = 65536;
// Of all published names together, and of the data of one collective.
inline constexpr size_t kMaxPmixBytes = size_t{16} << 20;
// Waiting lookups, and likewise open collectives.
inline constexpr size_t kMaxPmixWaits = 65536;

// What the PMIx hosts of a job, and of all that it spawned, ask of the first job's leader:
// published names, lost ranks, and collectives other than a round. Thread-compatible.
class PmixRequests {
 public:
  // `network` must outlive it. `is_running` is given a job's id.
  PmixRequests(Network& network, std::function<bool(const std::string&)> is_running)
      : network_(network), is_running_(std::move(is_running)) {}

  // Answers it, now or later.
  void OnQuestion(LinkId from, const proto::Question& question);

  // Fails the collectives that need a job which no longer runs.
  void OnJobEnded();

  void OnLoss(const proto::Loss& loss);

  bool Publishes(const std::string& key) const { return names_.contains(key); }
  void Remove(const std::string& key);
  // Nobody reads their answers any more, so they must not take a name.
  void DropLookups(LinkId from) {
    lookups_.remove_if([from](const Lookup& lookup) { return lookup.asker.link == from; });
  }

  void OnTick();
  bool wants_ticks() const;

 private:
  using Request = proto::pmix::Request;
  using Response = proto::pmix::Response;

  struct Asker {
    LinkId link;
    uint64_t question;
  };

  struct Lookup {
    Asker asker;
    Request::Lookup request;
    int64_t ticks_left;  // 0 if it may wait for ever, as in the next.
  };

  struct Collective {
    std::vector<Asker> askers;
    std::vector<std::string> jobs;
    uint64_t members = 0;
    uint64_t arrived = 0;
    std::set<uint32_t> counted;  // In a tolerant fence only: the ranks that have come or gone.
    std::string data;
    bool too_large = false;
    int64_t ticks_left = 0;
  };

  Response::Outcome Publish(const Request::Publish& request);
  Response::Outcome Unpublish(const Request::Unpublish& request);
  // False if it has to wait.
  bool TryToAnswer(const Lookup& lookup);
  void Enter(const Asker& asker, const Request::Collective& part, int64_t ticks);
  // False if it has to wait.
  bool TryToFinish(Collective& collective);
  void AwaitLosses(const Asker& asker, size_t known);
  void Close(const std::string& key, Response::Outcome outcome);
  bool FailIfJobEnded(const Collective& collective);
  void Answer(const std::vector<Asker>& askers, Response::Outcome outcome, Response response = {});

  Network& network_;
  const std::function<bool(const std::string&)> is_running_;
  std::map<std::string, proto::pmix::Name> names_;
  size_t name_bytes_ = 0;
  std::list<Lookup> lookups_;
  std::map<std::string, Collective> collectives_;
  std::set<std::string> abandoned_;  // Keys of collectives.
  uint64_t last_context_id_ = 0;

  std::map<std::string, std::set<uint32_t>> gone_;  // By job.
  std::vector<proto::pmix::Process> lost_;          // Those of them that did not finalize.
  std::vector<std::pair<Asker, size_t>> loss_waits_;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_PMIX_REQUESTS_H_
