#ifndef WIREUP_PMI2_RUN_TOPOLOGY_H_
#define WIREUP_PMI2_RUN_TOPOLOGY_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "pmi2/run/node_messages.pb.h"

namespace wireup::pmi2run {

// A kind of part of a machine, from the smallest to the largest.
enum class Part : uint8_t {
  kThread,
  kCore,
  kL1Cache,
  kL2Cache,
  kL3Cache,
  kNuma,
  kPackage,
  kMachine,
};

// By any name that either launcher has for it.
std::optional<Part> FindPart(absl::string_view name);

// The hardware threads of one part, counted in the order of the machine's layout.
struct Threads {
  int begin = 0;
  int end = 0;
};

// The parts of one node, as far as the job may use them. Immutable.
class Topology {
 public:
  // Asks hwloc about the CPUs that this process may use.
  static absl::StatusOr<proto::Topology> Describe();

  // `description` is checked, not trusted.
  static absl::StatusOr<Topology> From(const proto::Topology& description);

  // In order. Empty if the node has no such part.
  std::span<const Threads> All(Part part) const { return parts_[static_cast<size_t>(part)]; }
  std::span<const Threads> Overlapping(Part part, Threads threads) const;

  // OK if the node has such a part.
  absl::Status Require(Part part) const;

  // The parts of the kind `cpu` that Open MPI means by "2,4-5", "1:0-2" in the second package,
  // "1:*", or several of those with ";" between them. They come in the order given.
  absl::StatusOr<std::vector<Threads>> Select(absl::string_view text, Part cpu) const;

  // The kernel's numbers for their threads, as in "0-3,8".
  std::string CpuList(std::span<const Threads> parts) const;

  // The kernel's number for each thread.
  const std::vector<int>& cpus() const { return cpus_; }

 private:
  std::vector<int> cpus_;
  std::array<std::vector<Threads>, static_cast<size_t>(Part::kMachine) + 1> parts_;
};

// Confines the calling process to a list like "0-3,8".
absl::Status BindTo(absl::string_view cpu_list);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_TOPOLOGY_H_
