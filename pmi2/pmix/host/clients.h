#ifndef WIREUP_PMI2_PMIX_HOST_CLIENTS_H_
#define WIREUP_PMI2_PMIX_HOST_CLIENTS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pmi2/io/event_loop.h"
#include "pmi2/pmix/host/agent_link.h"
#include "pmi2/pmix/host/gatherings.h"
#include "pmi2/pmix/host/jobs.h"
#include "pmi2/pmix/host/stream.h"
#include "pmi2/pmix/host/wire.h"

namespace wireup::pmi {

// Relays between the node's clients and libpmix, and tells the agent where each task stands. A task
// may have several clients, at once or in turn. Use it on the loop's thread only.
//
// libpmix sees only clients that behave well. Each is the job's user, since the kernel has vouched
// for it; each enters a collective together with the other members; and each finalizes and leaves
// while libpmix has no collective, whenever and however its program ended.
class Clients final : private Gatherings::Port {
 public:
  // All four must outlive it.
  Clients(EventLoop& loop, const OwnJob& own, AgentLink& agent, Collectives& collectives);

  // A connection of the job's user. One that is silent or garbled affects no other.
  void OnConnection(UniqueFd connection);

  // The task has exited.
  void OnGone(int task);

  bool NeverCommits(int task) const { return tasks_[task].gone && !tasks_[task].has_committed; }

  // Whether libpmix may have yet to remove files for a client.
  bool any_unfinished() const;

 private:
  struct Task {
    int active_clients = 0;
    bool has_committed = false;
    bool gone = false;
  };

  struct Client {
    // In this order.
    enum class Stage : uint8_t {
      kSilent,
      kGreeted,
      kActive,
      kLeft,        // Its program has finalized or died.
      kFinalizing,  // libpmix has been told.
      kFinalized,
      kClosing,
      kClosed,
    };

    uint64_t id = 0;
    Stage stage = Stage::kSilent;
    int task = 0;
    Encoding encoding = Encoding::kCompact;
    std::optional<Stream> program;
    std::optional<Stream> libpmix;
    int open_calls = 0;
    // The tag of each open get of a value on this node, and the task that owns it.
    std::map<uint32_t, int> local_gets;
  };

  // The calls of one collective, on their way through libpmix.
  struct Batch {
    std::vector<Call> calls;
    std::function<void()> done;
    size_t unanswered = 0;
  };

  // Gatherings::Port
  void Answer(const Call& call, pmix_status_t status) override;
  void PassToLibpmix(std::vector<Call> calls, std::function<void()> done) override;

  size_t OnProgramInput(Client& client, absl::string_view bytes);
  size_t OnGreeting(Client& client, absl::string_view bytes);
  void OnRequest(Client& client, absl::string_view message);
  void Commit(Client& client, std::string message);
  void OnProgramEnd(Client& client);
  size_t OnLibpmixInput(Client& client, absl::string_view bytes);
  void AnswerLocalGet(Client& client, int owner, absl::string_view answer);
  void OnLibpmixEnd(Client& client);
  void Leave(Client& client, std::optional<uint32_t> finalize_tag);
  void EndCall(Client& client);
  void FinalizeIfIdle(Client& client);
  void Advance();
  void Reply(uint64_t id, uint32_t tag, pmix_status_t status);
  void Forget(uint64_t id);

  EventLoop& loop_;
  const OwnJob& own_;
  AgentLink& agent_;
  Gatherings gatherings_;
  std::vector<Task> tasks_;

  std::map<uint64_t, Client> clients_;
  uint64_t last_id_ = 0;
  std::set<uint64_t> silent_;
  std::vector<uint64_t> finalized_;
  int closing_ = 0;
  std::vector<std::shared_ptr<Batch>> unsent_;
  std::map<std::pair<uint64_t, uint32_t>, std::shared_ptr<Batch>> sent_;  // By client and tag.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_CLIENTS_H_
