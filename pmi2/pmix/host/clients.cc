#include "pmi2/pmix/host/clients.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "pmi2/io/sockets.h"
#include "pmi2/pmix/host/listener_hooks.h"

namespace wireup::pmi {
namespace {

using Kind = ClientRequest::Kind;
using proto::pmix::Event;

// Beyond one for each task. The oldest makes way.
constexpr size_t kMaxSilentClients = 256;

// Clients count their tags up from 100, and never reach this one.
constexpr uint32_t kFinalizeTag = UINT32_MAX - 1;

constexpr char kNoRoom[] = "the PMIx host has no room for another connection";

// The size of the message with which `bytes` begin, or 0 if it is not whole.
size_t WholeMessageBytes(absl::string_view bytes) {
  return bytes.size() >= kHeaderBytes && bytes.size() >= MessageBytes(bytes) ? MessageBytes(bytes)
                                                                             : 0;
}

}  // namespace

Clients::Clients(EventLoop& loop, const OwnJob& own, AgentLink& agent, Collectives& collectives)
    : loop_(loop),
      own_(own),
      agent_(agent),
      gatherings_(loop, own, agent, collectives, *this),
      tasks_(own.tasks.size()) {}

void Clients::OnConnection(UniqueFd connection) {
  if (silent_.size() >= tasks_.size() + kMaxSilentClients) Forget(*silent_.begin());
  Client& client = clients_[++last_id_];
  client.id = last_id_;
  silent_.insert(client.id);
  client.program.emplace(
      loop_, std::move(connection),
      [this, &client](absl::string_view bytes) { return OnProgramInput(client, bytes); },
      [this, &client] { OnProgramEnd(client); });
  if (!client.program->is_open()) agent_.Fail(kNoRoom);
}

void Clients::OnGone(int task) {
  tasks_.at(task).gone = true;
  gatherings_.OnGone(task);
  if (!NeverCommits(task)) return;
  for (auto& [id, client] : clients_) {
    for (const auto& [tag, owner] : client.local_gets) {
      if (owner == task) Reply(id, tag, PMIX_ERR_NOT_FOUND);
    }
  }
}

bool Clients::any_unfinished() const {
  return std::ranges::any_of(clients_, [](const auto& entry) {
    return entry.second.stage >= Client::Stage::kActive &&
           entry.second.stage < Client::Stage::kFinalized;
  });
}

void Clients::Answer(const Call& call, pmix_status_t status) {
  Reply(call.client, TagOf(call.message), status);
  EndCall(clients_.at(call.client));
}

void Clients::PassToLibpmix(std::vector<Call> calls, std::function<void()> done) {
  const size_t count = calls.size();
  unsent_.push_back(std::make_shared<Batch>(Batch{std::move(calls), std::move(done), count}));
  Advance();
}

size_t Clients::OnProgramInput(Client& client, absl::string_view bytes) {
  if (client.stage == Client::Stage::kSilent) return OnGreeting(client, bytes);
  if (client.stage != Client::Stage::kActive) return bytes.size();
  const size_t size = WholeMessageBytes(bytes);
  if (size > 0) OnRequest(client, bytes.substr(0, size));
  return size;
}

// libpmix reads a greeting with blocking calls, so it gets only one that is whole.
size_t Clients::OnGreeting(Client& client, absl::string_view bytes) {
  const Greeting greeting = ReadGreeting(bytes, own_.name);
  if (greeting.kind == Greeting::Kind::kIncomplete) return 0;
  const std::optional<int> task = own_.TaskOf(greeting.rank);
  if (greeting.kind == Greeting::Kind::kForeign || !task) {
    Forget(client.id);
    return bytes.size();
  }
  silent_.erase(client.id);
  client.stage = Client::Stage::kGreeted;
  client.task = *task;
  client.encoding = greeting.encoding;
  if (greeting.kind == Greeting::Kind::kTooOld) {
    agent_.Fail(absl::StrCat("rank ", greeting.rank, " has a libpmix from before 2.1"));
    return bytes.size();
  }
  auto ends = SocketPair();
  if (ends.ok()) {
    client.libpmix.emplace(
        loop_, std::move(ends->first),
        [this, &client](absl::string_view input) { return OnLibpmixInput(client, input); },
        [this, &client] { OnLibpmixEnd(client); });
    client.libpmix->Send(WithCredential(greeting, getuid(), getgid()));
    HandToLibpmix(std::move(ends->second));
  }
  if (!client.libpmix || !client.libpmix->is_open()) agent_.Fail(kNoRoom);
  return greeting.size;
}

void Clients::OnRequest(Client& client, absl::string_view message) {
  const ClientRequest request = ReadRequest(message, client.encoding);
  switch (request.kind) {
    case Kind::kOther:
      break;
    case Kind::kFinalize:
      return Leave(client, TagOf(message));
    case Kind::kCommit:
      return Commit(client, std::string(message));
    case Kind::kGet: {
      // libpmix would wait for ever for a rank that exits with no commit.
      const Member& owner = request.members.front();
      const std::optional<int> task = own_.TaskOf(owner.rank);
      if (!task || owner.job != own_.name) break;
      if (NeverCommits(*task)) return Reply(client.id, TagOf(message), PMIX_ERR_NOT_FOUND);
      client.local_gets[TagOf(message)] = *task;
      break;
    }
    case Kind::kJobControl:
      if (!request.file_to_remove.empty()) {
        Event event;
        event.set_file_to_remove(request.file_to_remove);
        agent_.Tell(std::move(event));
      }
      break;
    default:
      ++client.open_calls;
      if (gatherings_.Enter(request, {client.id, client.task, std::string(message)})) return;
      --client.open_calls;
  }
  client.libpmix->Send(message);
}

void Clients::Commit(Client& client, std::string message) {
  tasks_[client.task].has_committed = true;
  if (own_.shares_node) ShareLocalValues(message, client.encoding);
  client.libpmix->Send(message);
}

void Clients::OnProgramEnd(Client& client) {
  if (client.stage == Client::Stage::kActive) Leave(client, std::nullopt);
  if (client.stage == Client::Stage::kSilent || client.stage == Client::Stage::kClosed) {
    Forget(client.id);
  }
}

size_t Clients::OnLibpmixInput(Client& client, absl::string_view bytes) {
  if (client.stage == Client::Stage::kGreeted) {
    if (bytes.size() < kWelcomeBytes) return 0;
    client.stage = Client::Stage::kActive;
    client.program->Send(bytes.substr(0, kWelcomeBytes));
    if (++tasks_[client.task].active_clients == 1) {
      Event event;
      event.set_init(client.task);
      agent_.Tell(std::move(event));
    }
    if (!client.program->is_open()) Leave(client, std::nullopt);
    return kWelcomeBytes;
  }
  const size_t size = WholeMessageBytes(bytes);
  if (size == 0) return 0;
  const uint32_t tag = TagOf(bytes);
  if (tag == kFinalizeTag && client.stage == Client::Stage::kFinalizing) {
    client.stage = Client::Stage::kFinalized;
    finalized_.push_back(client.id);
    Advance();
    return size;
  }
  if (const auto get = client.local_gets.extract(tag)) {
    AnswerLocalGet(client, get.mapped(), bytes.substr(0, size));
  } else {
    client.program->Send(bytes.substr(0, size));
  }
  if (const auto call = sent_.extract({client.id, tag})) {
    EndCall(client);
    if (--call.mapped()->unanswered == 0) {
      Advance();
      call.mapped()->done();
    }
  }
  return size;
}

// libpmix 4 misses a value that came into its shared store while the get was on its way. Told of
// success, the client looks there again.
void Clients::AnswerLocalGet(Client& client, int owner, absl::string_view answer) {
  if (NeverCommits(owner)) return;  // It has had its answer.
  const uint32_t tag = TagOf(answer);
  const bool may_be_missed =
      !own_.store_directory.empty() &&
      answer.substr(kHeaderBytes) ==
          StatusReply(tag, PMIX_ERR_NOT_FOUND, client.encoding).substr(kHeaderBytes);
  may_be_missed ? Reply(client.id, tag, PMIX_SUCCESS) : client.program->Send(answer);
}

// Otherwise the client's connection stays open: Open MPI 5 would run on as a job of one rank.
void Clients::OnLibpmixEnd(Client& client) {
  if (client.stage != Client::Stage::kClosing) {
    return agent_.Fail(absl::StrCat("libpmix turned rank ", own_.tasks[client.task].rank(),
                                    " away; a rank must keep its PMIX_GDS_MODULE"));
  }
  client.stage = Client::Stage::kClosed;
  if (!client.program->is_open()) Forget(client.id);
  --closing_;
  Advance();
}

void Clients::Leave(Client& client, std::optional<uint32_t> finalize_tag) {
  client.stage = Client::Stage::kLeft;
  gatherings_.Withdraw(client.id);
  FinalizeIfIdle(client);
  const auto reply = [this, id = client.id, finalize_tag](const proto::Answer&) {
    if (finalize_tag) Reply(id, *finalize_tag, PMIX_SUCCESS);
  };
  if (--tasks_[client.task].active_clients > 0) return reply({});
  Event event;
  finalize_tag ? event.set_finalize(client.task) : event.set_lost(client.task);
  agent_.Tell(std::move(event), reply);  // The agent must know before the task can exit.
}

void Clients::EndCall(Client& client) {
  --client.open_calls;
  FinalizeIfIdle(client);
}

// libpmix then removes the files that the client asked it to, and sends it nothing more.
void Clients::FinalizeIfIdle(Client& client) {
  if (client.stage != Client::Stage::kLeft || client.open_calls > 0) return;
  client.stage = Client::Stage::kFinalizing;
  client.libpmix->Send(FinalizeRequest(kFinalizeTag, client.encoding));
}

// When a connection closes, libpmix takes its rank out of every collective that it has. So it gets
// either closes or collectives, never both at once.
void Clients::Advance() {
  if (sent_.empty()) {
    for (const uint64_t id : std::exchange(finalized_, {})) {
      Client& client = clients_.at(id);
      client.stage = Client::Stage::kClosing;
      client.libpmix->StopSending();
      ++closing_;
    }
  }
  if (closing_ > 0) return;
  for (const std::shared_ptr<Batch>& batch : std::exchange(unsent_, {})) {
    for (const Call& call : batch->calls) {
      sent_[{call.client, TagOf(call.message)}] = batch;
      clients_.at(call.client).libpmix->Send(call.message);
    }
  }
}

void Clients::Reply(uint64_t id, uint32_t tag, pmix_status_t status) {
  const auto found = clients_.find(id);
  if (found == clients_.end()) return;
  found->second.program->Send(StatusReply(tag, status, found->second.encoding));
}

// Deferred, because one of the client's streams may be calling.
void Clients::Forget(uint64_t id) {
  silent_.erase(id);
  clients_.at(id).stage = Client::Stage::kClosed;
  loop_.After({}, [this, id] { clients_.erase(id); });
}

}  // namespace wireup::pmi
