#include "pmi2/run/cpu_picker.h"

#include <algorithm>

namespace wireup::pmi2run {

CpuPolicy::CpuPolicy(const CommandLine& line)
    : cpus_per_rank(std::max(line.mapping.cpus_per_rank, 1)),
      ranks_per_home(line.mapping.ranks_per_part) {
  const Mapping& mapping = line.mapping;
  const Binding& binding = line.binding;
  home = binding.map_by ? binding.map_by->part : Part::kMachine;
  if (binding.bind_to) {
    bind_to = binding.bind_to->part;
    const bool has_mapping = binding.map_by || mapping.order != Mapping::Order::kSlot ||
                             mapping.ranks_per_node > 0 || cpus_per_rank > 1;
    if (!has_mapping) home = *bind_to;
  }
  const bool counts_threads =
      mapping.threads_are_cpus || home == Part::kThread || bind_to == Part::kThread;
  cpu = counts_threads ? Part::kThread : Part::kCore;
  if (home <= cpu && cpus_per_rank > 1) home = Part::kMachine;
  if (!bind_to && mapping.cpus_per_rank > 0) bind_to = cpu;
  if (!bind_to && home != Part::kMachine && !line.oversubscribe) bind_to = home;
  if (binding.is_off || binding.NeedsHydra()) bind_to.reset();
}

CpuPicker::CpuPicker(const CpuPolicy& policy, const Topology& topology, bool shares)
    : policy_(policy),
      topology_(topology),
      shares_(shares || !policy.bind_to),
      taken_(topology.cpus().size()) {}

std::optional<CpuPicker::Pick> CpuPicker::Next(int placed) {
  const auto suffices = [this](const std::vector<Threads>& cpus) {
    return std::ssize(cpus) == policy_.cpus_per_rank;
  };
  // A rank's CPUs lie in one package if they can.
  if (policy_.home == Part::kMachine && policy_.cpus_per_rank > 1 && !shares_) {
    for (const Threads& package : topology_.All(Part::kPackage)) {
      if (const auto cpus = FreeCpus(package); suffices(cpus)) return Take(0, cpus);
    }
    return std::nullopt;
  }
  const std::span<const Threads> homes = topology_.All(policy_.home);
  const bool is_fixed = policy_.ranks_per_home > 0;
  if (is_fixed || placed == 0) next_home_ = is_fixed ? placed / policy_.ranks_per_home : 0;
  const size_t choices = is_fixed ? 1 : homes.size();
  const auto home = [&](size_t choice) {
    return static_cast<int>((next_home_ + choice) % homes.size());
  };
  for (size_t i = 0; i < choices; ++i) {
    if (const auto cpus = FreeCpus(homes[home(i)]); suffices(cpus)) return Take(home(i), cpus);
  }
  if (!shares_) return std::nullopt;
  for (size_t i = 0; i < choices; ++i) {
    std::fill(taken_.begin() + homes[home(i)].begin, taken_.begin() + homes[home(i)].end, false);
  }
  const std::vector<Threads> cpus = FreeCpus(homes[home(0)]);
  return cpus.empty() ? std::nullopt : std::optional(Take(home(0), cpus));
}

std::vector<Threads> CpuPicker::FreeCpus(Threads within) const {
  std::vector<Threads> free;
  for (const Threads& cpu : topology_.Overlapping(policy_.cpu, within)) {
    if (!taken_[cpu.begin]) free.push_back(cpu);
    if (std::ssize(free) == policy_.cpus_per_rank) break;
  }
  return free;
}

CpuPicker::Pick CpuPicker::Take(int home, const std::vector<Threads>& cpus) {
  for (const Threads& cpu : cpus) taken_[cpu.begin] = true;
  next_home_ = home + 1;
  Pick pick = {home, cpus[0].begin};
  if (policy_.bind_to) {
    pick.cpus = topology_.CpuList(
        cpus.size() > 1 ? cpus
                        : topology_.Overlapping(*policy_.bind_to, {pick.thread, pick.thread + 1}));
  }
  return pick;
}

}  // namespace wireup::pmi2run
