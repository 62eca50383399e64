#include "pmi2/core/agent/verdicts.h"

#include <string>

#include "absl/strings/str_cat.h"

namespace wireup::pmi {
namespace {

// A program that only asks for the layout, and needs no neighbour, has finalized by then.
constexpr int kNeighbourGraceTicks = 2 * kTicksPerSecond;

proto::Message Blame(const proto::Departure& cause, const std::string& effect) {
  proto::Message message = FailureMessage(cause.description() + effect, cause.exit_status());
  message.mutable_failure()->set_inferred(cause.inferred());
  message.mutable_failure()->set_effect(effect);
  return message;
}

}  // namespace

std::optional<proto::Message> Verdicts::Judge() const {
  if (ranks_.abort_is_pending()) return std::nullopt;  // The abort will explain things better.
  const uint64_t round = exchange_.rounds_completed() + 1;
  const auto dooms_round = [&](const std::optional<proto::Departure>& departure, uint64_t program) {
    return departure && departure->rounds_completed() < round && ranks_.AnyWaitsInRound(program);
  };
  const auto in_round = [round] {
    return absl::StrCat(" while other ranks wait in fence ", round);
  };
  if (dooms_round(departures_.earliest(), kAnyProgram))
    return Blame(*departures_.earliest(), in_round());
  if (const auto& lost = departures_.lost_program();
      lost && job_.size() > 1 && dooms_round(lost, lost->program())) {
    return Blame(*lost, in_round());
  }
  const proto::Departure* peer = PeerThatLeftWithoutFinalize();
  if (peer != nullptr && (!peer->no_sign_of_crash() || ticks_without_peer_ > kExitGraceTicks)) {
    return Blame(*peer, " while other ranks still run");
  }
  const proto::Departure* neighbour =
      ticks_without_neighbour_ > kNeighbourGraceTicks ? ranks_.AwaitedNeighbour() : nullptr;
  if (neighbour != nullptr) return Blame(*neighbour, " while other ranks wait for it at start-up");
  return std::nullopt;
}

void Verdicts::OnTick() {
  ticks_without_peer_ = PeerThatLeftWithoutFinalize() ? ticks_without_peer_ + 1 : 0;
  ticks_without_neighbour_ = ranks_.AwaitedNeighbour() ? ticks_without_neighbour_ + 1 : 0;
}

const proto::Departure* Verdicts::PeerThatLeftWithoutFinalize() const {
  if (!job_.end_on_early_exit()) return nullptr;
  if (const auto& gone = departures_.most_urgent(); gone && !gone->expected()) {
    // The ranks of a training job need each other, but never call init.
    const bool failed = !gone->no_sign_of_crash() || gone->exit_status() > 128;
    if (ranks_.AnyActive(kAnyProgram) || (job_.torch() && failed && !ranks_.all_gone()))
      return &*gone;
  }
  const auto& lost = departures_.lost_program();
  return lost && ranks_.AnyActive(lost->program()) ? &*lost : nullptr;
}

}  // namespace wireup::pmi
