#ifndef WIREUP_PMI2_RUN_REMOTE_RANKS_H_
#define WIREUP_PMI2_RUN_REMOTE_RANKS_H_

#include <chrono>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmi2/run/mappers.h"
#include "pmi2/run/node_messages.pb.h"
#include "pmi2/run/ranks.h"

namespace wireup::pmi2run {

// The one argument with which srun starts pmi2run on each node: see ServeNode.
inline constexpr char kNodeArgument[] = "--serve-node";

// When the process that started srun has gone, the nodes end their ranks. srun needs this long to
// see it and exit.
inline constexpr std::chrono::seconds kSrunExitTime(5);

// One step of the allocation, with one pmi2run on each of some nodes. All that they and we say goes
// through srun's standard input and output.
class RemoteRanks : public Ranks {
 public:
  static absl::StatusOr<RemoteRanks*> Start(std::vector<std::string> nodes, Events events);

  // Asks every node. It waits, so call it on a thread of its own, and before Launch.
  virtual absl::StatusOr<Topologies> Describe() = 0;

  // The plan may leave some nodes without ranks.
  virtual void Launch(proto::Plan plan) = 0;
};

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_REMOTE_RANKS_H_
