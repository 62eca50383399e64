#include "pmi2/run/host_lists.h"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/spawn.h"
#include "common/status.h"
#include "pmi2/launch/allocation.h"

namespace wireup::pmi2run {
namespace {

// Slurm numbers its batch and interactive steps above this.
constexpr uint32_t kMaxStepId = 0xfffffff0;

// People write a host's name in any letter case, and with or without its domain.
std::string ShortName(const std::string& name) {
  return absl::AsciiStrToLower(name.substr(0, name.find('.')));
}

bool IsLoopback(const Host& host) {
  return ShortName(host.name) == "localhost" || host.name == "127.0.0.1";
}

// Gives hosts the names by which we know them.
class Directory {
 public:
  Directory(const Surroundings& here, bool uses_allocation)
      : uses_allocation_(uses_allocation), self_(uses_allocation ? here.node : here.host) {
    if (uses_allocation) {
      for (const pmi::NodeSlots& node : here.allocation) known_[ShortName(node.name)] = node.name;
      for (const pmi::NodeSlots& node : here.allocation) known_[node.name] = node.name;
    }
    if (self_.empty()) return;
    for (const std::string& alias : {ShortName(here.host), ShortName(here.node),
                                     std::string("localhost"), std::string("127.0.0.1")}) {
      known_.emplace(alias, self_);
    }
  }

  // "+n2" is the third of `numbered`.
  absl::Status Identify(Hosts& hosts, const Hosts& numbered) const {
    for (Host& host : hosts) {
      size_t index = 0;
      if (absl::string_view digits = host.name; absl::ConsumePrefix(&digits, "+n") &&
                                                absl::SimpleAtoi(digits, &index) &&
                                                index < numbered.size()) {
        host.name = numbered[index].name;
      }
      auto found = known_.find(host.name);
      if (found == known_.end()) found = known_.find(ShortName(host.name));
      if (found == known_.end()) {
        return absl::InvalidArgumentError(absl::StrCat(
            "host ", host.name.substr(0, 255),
            uses_allocation_
                ? " is not in this allocation"
                : " is another machine, which pmi2run reaches only inside a Slurm allocation"));
      }
      host.name = found->second;
    }
    return absl::OkStatus();
  }

 private:
  const bool uses_allocation_;
  const std::string self_;
  std::map<std::string, std::string> known_;
};

// With a host file beside it, a list chooses among the file's hosts.
absl::StatusOr<Hosts> Choose(const Hosts& list, const Hosts& file) {
  std::set<std::string> in_file;
  for (const Host& host : file) in_file.insert(ShortName(host.name));
  for (const Host& host : list) {
    if (!file.empty() && !in_file.contains(ShortName(host.name))) {
      return absl::InvalidArgumentError("host " + host.name + " is not in the host file");
    }
  }
  return list.empty() ? file : list;
}

// The job's hosts as the user named them, and then each program's.
absl::StatusOr<std::vector<Hosts>> NamedLists(const CommandLine& line, const Surroundings& here) {
  std::vector<Hosts> lists(1);
  ASSIGN_OR_RETURN(lists[0], Choose(line.hosts, line.host_file));
  for (const Program& program : line.programs) {
    ASSIGN_OR_RETURN(lists.emplace_back(), Choose(program.hosts, program.host_file));
  }
  const auto is_named = [](const Hosts& hosts) { return !hosts.empty(); };
  if (lists[0].empty() && here.allocation.empty()) lists[0] = line.default_hosts;
  // To Hydra, the one -host that it allows is the whole job's.
  if (!line.FollowsOpenMpi() && std::ranges::count_if(lists, is_named) == 1) {
    std::ranges::find_if(lists, is_named)->swap(lists[0]);
  }
  return lists;
}

// All that a job has if it names no host.
Hosts EveryHost(const Surroundings& here, bool uses_allocation) {
  Hosts hosts;
  for (const pmi::NodeSlots& node : here.allocation) {
    if (uses_allocation || (node.name == here.node && !here.in_task)) {
      hosts.push_back({uses_allocation ? node.name : here.host, std::max(node.count, 1)});
    }
  }
  return hosts.empty() ? Hosts{{here.host}} : hosts;
}

absl::Status Adjust(const CommandLine& line, const Surroundings& here, Hosts& hosts) {
  if (line.skips_own_node && !hosts.empty()) {
    std::erase_if(hosts, [&](const Host& host) {
      return host.name == here.node || ShortName(host.name) == ShortName(here.host);
    });
    if (hosts.empty()) return absl::InvalidArgumentError("--nolocal leaves no host");
  }
  if (line.slots_per_host) {
    hosts.erase(std::ranges::unique(hosts, {}, &Host::name).begin(), hosts.end());
    for (Host& host : hosts) host.slots = *line.slots_per_host;
  }
  if (line.stays_here) {
    for (Host& host : hosts) host.name = here.host;
  }
  return absl::OkStatus();
}

}  // namespace

Surroundings Surroundings::Find() {
  utsname names = {};
  uname(&names);
  cpu_set_t cpus;
  uint32_t step = 0;
  Surroundings here = {
      .host = names.nodename[0] == '\0' ? "localhost" : names.nodename,
      .cpus = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1,
      .node = OwnVariable("SLURMD_NODENAME"),
      .in_task = absl::SimpleAtoi(OwnVariable("SLURM_STEP_ID"), &step) && step <= kMaxStepId};
  if (OwnVariable("SLURM_JOB_ID").empty()) return here;
  const std::string nodes = OwnVariable("SLURM_JOB_NODELIST");
  here.allocation = pmi::AllocationSlots(nodes, OwnVariable("SLURM_TASKS_PER_NODE"), 1);
  if (here.allocation.empty()) {
    here.allocation =
        pmi::AllocationSlots(nodes, OwnVariable("SLURM_JOB_CPUS_PER_NODE"), pmi::CpusPerTask());
  }
  return here;
}

absl::StatusOr<HostLists> FindHosts(const CommandLine& line, const Surroundings& here) {
  ASSIGN_OR_RETURN(std::vector<Hosts> lists, NamedLists(line, here));
  lists.push_back(line.rank_file);
  const bool names_none = std::ranges::all_of(lists, &Hosts::empty);
  const bool names_others = std::ranges::any_of(
      lists, [](const Hosts& hosts) { return !std::ranges::all_of(hosts, IsLoopback); });
  // Each task of an srun is taken to want a job of its own on its node, unless it says otherwise.
  const bool asks_for_nodes =
      names_none ? !here.in_task || line.slots_per_host || line.mapping.ranks_per_node > 0
                 : names_others;
  const bool spans = asks_for_nodes && std::ranges::any_of(here.allocation, [&](const auto& node) {
                       return node.name != here.node;
                     });

  const Hosts all = EveryHost(here, spans);
  Hosts ranks = std::move(lists.back());
  lists.pop_back();
  if (!line.stays_here) {
    const Directory directory(here, spans);
    for (Hosts& list : lists) RETURN_IF_ERROR(directory.Identify(list, all));
    const Hosts& named = lists[lists[0].empty() ? 1 : 0];
    RETURN_IF_ERROR(directory.Identify(ranks, named.empty() ? all : Merge(named)));
  }
  if (!ranks.empty()) {
    lists.assign(lists.size(), Hosts());
    lists[0] = std::move(ranks);
  }

  HostLists found = {.job_is_named = !lists[0].empty(),
                     .uses_allocation = spans && !line.stays_here};
  if (!found.job_is_named) lists[0] = all;
  for (Hosts& list : lists) RETURN_IF_ERROR(Adjust(line, here, list));
  found.job = std::move(lists[0]);
  found.programs.assign(std::move_iterator(lists.begin() + 1), std::move_iterator(lists.end()));
  for (const Host& host : all) {
    if (host.slots > 0 && !line.slots_per_host) found.allotted.push_back({host.name, host.slots});
  }
  return found;
}

Hosts Merge(const Hosts& hosts) {
  Hosts merged;
  std::map<absl::string_view, size_t> index;
  for (const Host& host : hosts) {
    const auto [entry, is_new] = index.emplace(host.name, merged.size());
    if (is_new) {
      merged.push_back(host);
      continue;
    }
    Host& sum = merged[entry->second];
    sum.slots = std::min(std::max(sum.slots, 1) + std::max(host.slots, 1), kMaxRanks);
    sum.max_slots = std::max(sum.max_slots, host.max_slots);
  }
  return merged;
}

}  // namespace wireup::pmi2run
