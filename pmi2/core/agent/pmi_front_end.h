#ifndef WIREUP_PMI2_CORE_AGENT_PMI_FRONT_END_H_
#define WIREUP_PMI2_CORE_AGENT_PMI_FRONT_END_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "pmi2/core/agent/front_end.h"
#include "pmi2/core/agent/rank_table.h"
#include "pmi2/core/messages.pb.h"
#include "pmi2/store/key_store.h"
#include "pmi2/wire/decoder.h"
#include "pmi2/wire/reply.h"

namespace wireup::pmi {

// The way to the PMI sockets of a node's clients. No call blocks or calls back.
class TaskPort {
 public:
  virtual ~TaskPort() = default;

  // With `share_store`, the store's descriptor travels with the reply.
  virtual void Reply(int client, absl::string_view bytes, bool share_store) = 0;

  virtual size_t UnreadBytes(int client) const = 0;

  // Ends what the client can read.
  virtual void HangUp(int /*client*/) {}

  // The value of the job attribute PMI_netinfo_of_task.
  virtual std::string DescribeInterfaces() = 0;
};

// Answers the PMI-1 and PMI-2 requests of one node's tasks. This file's source queues requests and
// replies; pmi_commands.cc has the commands. Thread-compatible.
//
// A client is one connection. Each task has the client of its own number, and in a lone job each
// program that dials PMI_PORT is a further one.
//
// Events only record; Run() does the work. That keeps a reply from starting the next request in
// the middle of the one that caused it.
class PmiFrontEnd final : public FrontEnd {
 public:
  // All arguments must outlive it.
  PmiFrontEnd(AgentServices& agent, RankTable& ranks, KeyStore& store, TaskPort& port);

  // For a lone job. Nothing if it has too many.
  std::optional<int> AddClient();
  // Of such a client, whose number may then be used again.
  void OnClosed(int client);

  void OnBytes(int client, absl::string_view bytes);
  void OnRepliesRead(int client) { runnable_.push_back(client); }
  // Serves an abort or finalize that the task sent before it went.
  void OnGone(int task) { Serve(task); }

  // The job has failed. Only an abort or finalize is still heard.
  void Stop() { stopped_ = true; }

  // Serves every request that can be served.
  void Run();

  // Whether the client's next bytes are of any use yet.
  bool WantsBytes(int client) const { return !clients_[client].stalled; }
  bool HasGreeted(int client) const { return clients_[client].greeted; }

  ChunkList TakeContribution() override;
  absl::Status OnRoundData(absl::string_view chunks) override;
  void OnRoundDone() override;

 private:
  // A reply that is owed.
  struct Deferred {
    int client;
    bool blocks;  // The client is not threaded, so its later requests wait their turn.
    Reply reply;
  };

  struct Client {
    RequestDecoder decoder;
    bool greeted = false;  // Its init was accepted.
    bool active = false;   // Between init and finalize.
    bool closed = false;
    bool stalled = false;  // It has sent a request that cannot be served yet.
    bool blocked = false;
    int deferred = 0;
    std::optional<Deferred> round_reply;
    std::string own_puts;  // Since the last fence; kept for group barriers only.
    // What it has put in a lone job, whose programs all use the same keys.
    absl::flat_hash_map<std::string, std::string> lone_values;
    proto::Spawn spawn;  // PMI-1's blocks so far.
    absl::Status spawn_status;
  };

  // One request being served. A handler fills the reply, which is then sent, or defers it.
  struct Call {
    int index;
    Client& client;
    int task;
    const Request& request;
    Reply reply;
    bool answer_now = true;
    bool share_store = false;
  };

  struct Command;
  using ReplyFiller = std::function<void(const proto::Answer&, Reply&)>;

  int TaskOf(int client) const { return job_.lone() ? 0 : client; }
  bool IsGone(int client) const {
    return stopped_ || clients_[client].closed || ranks_.gone(TaskOf(client));
  }

  // pmi_front_end.cc
  void Serve(int index);
  bool MustWait(int index, const Request& request) const;
  void Dispatch(int index, const Request& request);
  void Send(int index, Reply& reply, bool share_store = false);
  bool CanDefer(Call& call);
  Deferred Defer(Call& call);
  void Resolve(Deferred& deferred);
  void Ask(Call& call, proto::Question question, ReplyFiller fill = nullptr);
  void EnterRound(Call& call, proto::RoundKind kind);
  absl::Status FillRingReplies();
  void CheckAttributeWaits();
  void Trace(int index, absl::string_view arrow, absl::string_view bytes);

  // pmi_commands.cc
  static const Command* FindCommand(const Request& request);
  void Introduce(Call& call);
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
  std::optional<absl::string_view> Mapping(const Call& call);

  AgentServices& agent_;
  const proto::Job& job_;
  const NodeFacts& node_;
  RankTable& ranks_;
  KeyStore& store_;
  TaskPort& port_;

  std::vector<Client> clients_;
  std::vector<int> runnable_;

  ChunkList puts_;                        // Since the last fence.
  std::vector<proto::RingSegment> ring_;  // By task, while they are in a ring; otherwise empty.
  std::string ring_data_;

  absl::flat_hash_map<std::string, std::string> node_attributes_;
  absl::flat_hash_map<std::string, std::vector<Deferred>> attribute_waits_;

  int trace_lines_ = 0;
  bool stopped_ = false;
};

struct PmiFrontEnd::Command {
  absl::string_view pmi1_name;
  absl::string_view pmi1_reply;
  absl::string_view pmi2_name;
  void (PmiFrontEnd::*handler)(Call&);
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_AGENT_PMI_FRONT_END_H_
