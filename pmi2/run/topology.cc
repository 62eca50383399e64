#include "pmi2/run/topology.h"

#include <hwloc.h>
#include <sched.h>

#include <algorithm>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/ranges.h"
#include "common/status.h"
#include "pmi2/run/text_file.h"

namespace wireup::pmi2run {
namespace {

constexpr int kMaxCpus = 8192;  // As in Linux.

// In the order of Part.
constexpr hwloc_obj_type_t kTypes[] = {HWLOC_OBJ_PU,      HWLOC_OBJ_CORE,    HWLOC_OBJ_L1CACHE,
                                       HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L3CACHE, HWLOC_OBJ_NUMANODE,
                                       HWLOC_OBJ_PACKAGE, HWLOC_OBJ_MACHINE};

// Of parts that share threads, as the NUMA nodes of two kinds of memory do, the first counts.
void DescribeParts(hwloc_topology_t topology, hwloc_obj_type_t type, proto::Topology::Parts& out) {
  uint32_t covered = 0;
  for (hwloc_obj_t part = nullptr;
       (part = hwloc_get_next_obj_by_type(topology, type, part)) != nullptr;) {
    const hwloc_obj* first =
        hwloc_get_obj_inside_cpuset_by_type(topology, part->cpuset, HWLOC_OBJ_PU, 0);
    if (first == nullptr || first->logical_index < covered) continue;
    covered = first->logical_index + hwloc_bitmap_weight(part->cpuset);
    out.add_bounds(first->logical_index);
    out.add_bounds(covered);
  }
}

}  // namespace

std::optional<Part> FindPart(absl::string_view name) {
  constexpr std::pair<absl::string_view, Part> kNames[] = {
      {"hwthread", Part::kThread}, {"core", Part::kCore},       {"l1cache", Part::kL1Cache},
      {"l2cache", Part::kL2Cache}, {"l3cache", Part::kL3Cache}, {"numa", Part::kNuma},
      {"numanode", Part::kNuma},   {"socket", Part::kPackage},  {"package", Part::kPackage},
      {"machine", Part::kMachine}, {"board", Part::kMachine}};
  for (const auto& [known, part] : kNames) {
    if (name == known) return part;
  }
  return std::nullopt;
}

absl::StatusOr<proto::Topology> Topology::Describe() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return ErrnoError("hwloc");
  hwloc_bitmap_t ours = hwloc_bitmap_alloc();
  const absl::Cleanup destroy = [&] {
    hwloc_bitmap_free(ours);
    hwloc_topology_destroy(topology);
  };
  if (hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM) != 0 ||
      hwloc_topology_load(topology) != 0 ||
      hwloc_get_cpubind(topology, ours, HWLOC_CPUBIND_THREAD) != 0 ||
      hwloc_topology_restrict(topology, ours, 0) != 0) {
    return ErrnoError("hwloc cannot describe this node");
  }
  proto::Topology description;
  for (hwloc_obj_t thread = nullptr;
       (thread = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, thread)) != nullptr;) {
    description.add_cpus(thread->os_index);
  }
  for (const hwloc_obj_type_t type : kTypes)
    DescribeParts(topology, type, *description.add_kinds());
  return description;
}

absl::StatusOr<Topology> Topology::From(const proto::Topology& description) {
  const absl::Status garbled = absl::DataLossError("a node's topology is garbled");
  Topology topology;
  topology.cpus_.assign(description.cpus().begin(), description.cpus().end());
  if (description.kinds_size() != std::ssize(kTypes)) return garbled;
  for (int kind = 0; kind < description.kinds_size(); ++kind) {
    const auto& bounds = description.kinds(kind).bounds();
    if (!std::ranges::is_sorted(bounds)) return garbled;
    for (int i = 0; i + 1 < bounds.size(); i += 2) {
      if (bounds[i] == bounds[i + 1] || bounds[i + 1] > topology.cpus_.size()) return garbled;
      topology.parts_[kind].push_back(
          {static_cast<int>(bounds[i]), static_cast<int>(bounds[i + 1])});
    }
  }
  if (topology.All(Part::kMachine).size() != 1) return garbled;
  return topology;
}

std::span<const Threads> Topology::Overlapping(Part part, Threads threads) const {
  return {std::ranges::upper_bound(All(part), threads.begin, {}, &Threads::end),
          std::ranges::lower_bound(All(part), threads.end, {}, &Threads::begin)};
}

absl::Status Topology::Require(Part part) const {
  if (!All(part).empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot honour --bind-to or --map-by: the node has no ",
                   hwloc_obj_type_string(kTypes[static_cast<size_t>(part)])));
}

absl::StatusOr<std::vector<Threads>> Topology::Select(absl::string_view text, Part cpu) const {
  const absl::Status refusal = absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is no list of CPUs that the job has on the node"));
  std::vector<Threads> selected;
  for (absl::string_view list : absl::StrSplit(text, ';')) {
    std::span<const Threads> choice = All(cpu);
    if (const size_t colon = list.find(':'); colon != list.npos) {
      const std::span<const Threads> packages = All(Part::kPackage);
      size_t package = 0;
      if (!absl::SimpleAtoi(list.substr(0, colon), &package) || package >= packages.size()) {
        return refusal;
      }
      choice = Overlapping(cpu, packages[package]);
      list.remove_prefix(colon + 1);
    }
    if (choice.empty()) return refusal;
    const auto ranges = list == "*" ? std::vector<NumberRange>{{0, choice.size() - 1}}
                                    : ParseRanges(list, 0, choice.size() - 1);
    if (!ranges || ranges->empty()) return refusal;
    for (const auto& [first, last] : *ranges) {
      selected.insert(selected.end(), &choice[first], &choice[last] + 1);
      if (selected.size() > kMaxCpus) return refusal;
    }
  }
  return selected;
}

std::string Topology::CpuList(std::span<const Threads> parts) const {
  std::set<uint16_t> numbers;
  for (const Threads& part : parts) {
    numbers.insert(cpus_.begin() + part.begin, cpus_.begin() + part.end);
  }
  return FormatRanges(std::vector<uint16_t>(numbers.begin(), numbers.end()));
}

absl::Status BindTo(absl::string_view cpu_list) {
  cpu_set_t cpus[kMaxCpus / CPU_SETSIZE] = {};
  for (const auto& [first, last] :
       ParseRanges(cpu_list, 0, kMaxCpus - 1).value_or(std::vector<NumberRange>())) {
    for (size_t cpu = first; cpu <= last; ++cpu) CPU_SET_S(cpu, sizeof cpus, cpus);
  }
  if (sched_setaffinity(0, sizeof cpus, cpus) == 0) return absl::OkStatus();
  return ErrnoError("cannot bind to CPUs ", cpu_list);
}

}  // namespace wireup::pmi2run
