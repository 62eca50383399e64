#include "drivers/guard/handovers.h"

#include <chrono>
#include <utility>

namespace wireup::guard {
namespace {

constexpr size_t kMaxHeldForUser = 4096;

// From an answer until the flow is in the receiver's table.
constexpr std::chrono::milliseconds kAdmissionTime(500);

}  // namespace

void Handovers::OnPacket(const Packet& packet) {
  const Flow& flow = packet.flow;
  // It may have entered the queue just before its handover ended.
  if (!handovers_.contains(flow) && context_.table.WasSentBy(flow, packet.sender)) {
    return context_.queue.Give(packet.id, Verdict::kAdmit);
  }
  size_t& held = held_for_[packet.sender];
  if (held >= kMaxHeldForUser) return context_.queue.Give(packet.id, Verdict::kDrop);
  ++held;
  const auto [entry, is_new] = handovers_.try_emplace(flow);
  entry->second.packets.push_back(packet);
  if (is_new) Start(flow, entry->second);
}

void Handovers::Start(const Flow& flow, Handover& handover) {
  if (const std::optional<uid_t> earlier = context_.table.SenderOf(flow)) {
    context_.table.RemoveSender(flow, *earlier);
  }
  const net::IpAddress& receiver = flow.destination.address;
  handover.due = Now();
  if (context_.addresses.IsToMany(receiver)) {
    handover.due = callers_.last_answer_to_many() + kAdmissionTime + kToManyLease;
  } else if (context_.addresses.Has(receiver)) {
    judge_.Forget(flow);
  } else if (context_.table.HasHeardFrom(receiver) && context_.table.IsNoted(flow)) {
    handover.due = Time::max();
    proto::Message request;
    *request.mutable_forget() = ToProto(context_.claims.AsSenderSees(flow.Reversed()).Reversed());
    const Route route = {.remote = {receiver, context_.duty.options.port},
                         .local = flow.source.address,
                         .interface = handover.packets.front().interface};
    context_.asker.Ask(route, std::move(request), [&handover](const auto& reply) {
      handover.due = Now();
      handover.receiver_is_silent = absl::IsUnavailable(reply.status());
    });
  }
}

void Handovers::Finish(const Flow& flow, const Handover& handover) {
  const uid_t heir = handover.packets.front().sender;
  const bool passes = !handover.receiver_is_silent || !context_.duty.options.enforce;
  // The receiver has dropped its note of the way back.
  admitted_.Revoke(flow.Reversed());
  for (const Packet& packet : handover.packets) {
    --held_for_[packet.sender];
    context_.queue.Give(packet.id,
                        passes && packet.sender == heir ? Verdict::kAdmit : Verdict::kDrop);
  }
  if (passes) context_.table.SetSender(flow, heir);
}

void Handovers::Advance() {
  for (auto next = handovers_.begin(); next != handovers_.end();) {
    const auto each = next++;
    if (Now() < each->second.due) continue;
    const auto ended = handovers_.extract(each);
    Finish(ended.key(), ended.mapped());
  }
}

}  // namespace wireup::guard
