#include "drivers/guard/callers.h"

#include <chrono>

#include "common/log.h"

namespace wireup::guard {
namespace {

// In one second, from one user to one host. A call counts 1 if that host is behind with its work.
constexpr int kMaxLoad = 8000;
constexpr int kLoadOfCallToStranger = 40;

}  // namespace

// A socket that is bound to a device is found only there.
std::optional<net::Socket> Callers::FindSocket(const Flow& flow, uint32_t interface) const {
  for (const uint32_t each : {interface, context_.addresses.InterfaceOf(flow.source.address)}) {
    const auto socket =
        net::FindSocket(context_.socket_table, flow.protocol, flow.source, flow.destination, each);
    // For TCP the kernel falls back to a listener on the port, which has called nobody.
    if (socket.ok() && (flow.is_udp() || !socket->is_unconnected())) return *socket;
  }
  return std::nullopt;
}

// The sender of a datagram is the one that the rules have noted. Its socket may be closed by now,
// and its port another user's. But wireupctl, which calls a guard's own port, waits for an answer.
std::optional<net::Socket> Callers::FindCaller(const Flow& flow, uint32_t interface, uid_t likely) {
  std::optional<net::Socket> socket = FindSocket(flow, interface);
  if (!flow.is_udp() || flow.destination.port == context_.duty.options.port) return socket;
  const std::optional<uid_t> sender =
      context_.table.WasSentBy(flow, likely) ? likely : context_.table.SenderOf(flow);
  if (!sender) return std::nullopt;
  return socket && socket->uid() == *sender ? socket : net::Socket{.info = {.idiag_uid = *sender}};
}

void Callers::CountCall(uid_t uid, const Flow& flow, const proto::Question& question) {
  if (context_.duty.trusted.contains(uid) || question.wants_job()) return;
  const int weight =
      uid != question.listener_uid() ? kLoadOfCallToStranger : int{question.asker_is_busy()};
  if (weight == 0) return;
  if (Now() > counted_since_ + std::chrono::seconds(1)) {
    counted_since_ = Now();
    load_.clear();
  }
  int& load = load_[{uid, flow.destination.address}];
  if ((load += weight) < kMaxLoad) return;
  load = 0;
  context_.table.Slow(uid, flow.destination.address);
  LogWarning("slowing the calls of user ", uid, " to ", flow.destination.address.text());
}

void Callers::Answer(const Flow& flow, uint32_t interface, const proto::Question& question,
                     std::function<void(const proto::Caller&)> done) {
  proto::Caller caller;
  const std::optional<net::Socket> socket = FindCaller(flow, interface, question.listener_uid());
  if (!socket) return done(caller);
  caller.set_found(true);
  caller.set_uid(socket->uid());
  if (question.to_many()) last_answer_to_many_ = Now();
  CountCall(socket->uid(), flow, question);
  if (!question.wants_job()) return done(caller);
  context_.holders.Find(*socket, [caller, done = std::move(done)](const Holder& holder) mutable {
    caller.mutable_job_ids()->Add(holder.job_ids.begin(), holder.job_ids.end());
    caller.set_job_is_certain(holder.job_is_certain);
    caller.set_is_slurm(holder.is_slurm);
    done(caller);
  });
}

}  // namespace wireup::guard
