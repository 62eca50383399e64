#ifndef WIREUP_PMI2_RUN_LOCAL_RANKS_H_
#define WIREUP_PMI2_RUN_LOCAL_RANKS_H_

#include <csignal>
#include <string>

#include "absl/status/statusor.h"
#include "pmi2/core/layout.h"
#include "pmi2/run/node_messages.pb.h"
#include "pmi2/run/ranks.h"
#include "wireup/node_agent.h"

namespace wireup::pmi2run {

struct LocalOptions {
  pmi::NodeOptions agent;  // Only its name, and how it reaches others.
  sigset_t signal_mask;    // With which the ranks start.
  int input = -1;          // For the plan's input_rank.
};

// Sets the plan's variables in this process. Then it starts an agent, and the node's ranks as
// children of this process. `plan` and its `layout` must outlive the result.
absl::StatusOr<Ranks*> StartLocalRanks(const proto::Plan& plan, const pmi::Layout& layout,
                                       LocalOptions options, Ranks::Events events);

// Takes "NAME=value".
void SetVariable(const std::string& entry);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_LOCAL_RANKS_H_
