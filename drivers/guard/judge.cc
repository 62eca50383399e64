#include "drivers/guard/judge.h"

#include <chrono>
#include <ctime>
#include <string>
#include <utility>

#include "common/log.h"

namespace wireup::guard {
namespace {

// After this the listener is looked at, since the caller may not matter.
constexpr std::chrono::milliseconds kLate(20);
constexpr std::chrono::seconds kGiveUp(5);
constexpr std::chrono::milliseconds kSweepPeriod(10);

// An eighth of the queue, so that one host cannot fill it.
constexpr size_t kMaxHeldFromHost = 8192;

constexpr uint32_t Bit(Ruling::Kind need) { return 1U << need; }

}  // namespace

absl::StatusOr<net::Socket> Judge::FindListener(const Flow& flow, uint32_t interface) const {
  // On loopback, the kernel delivers as if the packet had come in where its address is.
  if (interface == kLoopbackInterface) {
    interface = context_.addresses.InterfaceOf(flow.destination.address);
  }
  const net::Endpoint remote = {flow.source.address, flow.is_udp() ? flow.source.port : uint16_t{}};
  return net::FindSocket(context_.socket_table, flow.protocol, flow.destination, remote, interface);
}

bool Judge::IsLocal(const Flow& flow, uint32_t interface) const {
  return interface == kLoopbackInterface ||
         (context_.addresses.IsToMany(flow.destination.address) &&
          context_.addresses.Has(flow.source.address));
}

void Judge::Identify(const Flow& flow, uint32_t interface, proto::Question question,
                     Identified done) {
  question.set_to_many(context_.addresses.IsToMany(flow.destination.address));
  question.set_asker_is_busy(context_.queue_is_long);
  if (IsLocal(flow, interface)) return callers_.Answer(flow, interface, question, std::move(done));

  // A host answers only about calls to the address that asks.
  const Route route = {
      .remote = {flow.source.address, context_.duty.options.port},
      .local = question.to_many() ? std::nullopt : std::optional(flow.destination.address),
      .interface = interface};
  if (context_.asker.IsBusy(route)) question.set_asker_is_busy(true);
  *question.mutable_flow() = ToProto(context_.claims.AsSenderSees(flow));
  proto::Message request;
  *request.mutable_question() = std::move(question);
  context_.asker.Ask(route, std::move(request), [done = std::move(done)](const auto& reply) {
    if (reply.ok()) return done(reply->answer());
    done(reply.status());
  });
}

void Judge::OnPacket(const Packet& packet) {
  const Flow& flow = packet.flow;
  if (const auto waiting = udp_calls_.find(flow); waiting != udp_calls_.end()) {
    return Hold(calls_.at(waiting->second), packet.id);
  }
  const absl::StatusOr<net::Socket> listener = FindListener(flow, packet.interface);
  if (!listener.ok()) return context_.queue.Give(packet.id, Verdict::kRefuse);
  if (flow.is_udp() && admitted_.Passes(flow, *listener)) {
    return context_.queue.Give(packet.id, Verdict::kAdmit);
  }
  const uint64_t id = ++last_id_;
  Call& call = calls_[id];
  call = {.flow = flow, .interface = packet.interface, .listener = *listener, .start = Now()};
  if (const Holder* holder = context_.holders.Known(*listener)) call.holder = *holder;
  if (flow.is_udp()) {
    udp_calls_[flow] = id;
    call.answers_listener = context_.table.WasSentBy(flow.Reversed(), listener->uid());
  }
  Hold(call, packet.id);
  Consider(id);
}

void Judge::Hold(Call& call, uint32_t packet) {
  size_t& held = held_from_[call.flow.source.address];
  if (!context_.duty.options.enforce) {
    context_.queue.Give(packet, Verdict::kAdmit);
  } else if (held >= kMaxHeldFromHost) {
    return context_.queue.Give(packet, Verdict::kDrop);
  }
  ++held;
  call.packets.push_back(packet);
}

Facts Judge::FactsOf(const Call& call) {
  const uint16_t port = call.flow.destination.port;
  Facts facts = {.port = port,
                 .listener_uid = call.listener.uid(),
                 .window_uid = context_.claims.UserOfWindow(port),
                 .answers_listener = call.answers_listener,
                 .listener = call.holder ? &*call.holder : nullptr,
                 .caller = call.caller ? &*call.caller : nullptr,
                 .caller_is_late = Now() > call.start + kLate,
                 .knows_callers_job = call.knows_callers_job};
  if (!call.holder || call.holder->job_id() == 0) return facts;
  const uint32_t job_id = call.holder->job_id();
  const auto user = call.holder->job_is_certain ? std::nullopt : std::optional(facts.listener_uid);
  facts.opened_by_step = context_.claims.OpeningsOf(job_id, user).Has(port);
  facts.job = jobs_.Find(job_id, /*ask=*/(call.needs_met & Bit(Ruling::kNeedJob)) != 0);
  return facts;
}

void Judge::Consider(uint64_t id) {
  const auto found = calls_.find(id);
  if (found == calls_.end()) return;
  Call& call = found->second;
  const Facts facts = FactsOf(call);
  const Ruling ruling = Decide(context_.duty, facts);
  if (ruling.kind == Ruling::kAdmit) return Finish(id, Verdict::kAdmit);
  if (ruling.kind == Ruling::kRefuse || ruling.kind == Ruling::kDrop) {
    Record(call, facts, ruling);
    return Finish(id, ruling.kind == Ruling::kRefuse ? Verdict::kRefuse : Verdict::kDrop);
  }
  if (Now() > call.start + kGiveUp) return Finish(id, Verdict::kDrop);
  if ((call.needs_met & Bit(ruling.kind)) != 0) return;
  call.needs_met |= Bit(ruling.kind);
  Obtain(id, call, ruling.kind);
}

void Judge::Obtain(uint64_t id, Call& call, Ruling::Kind need) {
  // The call may have ended by the time that a fact comes.
  const auto note = [this, id](const auto& write) {
    if (const auto found = calls_.find(id); found != calls_.end()) write(found->second);
    with_news_.insert(id);
  };
  if (need == Ruling::kNeedJob) {
    with_news_.insert(id);
  } else if (need == Ruling::kNeedListener) {
    context_.holders.Find(call.listener, [note](const Holder& holder) {
      note([&](Call& waiting) { waiting.holder = holder; });
    });
  } else {
    const bool wants_job = need == Ruling::kNeedCallersJob;
    proto::Question question;
    question.set_listener_uid(call.listener.uid());
    question.set_wants_job(wants_job);
    Identify(call.flow, call.interface, std::move(question), [note, wants_job](const auto& caller) {
      note([&](Call& waiting) {
        waiting.caller = caller;
        waiting.knows_callers_job = wants_job;
      });
    });
  }
}

void Judge::Record(const Call& call, const Facts& facts, const Ruling& ruling) {
  proto::Refusal refusal;
  refusal.set_job_id(call.holder ? call.holder->job_id() : 0);
  refusal.set_owner(OwnerOf(facts));
  refusal.set_protocol(call.flow.protocol);
  refusal.set_port(facts.port);
  refusal.set_caller_address(std::string(call.flow.source.address.bytes()));
  if (call.caller && call.caller->ok()) *refusal.mutable_caller() = **call.caller;
  refusal.set_reason(ruling.reason);
  refusal.set_was_admitted(!context_.duty.options.enforce);
  refusal.set_time(std::time(nullptr));
  refusal.set_count(call.packets.size());
  LogInfo(refusal.was_admitted() ? "would refuse " : "refused ", call.flow.source.address.text(),
          refusal.caller().found() ? absl::StrCat(" (uid ", refusal.caller().uid(), ")") : "",
          " on port ", facts.port, " of uid ", refusal.owner(), ": ", ruling.reason);
  refusals_.Add(std::move(refusal));
}

void Judge::Finish(uint64_t id, Verdict verdict) {
  const Call call = std::move(calls_.extract(id).mapped());
  udp_calls_.erase(call.flow);
  if ((held_from_[call.flow.source.address] -= call.packets.size()) == 0) {
    held_from_.erase(call.flow.source.address);
  }
  const bool enforce = context_.duty.options.enforce;
  if (enforce && verdict == Verdict::kAdmit && call.needs_met != 0) {
    // The port may have changed hands while the call waited.
    const absl::StatusOr<net::Socket> now = FindListener(call.flow, call.interface);
    if (!now.ok() || now->cookie() != call.listener.cookie()) {
      for (const uint32_t packet : call.packets)
        OnPacket({packet, call.flow, false, call.interface});
      return;
    }
  }
  if (enforce) {
    for (const uint32_t packet : call.packets) context_.queue.Give(packet, verdict);
  }
  if (call.flow.is_udp() && (verdict == Verdict::kAdmit || !enforce)) {
    admitted_.Add(call.flow, call.listener,
                  context_.addresses.IsToMany(call.flow.destination.address), call.packets.size());
  }
}

void Judge::Advance() {
  if (!calls_.empty() && Now() >= next_sweep_) {
    next_sweep_ = Now() + kSweepPeriod * (1 + calls_.size() / 1024);
    // Neither lateness nor slurmctld's answer comes as news.
    for (const auto& [id, call] : calls_) with_news_.insert(with_news_.end(), id);
  }
  while (!with_news_.empty()) Consider(with_news_.extract(with_news_.begin()).value());
}

void Judge::Forget(const Flow& flow) {
  if (const auto waiting = udp_calls_.find(flow); waiting != udp_calls_.end()) {
    Finish(waiting->second, Verdict::kDrop);
  }
  admitted_.Revoke(flow);
  // Nor may the new sender pass as one who answers.
  if (const std::optional<uid_t> uid = context_.table.SenderOf(flow.Reversed())) {
    context_.table.RemoveNote(flow.Reversed(), *uid);
  }
}

}  // namespace wireup::guard
