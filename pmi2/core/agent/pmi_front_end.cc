#include "pmi2/core/agent/pmi_front_end.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "pmi2/core/agent/pairs.h"
#include "pmi2/core/limits.h"

namespace wireup::pmi {
namespace {

constexpr size_t kMaxTracedBytes = 300;

bool EntersRound(const Request& request) {
  return request.command == "kvs-fence" || request.command == "ring" ||
         (request.command == "barrier_in" && !request.Find("group"));
}

}  // namespace

PmiFrontEnd::PmiFrontEnd(AgentServices& agent, RankTable& ranks, KeyStore& store, TaskPort& port)
    : agent_(agent),
      job_(agent.job()),
      node_(agent.node()),
      ranks_(ranks),
      store_(store),
      port_(port),
      clients_(node_.tasks.size()) {}

std::optional<int> PmiFrontEnd::AddClient() {
  for (int index = 0; index < std::ssize(clients_); ++index) {
    if (!clients_[index].closed || clients_[index].deferred > 0) continue;
    clients_[index] = Client();
    return index;
  }
  if (clients_.size() > kMaxLoneClients) return std::nullopt;
  clients_.emplace_back();
  return static_cast<int>(clients_.size()) - 1;
}

void PmiFrontEnd::OnBytes(int client, absl::string_view bytes) {
  clients_[client].decoder.Append(bytes);
  runnable_.push_back(client);
}

void PmiFrontEnd::OnClosed(int client) {
  Serve(client);
  clients_[client].closed = true;
  if (clients_[client].active) ranks_.Interrupt(TaskOf(client));
}

void PmiFrontEnd::Run() {
  for (size_t i = 0; i < runnable_.size(); ++i) Serve(runnable_[i]);  // NOLINT: it grows.
  runnable_.clear();
  if (!attribute_waits_.empty()) CheckAttributeWaits();
}

ChunkList PmiFrontEnd::TakeContribution() {
  if (ring_.empty()) return std::exchange(puts_, {});
  proto::Ring ring;
  proto::RingSegment& segment = *ring.add_segments();
  segment.set_first_rank(node_.tasks.front().rank);
  segment.set_count(ring_.size());
  segment.set_left(ring_.front().left());
  segment.set_right(ring_.back().right());
  ChunkList contribution;
  contribution.AppendWhole(ring.SerializeAsString());
  return contribution;
}

absl::Status PmiFrontEnd::OnRoundData(absl::string_view chunks) {
  if (ring_.empty()) return StorePairs(chunks, store_);
  ring_data_.append(chunks.data(), chunks.size());
  return absl::OkStatus();
}

void PmiFrontEnd::OnRoundDone() {
  if (!ring_.empty()) {
    const absl::Status filled = FillRingReplies();
    if (!filled.ok()) return agent_.Fail(absl::StrCat(node_.name, ": ", filled.message()), 1);
    ring_.clear();
  }
  for (Client& client : clients_) {
    if (!client.round_reply) continue;
    Resolve(*client.round_reply);
    client.round_reply.reset();
  }
}

// The ring runs through the nodes in the order of their first ranks, and through each node's tasks.
absl::Status PmiFrontEnd::FillRingReplies() {
  proto::Ring ring;
  const bool parsed = ring.ParseFromString(std::exchange(ring_data_, {}));
  auto& nodes = *ring.mutable_segments();
  std::sort(nodes.pointer_begin(), nodes.pointer_end(),
            [](const auto* a, const auto* b) { return a->first_rank() < b->first_rank(); });
  const uint32_t first_rank = node_.tasks.front().rank;
  uint32_t start = 0;
  int own = 0;
  for (; own < nodes.size() && nodes[own].first_rank() != first_rank; ++own) {
    start += nodes[own].count();
  }
  if (!parsed || own == nodes.size()) return absl::DataLossError("a peer sent a malformed ring");
  const std::string& before = nodes[(own + nodes.size() - 1) % nodes.size()].right();
  const std::string& after = nodes[(own + 1) % nodes.size()].left();
  if (std::max(before.size(), after.size()) > kMaxValueBytes) {
    return absl::DataLossError("a peer sent a ring value that is too long");
  }
  for (int index = 0; index < std::ssize(clients_); ++index) {
    if (!clients_[index].round_reply) continue;
    const size_t task = TaskOf(index);
    clients_[index]
        .round_reply->reply.Add("ring-count", start + static_cast<uint32_t>(task))
        .Add("ring-left", task == 0 ? before : ring_[task - 1].right())
        .Add("ring-right", task + 1 == ring_.size() ? after : ring_[task + 1].left());
  }
  return absl::OkStatus();
}

void PmiFrontEnd::Serve(int index) {
  Client& client = clients_[index];
  client.stalled = false;
  while (true) {
    const absl::StatusOr<const Request*> next = client.decoder.Next();
    if (!next.ok()) {
      client.stalled = true;
      ranks_.Fail(TaskOf(index),
                  absl::StrCat("broke the PMI protocol with ", next.status().message()));
      return;
    }
    if (*next == nullptr) return;
    const Request& request = **next;
    if (IsGone(index) && request.command != "abort" && request.command != "finalize") continue;
    if (MustWait(index, request)) {
      client.decoder.PutBack();
      client.stalled = true;
      return;
    }
    Dispatch(index, request);
  }
}

bool PmiFrontEnd::MustWait(int index, const Request& request) const {
  const Client& client = clients_[index];
  if (IsGone(index) || request.command == "abort") return false;
  return client.blocked || port_.UnreadBytes(index) > kMaxUnreadReplyBytes ||
         (client.round_reply && EntersRound(request));
}

void PmiFrontEnd::Dispatch(int index, const Request& request) {
  Trace(index, "->", request.raw);
  Client& client = clients_[index];
  if (!client.greeted && !absl::StartsWith(request.command, "init") && request.command != "abort") {
    ranks_.Fail(TaskOf(index), absl::StrCat("broke the PMI protocol with \"",
                                            request.command.substr(0, 40), "\" before init"));
    return;
  }
  const Command* command = FindCommand(request);
  if (command == nullptr) {
    Reply reply(request, absl::StrCat(request.command, "_result"));
    Send(index, reply.Fail(ReplyCode::kFailure, "unknown command"));
    return;
  }
  Call call = {index, client, TaskOf(index), request, Reply(request, command->pmi1_reply)};
  (this->*command->handler)(call);
  if (call.answer_now) Send(index, call.reply, call.share_store);
}

void PmiFrontEnd::Send(int index, Reply& reply, bool share_store) {
  if (IsGone(index)) return;
  const absl::string_view bytes = reply.Finish();
  Trace(index, "<-", bytes);
  port_.Reply(index, bytes, share_store);
}

bool PmiFrontEnd::CanDefer(Call& call) {
  if (call.client.deferred < kMaxDeferredRequests) return true;
  call.reply.Fail(ReplyCode::kNoMemory,
                  absl::StrCat("at most ", kMaxDeferredRequests, " requests may wait"));
  return false;
}

PmiFrontEnd::Deferred PmiFrontEnd::Defer(Call& call) {
  const bool blocks = !call.request.Find("thrid") && !call.request.Find("group");
  call.answer_now = false;
  call.client.blocked = blocks;
  ++call.client.deferred;
  return {call.index, blocks, std::move(call.reply)};
}

void PmiFrontEnd::Resolve(Deferred& deferred) {
  Client& client = clients_[deferred.client];
  Send(deferred.client, deferred.reply);
  --client.deferred;
  if (deferred.blocks) client.blocked = false;
  if (client.stalled) runnable_.push_back(deferred.client);
}

void PmiFrontEnd::Ask(Call& call, proto::Question question, ReplyFiller fill) {
  if (!CanDefer(call)) return;
  agent_.Ask(std::move(question), [this, deferred = Defer(call),
                                   fill = std::move(fill)](const proto::Answer& answer) mutable {
    if (!answer.error().empty()) deferred.reply.Fail(ReplyCode::kFailure, answer.error());
    if (fill) fill(answer, deferred.reply);
    Resolve(deferred);
  });
}

void PmiFrontEnd::EnterRound(Call& call, proto::RoundKind kind) {
  call.answer_now = false;
  if (!ranks_.EnterRound(call.task, kind)) return;
  if (kind == proto::ROUND_PMI_RING) {
    ring_.resize(node_.tasks.size());
    ring_[call.task].set_left(std::string(call.request.Text("ring-left")));
    ring_[call.task].set_right(std::string(call.request.Text("ring-right")));
  } else {
    call.client.own_puts.clear();
  }
  call.client.round_reply = Defer(call);
}

// A wait is hopeless once no task of the node is in a position to put anything.
void PmiFrontEnd::CheckAttributeWaits() {
  std::vector<bool> stuck(clients_.size());
  const Deferred* first = nullptr;
  absl::string_view first_key;
  for (const auto& [key, waits] : attribute_waits_) {
    for (const Deferred& wait : waits) {
      if (!wait.blocks || IsGone(wait.client)) continue;
      stuck[wait.client] = true;
      if (first != nullptr && first->client < wait.client) continue;
      first = &wait;
      first_key = key;
    }
  }
  if (first == nullptr) return;
  for (int index = 0; index < std::ssize(clients_); ++index) {
    const Client& client = clients_[index];
    if (!stuck[index] && !IsGone(index) && !(client.round_reply && client.round_reply->blocks))
      return;
  }
  ranks_.Fail(TaskOf(first->client), absl::StrCat("waits for the node attribute \"", first_key,
                                                  "\", but no other rank there can still put it"));
}

void PmiFrontEnd::Trace(int index, absl::string_view arrow, absl::string_view bytes) {
  if (!job_.trace() || trace_lines_ > kMaxTraceLines) return;
  proto::Message message;
  if (trace_lines_++ == kMaxTraceLines) {
    message.set_trace(absl::StrCat(node_.name, ": the trace stops at ", kMaxTraceLines, " lines"));
  } else {
    absl::ConsumeSuffix(&bytes, "\n");
    message.set_trace(absl::StrCat(ranks_.Who(TaskOf(index)), " ", arrow, " ",
                                   bytes.substr(0, kMaxTracedBytes),
                                   bytes.size() > kMaxTracedBytes ? "..." : ""));
  }
  agent_.TellLeader(message);
}

}  // namespace wireup::pmi
