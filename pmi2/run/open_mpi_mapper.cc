#include <algorithm>
#include <array>
#include <tuple>

#include "common/status.h"
#include "pmi2/run/cpu_picker.h"
#include "pmi2/run/mappers.h"

namespace wireup::pmi2run {
namespace {

using Order = Mapping::Order;
using Ranking = Mapping::Ranking;

// mpirun refuses a job that does not fit. pmi2run then tries again, with each of the others.
enum class Leniency : uint8_t { kNone, kShareCpus, kExceedSlots };

struct Node {
  const Topology* topology = nullptr;
  std::optional<CpuPicker> picker;
  std::vector<Threads> listed_cpus;  // By --cpu-list.
  int allotted = kMaxRanks;
  int slots = 0;  // The most that any list gives it.
  int max_slots = kMaxRanks;
  int used = 0;  // In this round.
  int ranks = 0;
  int order = 0;  // Among the nodes that have ranks.
};

// A node, as one program may use it.
struct Offer {
  absl::string_view name;
  Node* node;
  int slots;
  int placed = 0;  // In this round.
};

struct Process {
  Seat seat;
  const Node* node;
  int round;  // How often the slots had run out before.
  int home;
  int thread;
};

class Mapper {
 public:
  Mapper(const CommandLine& line, const HostLists& lists, const Topologies& topologies,
         Leniency leniency)
      : line_(line),
        mapping_(line.mapping),
        lists_(lists),
        topologies_(topologies),
        leniency_(leniency),
        policy_(line) {}

  // ResourceExhausted if the job does not fit.
  absl::StatusOr<std::vector<Seat>> Map() {
    std::vector<std::vector<Offer>> offers;
    for (const Hosts& hosts : lists_.programs) {
      ASSIGN_OR_RETURN(offers.emplace_back(), OffersOf(hosts));
    }
    ASSIGN_OR_RETURN(std::vector<Offer> shared, OffersToOtherPrograms(offers));
    for (program_ = 0; program_ < std::ssize(offers); ++program_) {
      const bool has_own = !offers[program_].empty();
      if (has_own) next_in_sequence_ = 0;
      RETURN_IF_ERROR(MapProgram(has_own ? offers[program_] : shared, has_own));
    }
    return Number();
  }

 private:
  bool is_sequence() const {
    return mapping_.order == Order::kSequence || mapping_.order == Order::kRankFile;
  }
  bool has_pattern() const { return mapping_.ranks_per_node > 0 || mapping_.ranks_per_part > 0; }

  static int Count(const Node& node, Part part) {
    return static_cast<int>(node.topology->All(part).size());
  }

  absl::StatusOr<Node*> FindNode(absl::string_view name) {
    if (nodes_.empty()) {
      for (const pmi::NodeSlots& node : lists_.allotted) nodes_[node.name].allotted = node.count;
    }
    Node& node = nodes_[name];
    if (node.topology != nullptr || topologies_.empty()) return &node;
    node.topology = topologies_.at(std::string(name)).get();
    for (const Part part :
         {policy_.cpu, policy_.home, policy_.bind_to.value_or(policy_.cpu), mapping_.rank_by}) {
      RETURN_IF_ERROR(node.topology->Require(part));
    }
    node.picker.emplace(policy_, *node.topology, leniency_ != Leniency::kNone);
    if (!mapping_.cpu_list.empty()) {
      ASSIGN_OR_RETURN(node.listed_cpus, node.topology->Select(mapping_.cpu_list, policy_.cpu));
    }
    return &node;
  }

  absl::StatusOr<std::vector<Offer>> OffersOf(const Hosts& hosts) {
    std::vector<Offer> offers;
    std::map<absl::string_view, absl::string_view> lasting_names;
    for (const Host& host : hosts) lasting_names.emplace(host.name, host.name);
    for (const Host& host : is_sequence() ? hosts : Merge(hosts)) {
      const absl::string_view name = lasting_names[host.name];
      ASSIGN_OR_RETURN(Node* const node, FindNode(name));
      int slots = host.slots > 0 ? host.slots : node->allotted;
      if (slots == kMaxRanks && node->topology != nullptr) slots = Count(*node, policy_.cpu);
      const bool may_exceed =
          leniency_ == Leniency::kExceedSlots || (line_.oversubscribe && !host.is_in_file);
      if (!may_exceed) slots = std::min(slots, node->allotted);
      node->slots = std::max(node->slots, slots);
      if (host.max_slots > 0) node->max_slots = host.max_slots;
      offers.push_back({name, node, slots});
    }
    return offers;
  }

  // If only programs name hosts, mpirun keeps the whole job to those.
  absl::StatusOr<std::vector<Offer>> OffersToOtherPrograms(
      const std::vector<std::vector<Offer>>& of_programs) {
    if (std::ranges::none_of(of_programs, &std::vector<Offer>::empty)) return std::vector<Offer>();
    if (lists_.job_is_named || leniency_ == Leniency::kExceedSlots ||
        std::ranges::all_of(of_programs, &std::vector<Offer>::empty)) {
      return OffersOf(lists_.job);
    }
    std::vector<Offer> offers;
    for (const Host& host : lists_.job) {
      Node& node = nodes_[host.name];
      if (node.slots > 0) offers.push_back({host.name, &node, node.slots});
    }
    return offers;
  }

  // How many ranks of this program the node takes in one round.
  int Capacity(const Offer& offer) const {
    const Node& node = *offer.node;
    const bool ignores_slots =
        has_pattern() ? line_.oversubscribe || leniency_ == Leniency::kExceedSlots : is_spreading_;
    int capacity =
        ignores_slots ? kMaxRanks : std::min(offer.slots, node.slots - node.used + offer.placed);
    if (has_pattern()) capacity = std::min(capacity, RanksOfPattern(node));
    if (!node.listed_cpus.empty() && leniency_ == Leniency::kNone) {
      capacity = std::min<int>(capacity, static_cast<int>(node.listed_cpus.size()));
    }
    return std::max(capacity, 0);
  }

  int RanksOfPattern(const Node& node) const {
    return mapping_.ranks_per_part > 0 ? mapping_.ranks_per_part * Count(node, policy_.home)
                                       : mapping_.ranks_per_node;
  }

  int64_t DefaultRanks(const std::vector<Offer>& offers, bool has_own_hosts) const {
    if (line_.programs.size() > 1 && !has_own_hosts) return 1;
    if (is_sequence()) return std::ssize(offers);
    if (!mapping_.cpu_list.empty()) return std::ssize(offers[0].node->listed_cpus);
    int64_t slots = 0;
    int64_t with_cpus = 0;
    for (const Offer& offer : offers) {
      slots += has_pattern() ? RanksOfPattern(*offer.node) : offer.slots;
      with_cpus += policy_.cpus_per_rank == 1 || has_pattern()
                       ? kMaxRanks
                       : Count(*offer.node, policy_.cpu) / policy_.cpus_per_rank;
    }
    return std::max<int64_t>(std::min(slots, with_cpus), 1);
  }

  absl::Status MapProgram(std::vector<Offer>& offers, bool has_own_hosts) {
    const std::optional<int>& asked = line_.programs[program_].ranks;
    const int64_t end =
        std::ssize(processes_) + (asked ? *asked : DefaultRanks(offers, has_own_hosts));
    if (end > kMaxRanks) return TooManyRanks();
    if (is_sequence()) return FollowSequence(offers, end);
    for (Offer& offer : offers) offer.placed = 0;
    is_spreading_ = line_.oversubscribe && mapping_.order != Order::kSlot;
    for (Deal(offers, end); std::ssize(processes_) < end;) {
      if (line_.oversubscribe && !has_pattern()) {
        is_spreading_ = true;
      } else if (leniency_ == Leniency::kExceedSlots) {
        ++round_;
        for (Offer& offer : offers) offer.placed = offer.node->used = 0;
      }
      if (!Deal(offers, end)) return DoesNotFit();
    }
    return absl::OkStatus();
  }

  // Adds ranks until there are `end`, or no node takes more. False if it added none.
  bool Deal(std::vector<Offer>& offers, int64_t end) {
    const size_t at_start = processes_.size();
    for (size_t before = SIZE_MAX; std::exchange(before, processes_.size()) != processes_.size();) {
      for (Offer& offer : offers) {
        int turn = mapping_.order == Order::kNode || is_spreading_ ? 1 : kMaxRanks;
        if (mapping_.order == Order::kSpan) turn = Count(*offer.node, policy_.home);
        for (; turn > 0 && std::ssize(processes_) < end; --turn) {
          if (offer.placed >= Capacity(offer) || !Add(offer)) break;
        }
        if (std::ssize(processes_) == end) return true;
      }
    }
    return processes_.size() > at_start;
  }

  absl::Status FollowSequence(std::vector<Offer>& offers, int64_t end) {
    const bool has_rank_file = mapping_.order == Order::kRankFile;
    while (std::ssize(processes_) < end) {
      const size_t next = next_in_sequence_++;
      if (next >= offers.size() && has_rank_file) {
        return absl::InvalidArgumentError(
            absl::StrCat("the rank file has no line for rank ", next));
      }
      Offer& offer = offers[next % offers.size()];
      offer.placed = offer.node->ranks;
      if ((mapping_.keeps_to_slots && offer.placed >= offer.node->allotted) || !Add(offer)) {
        return DoesNotFit();
      }
      if (!has_rank_file || lists_.job[next].cpus.empty() || line_.binding.is_off) continue;
      const Topology& topology = *offer.node->topology;
      const auto cpus = topology.Select(lists_.job[next].cpus, policy_.cpu);
      RETURN_IF_ERROR(WithContext(cpus.status(), "rank ", next, " on ", offer.name));
      processes_.back().seat.cpus = topology.CpuList(*cpus);
    }
    return absl::OkStatus();
  }

  bool Add(Offer& offer) {
    Node& node = *offer.node;
    if (node.ranks >= node.max_slots) return false;
    std::optional<CpuPicker::Pick> pick = CpuPicker::Pick();
    if (std::span<const Threads> cpus = node.listed_cpus; !cpus.empty()) {
      if (mapping_.one_listed_cpu_each) cpus = cpus.subspan(offer.placed % cpus.size(), 1);
      pick->cpus = node.topology->CpuList(cpus);
    } else if (node.picker && !(pick = node.picker->Next(offer.placed))) {
      return false;
    }
    if (node.ranks++ == 0) node.order = nodes_used_++;
    ++node.used;
    ++offer.placed;
    processes_.push_back(
        {{offer.name, program_, std::move(pick->cpus)}, &node, round_, pick->home, pick->thread});
    return true;
  }

  absl::Status DoesNotFit() const {
    return absl::ResourceExhaustedError(
        absl::StrCat("the ranks of ", line_.programs[program_].arguments[0], " exceed ",
                     mapping_.keeps_to_slots ? "the slots" : "max_slots"));
  }

  Ranking ChooseRanking() const {
    if (mapping_.ranking != Ranking::kDefault) return mapping_.ranking;
    if (mapping_.order == Order::kNode) return Ranking::kNode;
    if (mapping_.order == Order::kSpan) return Ranking::kSpan;
    return has_pattern() ? Ranking::kSlot : Ranking::kFill;
  }

  // Processes form groups on each node. A ranking takes the groups whole, or one of each in turn.
  std::vector<Seat> Number() {
    const Ranking ranking = ChooseRanking();
    std::map<std::array<int, 4>, int> group_sizes;
    std::vector<std::array<int, 6>> keys;
    for (const Process& process : processes_) {
      const int index = static_cast<int>(keys.size());
      const int program = process.seat.program;
      const int node = process.node->order;
      int group = ranking == Ranking::kFill || ranking == Ranking::kSpan ? process.home : 0;
      if (ranking == Ranking::kPart) {
        const auto parts = process.node->topology->All(mapping_.rank_by);
        group = static_cast<int>(
            std::ranges::upper_bound(parts, process.thread, {}, &Threads::end) - parts.begin());
      }
      const int turn = group_sizes[{program, process.round, node, group}]++;
      if (is_sequence()) {
        keys.push_back({0, 0, 0, 0, 0, index});
      } else if (ranking == Ranking::kNode || ranking == Ranking::kSpan) {
        keys.push_back({program, process.round, turn, node, group, index});
      } else if (ranking == Ranking::kPart) {
        keys.push_back({program, process.round, node, turn, group, index});
      } else {
        keys.push_back({program, process.round, node, group, turn, index});
      }
    }
    std::ranges::sort(keys);
    std::vector<Seat> seats;
    seats.reserve(keys.size());
    for (const auto& key : keys) seats.push_back(std::move(processes_[key.back()].seat));
    return seats;
  }

  const CommandLine& line_;
  const Mapping& mapping_;
  const HostLists& lists_;
  const Topologies& topologies_;
  const Leniency leniency_;
  const CpuPolicy policy_;

  std::map<absl::string_view, Node> nodes_;
  std::vector<Process> processes_;
  int nodes_used_ = 0;
  int program_ = 0;
  int round_ = 0;
  bool is_spreading_ = false;  // Ranks go to the nodes in turn, whatever their slots.
  size_t next_in_sequence_ = 0;
};

}  // namespace

bool OpenMpiNeedsTopologies(const CommandLine& line, const HostLists& lists) {
  const Mapping& mapping = line.mapping;
  const bool counts_own_cores =
      !lists.uses_allocation && lists.allotted.empty() &&
      (mapping.keeps_to_slots || !std::ranges::all_of(line.programs, [](const Program& program) {
         return program.ranks.has_value();
       }));
  return counts_own_cores || CpuPolicy(line).bind_to || mapping.ranks_per_part > 0 ||
         mapping.cpus_per_rank > 1 || !mapping.cpu_list.empty() || mapping.order == Order::kSpan ||
         mapping.order == Order::kRankFile || mapping.ranking == Ranking::kSpan ||
         mapping.ranking == Ranking::kPart;
}

absl::StatusOr<std::vector<Seat>> MapAsOpenMpi(const CommandLine& line, const HostLists& lists,
                                               const Topologies& topologies) {
  const Mapping& mapping = line.mapping;
  const bool has_part = line.binding.map_by && line.binding.map_by->part != Part::kMachine;
  if (!mapping.cpu_list.empty() && (has_part || mapping.cpus_per_rank > 1)) {
    return absl::InvalidArgumentError("cannot honour --cpu-list beside --map-by PART or PE=N");
  }
  const Leniency last = mapping.keeps_to_slots ? Leniency::kShareCpus : Leniency::kExceedSlots;
  for (Leniency leniency = line.overloads_cpus ? Leniency::kShareCpus : Leniency::kNone;;
       leniency = static_cast<Leniency>(static_cast<int>(leniency) + 1)) {
    absl::StatusOr<std::vector<Seat>> seats = Mapper(line, lists, topologies, leniency).Map();
    if (leniency == last || !absl::IsResourceExhausted(seats.status())) return seats;
  }
}

}  // namespace wireup::pmi2run
