#ifndef WIREUP_PMI2_CORE_AGENT_VERDICTS_H_
#define WIREUP_PMI2_CORE_AGENT_VERDICTS_H_

#include <optional>

#include "pmi2/core/agent/exchange.h"
#include "pmi2/core/agent/rank_table.h"
#include "pmi2/core/departures.h"

namespace wireup::pmi {

// Decides when a node's tasks wait for a rank that can no longer come. They do so:
//   - in a round that the rank has left before;
//   - at start-up, where an MPI library meets the rest of its node without our help;
//   - anywhere before finalize, if the rank has left without it.
// Thread-compatible.
class Verdicts {
 public:
  // All must outlive it.
  Verdicts(const proto::Job& job, const RankTable& ranks, const Exchange& exchange,
           const Departures& departures)
      : job_(job), ranks_(ranks), exchange_(exchange), departures_(departures) {}

  // The Failure, if the job cannot go on.
  std::optional<proto::Message> Judge() const;

  // Call it only while the job is not suspended.
  void OnTick();
  bool wants_ticks() const { return PeerThatLeftWithoutFinalize() || ranks_.AwaitedNeighbour(); }

 private:
  // Null unless a task here may need that peer.
  const proto::Departure* PeerThatLeftWithoutFinalize() const;

  const proto::Job& job_;
  const RankTable& ranks_;
  const Exchange& exchange_;
  const Departures& departures_;
  int ticks_without_peer_ = 0;
  int ticks_without_neighbour_ = 0;
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_CORE_AGENT_VERDICTS_H_
