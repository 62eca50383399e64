// Plays the five ranks of a job on three nodes. The first byte chooses the job's policy. Each line
// after it is a rank's digit, an action and the action's text:
//
//   0Lcmd=barrier_in    a PMI-1 line ('|' stands for a line break)
//   1Fcmd=kvs-fence;    a PMI-2 frame
//   2Rbytes             raw bytes
//   3X  3N  3Q  3T      the rank exits, its node is lost, the launcher is lost, a second passes
//
// Whatever they do, every agent must be done once they have all exited.

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_split.h"
#include "pmi2/sim/exchange_program.h"

namespace wireup::pmi::sim {
namespace {

using namespace std::chrono_literals;

constexpr int kRanks = 5;
constexpr int kNodes = 3;

void Act(Simulation& job, int rank, char action, std::string text) {
  switch (action) {
    case 'L':
      std::ranges::replace(text, '|', '\n');
      return job.Write(rank, text + "\n");
    case 'F':
      return job.Write(rank, Pmi2Frame(text));
    case 'R':
      return job.Write(rank, text);
    case 'X':
      return job.Exit(rank, text.empty() ? 0 : text[0] & 0x7e);
    case 'N':
      return job.LoseNode(rank % kNodes);
    case 'Q':
      return job.LoseLeader();
    case 'T':
      job.fabric().Run(1s);
      return;
    default:
      job.TakeReplies(rank);
  }
}

void Play(uint8_t choices, absl::string_view script) {
  Simulation job({.job = {.id = "1.0",
                          .nodes = {{"n0", {0, 3}}, {"n1", {1, 4}}, {"n2", {2}}},
                          .slots = {{"n0", 3}, {"n1", 2}, {"n2", 2}},
                          .policy = {.tree_width = 2,
                                     .fence_warning_seconds = 1,
                                     .fence_timeout_seconds = choices & 2,
                                     .end_on_early_exit = (choices & 1) != 0,
                                     .oversubscribe = (choices & 16) != 0,
                                     .group_barriers = (choices & 4) != 0,
                                     .trace = (choices & 8) != 0}},
                  .store_bytes = 4096});
  job.StartAllNodes();
  for (const absl::string_view line : absl::StrSplit(script, '\n')) {
    if (line.size() < 2) continue;
    Act(job, static_cast<uint8_t>(line[0] - '0') % kRanks, line[1], std::string(line.substr(2)));
    job.fabric().Run(1ms);
  }
  for (int rank = 0; rank < kRanks; ++rank) job.Exit(rank);
  if (!job.fabric().Run(1min)) std::abort();
  for (int node = 0; node < kNodes; ++node) {
    if (!job.HasLeft(node)) std::abort();
  }
}

}  // namespace
}  // namespace wireup::pmi::sim

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0)
    wireup::pmi::sim::Play(data[0], {reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
