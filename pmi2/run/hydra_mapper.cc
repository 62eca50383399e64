#include <algorithm>
#include <numeric>

#include "common/status.h"
#include "pmi2/run/mappers.h"

namespace wireup::pmi2run {
namespace {

// Hands out the slots of some hosts in order, and starts again when all are taken.
class Dealer {
 public:
  explicit Dealer(const Hosts& hosts) : hosts_(hosts) {}

  int64_t CountSlots() const {
    int64_t slots = 0;
    for (const Host& host : hosts_) slots += std::max(host.slots, 1);
    return slots;
  }

  // Null if every host has its max_slots. `ranks` counts those of each host.
  const Host* Next(std::map<absl::string_view, int>& ranks) {
    for (size_t tries = 0; tries <= hosts_.size(); ++tries) {
      const Host& host = hosts_[current_];
      int& count = ranks[host.name];
      if (taken_ < std::max(host.slots, 1) && (host.max_slots == 0 || count < host.max_slots)) {
        ++taken_;
        ++count;
        return &host;
      }
      current_ = (current_ + 1) % hosts_.size();
      taken_ = 0;
    }
    return nullptr;
  }

 private:
  const Hosts& hosts_;
  size_t current_ = 0;
  int taken_ = 0;
};

// The index of the part that holds `thread`, or else of the next one.
size_t IndexOf(std::span<const Threads> parts, int thread) {
  return (std::ranges::upper_bound(parts, thread, {}, &Threads::end) - parts.begin()) %
         parts.size();
}

// Ranks are dealt in turn to domains of `map.count` parts each. Within a domain, each rank starts
// where the one before it ended.
std::string CpusOfRank(const Topology& topology, Parts map, Parts bind, size_t local_rank) {
  const std::span<const Threads> homes = topology.All(map.part);
  const size_t domains = homes.size() / std::gcd(homes.size(), map.count);
  std::vector<int> threads;
  for (int i = 0; i < map.count; ++i) {
    const Threads& home = homes[(local_rank % domains * map.count + i) % homes.size()];
    for (int thread = home.begin; thread < home.end; ++thread) threads.push_back(thread);
  }
  std::span<const Threads> parts = topology.All(bind.part);
  const size_t width = topology.cpus().size() / parts.size() * bind.count;
  int first = threads[0];
  if (width < threads.size()) {
    first = threads[local_rank / domains * width % threads.size()];
    // A binding wraps within the smallest part that holds the whole domain.
    const auto [low, high] = std::ranges::minmax(threads);
    for (auto part = static_cast<int>(map.part);; ++part) {
      const auto around = topology.Overlapping(static_cast<Part>(part), {low, high + 1});
      if (around.size() != 1) continue;
      if (const auto inside = topology.Overlapping(bind.part, around[0]); !inside.empty()) {
        parts = inside;
      }
      break;
    }
  }
  std::vector<Threads> chosen;
  for (size_t i = 0; i < std::min<size_t>(bind.count, parts.size()); ++i) {
    chosen.push_back(parts[(IndexOf(parts, first) + i) % parts.size()]);
  }
  return topology.CpuList(chosen);
}

}  // namespace

absl::StatusOr<std::vector<Seat>> MapAsHydra(const CommandLine& line, const HostLists& lists) {
  std::vector<Seat> seats;
  std::map<absl::string_view, int> ranks_of_host;
  Dealer of_job(lists.job);
  for (int program = 0; program < std::ssize(line.programs); ++program) {
    Dealer own(lists.programs[program]);
    Dealer& dealer = lists.programs[program].empty() ? of_job : own;
    const std::optional<int>& asked = line.programs[program].ranks;
    const int64_t ranks = asked ? *asked : dealer.CountSlots();
    if (std::ssize(seats) + ranks > kMaxRanks) return TooManyRanks();
    for (int64_t i = 0; i < ranks; ++i) {
      const Host* host = dealer.Next(ranks_of_host);
      if (host == nullptr) return absl::InvalidArgumentError("the ranks exceed max_slots");
      seats.push_back({host->name, program});
    }
  }
  return seats;
}

absl::Status BindAsHydra(const Binding& binding, const Topologies& topologies,
                         std::vector<Seat>& seats) {
  std::map<absl::string_view, size_t> ranks_of_node;
  for (Seat& seat : seats) {
    const size_t local_rank = ranks_of_node[seat.node]++;
    if (!binding.cpu_lists.empty()) {
      if (local_rank < binding.cpu_lists.size()) seat.cpus = binding.cpu_lists[local_rank];
      continue;
    }
    const Topology& topology = *topologies.at(std::string(seat.node));
    if (binding.by_cpu_number) {
      std::vector<int> cpus = topology.cpus();
      std::ranges::sort(cpus);
      seat.cpus = absl::StrCat(cpus[local_rank % cpus.size()]);
      continue;
    }
    const Parts bind = binding.bind_to ? *binding.bind_to : *binding.map_by;
    const Parts map = binding.map_by.value_or(bind);
    RETURN_IF_ERROR(topology.Require(bind.part));
    RETURN_IF_ERROR(topology.Require(map.part));
    seat.cpus = CpusOfRank(topology, map, bind, local_rank);
  }
  return absl::OkStatus();
}

}  // namespace wireup::pmi2run
