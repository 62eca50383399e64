#ifndef WIREUP_PMI2_CORE_TASK_SERVER_H_
#define WIREUP_PMI2_CORE_TASK_SERVER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "pmi2/core/exchange.h"
#include "pmi2/core/messages.pb.h"
#include "pmi2/core/pair_log.h"
#include "pmi2/store/key_store.h"
#include "pmi2/wire/decoder.h"
#include "pmi2/wire/reply.h"
#include "wireup/job.h"

namespace wireup::pmi {

// A task with this much unread is not served until it reads.
inline constexpr size_t kMaxUnreadReplyBytes = size_t{64} << 10;
// Requests of one task that wait for other ranks or for the leader.
inline constexpr int kMaxDeferredRequests = 64;
inline constexpr size_t kMaxNodeAttributes = 65536;
inline constexpr size_t kMaxNameBytes = 1024;
// With its closing zero. MPICH 4.0 takes this many bytes from the room for its values.
inline constexpr size_t kMaxJobIdBytes = 64;
// What the members of one group barrier may have put since the last fence.
inline constexpr size_t kMaxGroupBytes = size_t{16} << 20;
inline constexpr int kMaxTraceLines = 100000;

// What a launcher knows about one node of a job.
struct NodeFacts {
  std::string name;
  std::vector<TaskPlace> tasks;
  uint16_t port = 0;  // On which the agent's children can reach it.
  std::map<std::string, std::string> attributes;
};

struct TaskExit {
  int wait_status = 0;  // As from waitpid.
  // The launcher signalled the whole job, so the other ranks are left to end in their own time.
  bool expected = false;
};

// The way to a node's tasks, which are numbered as in NodeFacts. No call blocks or calls back.
class TaskPort {
 public:
  virtual ~TaskPort() = default;

  // With `share_store`, the store's descriptor travels with the reply.
  virtual void Reply(int task, absl::string_view bytes, bool share_store) = 0;

  virtual size_t UnreadBytes(int task) const = 0;

  // The value of the job attribute PMI_netinfo_of_task.
  virtual std::string DescribeInterfaces() = 0;
};

// Answers the PMI requests of one node's tasks (see commands.cc), and keeps track of where each
// task stands. It knows nothing of other nodes. Thread-compatible.
//
// Events only record; Run() does the work. That keeps a reply from starting the next request in
// the middle of the one that caused it.
class TaskServer {
 public:
  class Delegate {
   public:
    virtual ~Delegate() = default;
    virtual void TellLeader(const proto::Message& message) = 0;
    virtual void Fail(absl::string_view message, uint32_t exit_status) = 0;
  };

  // All arguments must outlive it.
  TaskServer(const proto::Job& job, const NodeFacts& node, KeyStore& store, TaskPort& port,
             Delegate& delegate);

  void OnBytes(int task, absl::string_view bytes);
  void OnRepliesRead(int task) { runnable_.push_back(task); }
  void OnAnswer(const proto::Answer& answer);
  void OnLeaderLost();
  void OnTick();

  // The task has exited or, if `exit` is empty, only closed its connection. Once for each task.
  proto::Departure OnGone(int task, const std::optional<TaskExit>& exit);

  // Serves every request that can be served.
  void Run();

  // Whether the task's next bytes are of any use yet.
  bool WantsBytes(int task) const { return !tasks_[task].stalled; }

  bool HasFinalized(int task) const { return tasks_[task].phase == Phase::kFinalized; }

  // The round that the tasks are entering: a fence, or a ring if ring_stretch() is there.
  bool any_in_round() const { return in_round_ > gone_in_round_; }
  bool all_in_round() const { return in_round_ == tasks_.size(); }
  std::optional<proto::Stretch> ring_stretch() const;
  PairLog& puts() { return puts_; }
  void FinishRound(const Exchange::Outcome& outcome);
  std::vector<uint32_t> RanksNotInRound() const;

  bool any_in_group_barrier() const { return in_group_barriers_ > 0; }
  uint64_t barriers_passed() const { return barriers_passed_; }

  // Between init and finalize, that is.
  bool any_active() const { return active_ > 0; }
  bool all_gone() const { return gone_ == tasks_.size(); }
  bool awaits_leader() const { return !questions_.empty(); }
  bool wants_ticks() const { return abort_.has_value(); }

 private:
  enum class Phase : uint8_t { kNew, kActive, kFinalized };

  // A reply that is owed.
  struct Deferred {
    int task;
    bool blocks;  // The task is not threaded, so its later requests wait their turn.
    Reply reply;
  };

  struct Task {
    RequestDecoder decoder;
    Phase phase = Phase::kNew;
    bool gone = false;
    bool stalled = false;  // It has sent a request that cannot be served yet.
    bool blocked = false;
    int deferred = 0;
    std::optional<Deferred> round_reply;
    std::string own_puts;  // Since the last fence; kept for group barriers only.
    proto::Spawn spawn;    // PMI-1's blocks so far.
    absl::Status spawn_status;
  };

  // One request being served. A handler fills the reply, which is then sent, or defers it.
  struct Call {
    int index;
    Task& task;
    const Request& request;
    Reply reply;
    bool answer_now = true;
    bool share_store = false;
  };

  struct Command;
  using AnswerHandler = std::function<void(const proto::Answer&, Reply&)>;

  struct Asked {
    Deferred deferred;
    AnswerHandler on_answer;
  };

  // An abort without an exit code. The code is that with which the task is about to exit.
  struct Abort {
    int task;
    std::string message;
    int ticks_left;
  };

  // task_server.cc
  void Serve(int index);
  bool MustWait(int index, const Request& request) const;
  void Dispatch(int index, const Request& request);
  void Send(int index, Reply& reply, bool share_store = false);
  bool CanDefer(Call& call);
  Deferred Defer(Call& call);
  void Resolve(Deferred& deferred);
  void Ask(Call& call, proto::Question question, AnswerHandler on_answer = nullptr);
  void EnterRound(Call& call, bool is_ring);
  void SetPhase(Task& task, Phase phase);
  void CheckAttributeWaits();
  void Trace(int index, absl::string_view arrow, absl::string_view bytes);
  void FailOn(int index, absl::string_view what, uint32_t exit_status = 1);
  std::string Who(int index) const;

  // commands.cc
  static const Command* FindCommand(const Request& request);
  void Init(Call& call);
  void FullInit(Call& call);
  void Finalize(Call& call);
  void AbortJob(Call& call);
  void GetMaxes(Call& call);
  void GetAppnum(Call& call);
  void GetUniverseSize(Call& call);
  void GetJobId(Call& call);
  void GetRanksToHosts(Call& call);
  void GetJobAttribute(Call& call);
  void Put(Call& call);
  void Get(Call& call);
  void Fence(Call& call);
  void GroupBarrier(Call& call, absl::string_view group);
  void Ring(Call& call);
  void PutNodeAttribute(Call& call);
  void GetNodeAttribute(Call& call);
  void Publish(Call& call);
  void Unpublish(Call& call);
  void Lookup(Call& call);
  void Spawn(Call& call);
  void Connect(Call& call);
  void Disconnect(Call& call);
  void OfferStore(Call& call) const;
  std::optional<absl::string_view> Mapping(Protocol protocol) const;

  const proto::Job& job_;
  const NodeFacts& node_;
  KeyStore& store_;
  TaskPort& port_;
  Delegate& delegate_;

  std::vector<Task> tasks_;
  std::vector<int> runnable_;
  size_t active_ = 0;
  size_t gone_ = 0;

  PairLog puts_;
  size_t in_round_ = 0;
  size_t gone_in_round_ = 0;
  std::vector<proto::Stretch> stretches_;  // By task in a ring; empty in a fence.
  size_t in_group_barriers_ = 0;
  uint64_t barriers_passed_ = 0;

  absl::flat_hash_map<std::string, std::string> node_attributes_;
  absl::flat_hash_map<std::string, std::vector<Deferred>> attribute_waits_;

  absl::flat_hash_map<uint64_t, Asked> questions_;
  uint64_t last_question_ = 0;

  std::optional<Abort> abort_;
  int trace_lines_ = 0;
};

struct TaskServer::Command {
  absl::string_view pmi1_name;
  absl::string_view pmi1_reply;
  absl::string_view pmi2_name;
  void (TaskServer::*handler)(Call&);
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_TASK_SERVER_H_
