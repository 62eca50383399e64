#include "drivers/guard/admitted_flows.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace wireup::guard {
namespace {

// Once a flow is in the table, its datagrams overtake any that are still in the queue. So it goes
// there after a pause, or after this many that came one by one, or this many of a burst.
constexpr std::chrono::milliseconds kPause(5);
constexpr size_t kSingleDatagrams = 8;
constexpr size_t kBurstDatagrams = 4096;

constexpr std::chrono::milliseconds kFreshFor(250);

// Beyond this, the flows of the busiest port are judged afresh. Most will have ended long ago.
constexpr size_t kMaxFlows = 524288;

}  // namespace

void AdmittedFlows::Add(const Flow& flow, const net::Socket& receiver, bool to_many,
                        size_t datagrams) {
  if (flows_ >= kMaxFlows) {
    const auto size = [](const auto& each) { return each.second.flows.size(); };
    RevokePort(std::ranges::max_element(ports_, {}, size)->first);
  }
  Port& port = ports_[flow.destination.port];
  port.receivers.insert(receiver.cookie());
  flows_ += port.flows.insert(flow).second;
  fresh_[flow] = {.receiver = receiver.cookie(),
                  .to_many = to_many,
                  .datagrams = datagrams,
                  .is_burst = datagrams > 1,
                  .waited_just_now = true,
                  .admitted = Now(),
                  .last_datagram = Now()};
}

bool AdmittedFlows::Passes(const Flow& flow, const net::Socket& receiver) {
  const auto found = fresh_.find(flow);
  if (found == fresh_.end()) return false;
  Fresh& fresh = found->second;
  fresh.last_datagram = Now();
  ++fresh.datagrams;
  fresh.is_burst |= std::exchange(fresh.waited_just_now, true);
  return fresh.receiver == receiver.cookie() && Now() < fresh.admitted + 2 * kFreshFor;
}

void AdmittedFlows::OnQueueEmpty() {
  const Time now = Now();
  for (auto each = fresh_.begin(); each != fresh_.end();) {
    auto& [flow, fresh] = *each;
    fresh.waited_just_now = false;
    const bool is_old = now > fresh.admitted + kFreshFor;
    if (fresh.in_table) {
      // It has stayed for a while, for those that entered the queue as it went into the table.
      each = now > fresh.last_datagram + kPause ? fresh_.erase(each) : std::next(each);
      continue;
    }
    if (is_old || now > fresh.last_datagram + kPause ||
        fresh.datagrams >= (fresh.is_burst ? kBurstDatagrams : kSingleDatagrams)) {
      table_.Admit(flow, fresh.to_many);
      fresh.in_table = true;
      fresh.last_datagram = now;
    }
    ++each;
  }
}

void AdmittedFlows::Revoke(const Flow& flow) {
  const auto port = ports_.find(flow.destination.port);
  if (port == ports_.end() || port->second.flows.erase(flow) == 0) return;
  --flows_;
  fresh_.erase(flow);
  table_.Revoke({flow});
}

void AdmittedFlows::RevokePort(uint16_t port) {
  const auto entry = ports_.extract(port);
  if (!entry) return;
  const std::set<Flow>& flows = entry.mapped().flows;
  flows_ -= flows.size();
  for (const Flow& flow : flows) fresh_.erase(flow);
  table_.Revoke({flows.begin(), flows.end()});
}

void AdmittedFlows::RevokeMoved(const std::vector<net::Socket>& sockets) {
  std::set<std::pair<uint16_t, uint64_t>> bound;
  for (const net::Socket& socket : sockets) bound.emplace(socket.port(), socket.cookie());
  for (auto next = ports_.begin(); next != ports_.end();) {
    const auto each = next++;
    const auto is_bound = [&](uint64_t cookie) { return bound.contains({each->first, cookie}); };
    if (!std::ranges::all_of(each->second.receivers, is_bound)) RevokePort(each->first);
  }
}

}  // namespace wireup::guard
