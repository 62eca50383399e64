#ifndef WIREUP_PMI2_CORE_LEADER_SPAWNED_JOBS_H_
#define WIREUP_PMI2_CORE_LEADER_SPAWNED_JOBS_H_

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "pmi2/core/leader/leader_host.h"
#include "pmi2/core/leader/slot_map.h"

namespace wireup::pmi {

inline constexpr size_t kMaxPublishedNames = 65536;
inline constexpr size_t kMaxSpawnedJobs = 1024;  // Running or waiting at one time.

// What a job shares with all that it spawned, directly or not: published names, task slots and the
// list of jobs. It lives in the first job's leader. Thread-compatible.
class SpawnedJobs {
 public:
  // `first` and `host` must outlive it.
  SpawnedJobs(const proto::Job& first, SlotMap slots, int spawn_timeout_seconds, LeaderHost& host);

  // Answers a publish, unpublish, lookup or spawn; a spawn once its tasks all run.
  void OnQuestion(LinkId from, const proto::Question& question);

  // From a spawned job's leader.
  void OnStarted(LinkId link);
  // Whether the failure ends all the jobs. Before the job has started it only fails the spawn.
  bool OnFailure(LinkId link, absl::string_view message);

  void OnGoodbye(LinkId link) { jobs_.at(link).said_goodbye = true; }

  // Why the jobs cannot go on, if the launcher died in mid-job.
  std::optional<std::string> OnLauncherExit(LinkId link, std::optional<int> exit_status);

  // Slurm starts no step in a suspended job, so the time of the next ticks is not counted.
  void OnSuspended() { suspended_ticks_ = 2; }
  void OnTick();
  bool wants_ticks() const;

  // Ends every spawned job.
  void End();

  // The id of the job whose leader is at the other end, or null.
  const std::string* JobAt(LinkId link) const;
  LinkId LinkTo(absl::string_view job) const;

  std::vector<std::string> Ids() const;
  bool Publishes(const std::string& name) const { return names_.contains(name); }

  bool any_running() const { return !jobs_.empty(); }

  // The highest of those of the spawned jobs that started and have ended.
  int exit_status() const { return exit_status_; }

 private:
  struct Request {
    LinkId from;
    proto::Question question;
    int ticks = 0;
  };

  struct Job {
    std::string id;
    SlotMap::Placement placement;
    std::optional<Request> request;  // Until it is answered.
    bool started = false;
    bool said_goodbye = false;
    int ticks_until_kill = -1;
  };

  proto::Message ServeName(const proto::Question& question);
  // False if the request has to wait for slots.
  bool TryToLaunch(const Request& request, bool may_wait);
  absl::Status Launch(const Request& request, const SlotMap::Placement& placement);
  void Refuse(const Request& request, absl::string_view reason);
  void Abandon(LinkId link, Job& job, absl::string_view reason);

  const proto::Job& first_;
  SlotMap slots_;
  const SlotMap slots_at_best_;
  const int spawn_timeout_seconds_;
  LeaderHost& host_;

  absl::flat_hash_map<std::string, std::string> names_;
  std::list<Request> waiting_;
  std::map<LinkId, Job> jobs_;
  uint64_t jobs_launched_ = 0;
  int exit_status_ = 0;
  int suspended_ticks_ = 0;
  bool ended_ = false;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_LEADER_SPAWNED_JOBS_H_
