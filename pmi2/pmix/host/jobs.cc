#include "pmi2/pmix/host/jobs.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/status.h"
#include "pmi2/pmix/environment.h"
#include "pmi2/pmix/host/values.h"
#include "pmi2/pmix/programs.h"

namespace wireup::pmi {
namespace {

constexpr std::pair<const char*, const char*> kLibrarySettings[] = {
    // Every client gets this kind of credential from us.
    {"PMIX_MCA_psec", "native"},
    // The agent counts every fence, those within one node too.
    {"PMIX_MCA_pmix_server_fence_localonly_opt", "0"},
    // The other loggers would write a rank's messages where nobody reads them.
    {"PMIX_MCA_plog", "default"},
    // These serve launchers that let libpmix prepare and watch their tasks.
    {"PMIX_MCA_pmdl", "^ompi,oshmem,mpich"},
    {"PMIX_MCA_pnet", "^opa,nvd"},
    {"PMIX_MCA_psensor", "^file,heartbeat"},
    // Linux tells all that MPI needs. The plugins load GPU drivers, and x86 visits every CPU.
    {"HWLOC_PLUGINS_PATH", ""},
    {"HWLOC_COMPONENTS", "-x86"},
};

// The whole machine, whatever this process may use of it.
absl::StatusOr<hwloc_topology_t> DiscoverTopology() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0 ||
      hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) != 0 ||
      hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT) != 0 ||
      hwloc_topology_load(topology) != 0) {
    return ErrnoError("hwloc cannot describe the node");
  }
  return topology;
}

// With it no rank has to discover the node for itself.
void AddTopology(hwloc_topology_t topology, Infos& keys) {
  char* xml = nullptr;
  int size = 0;
  if (hwloc_topology_export_xmlbuffer(topology, &xml, &size, 0) != 0) return;
  keys.Add(PMIX_HWLOC_XML_V2, xml);
  hwloc_free_xmlbuffer(topology, xml);
}

absl::Status AddMap(const char* key, decltype(&PMIx_generate_regex) compress,
                    const std::string& text, Infos& keys) {
  char* map = nullptr;
  RETURN_IF_ERROR(Checked(compress(text.c_str(), &map), key));
  keys.Add(key, map, PMIX_REGEX);
  std::free(map);
  return absl::OkStatus();
}

// A heterogeneous job may have two agents on one machine. To PMIx that is one node.
Layout ByMachine(const Layout& layout) {
  Layout merged;
  std::map<std::string, int> numbers;
  std::vector<int> machine_of_node;
  for (const std::string& name : layout.names) {
    const auto [entry, is_new] = numbers.try_emplace(name, numbers.size());
    if (is_new) merged.names.push_back(name);
    machine_of_node.push_back(entry->second);
  }
  for (const int node : layout.node_of_rank) merged.node_of_rank.push_back(machine_of_node[node]);
  return merged;
}

// The keys that say where a job's ranks are. `add_own` may add to those of a rank.
absl::Status AddLayout(const Layout& layout,
                       const std::function<void(uint32_t rank, Infos&)>& add_own, Infos& keys) {
  const std::vector<std::string>& node_names = layout.names;
  const auto size = static_cast<uint32_t>(layout.node_of_rank.size());
  std::vector<std::vector<uint32_t>> ranks_of_node(node_names.size());
  for (uint32_t rank = 0; rank < size; ++rank) {
    ranks_of_node[layout.node_of_rank[rank]].push_back(rank);
  }
  const auto list = [](std::string* text, const std::vector<uint32_t>& ranks) {
    text->append(absl::StrJoin(ranks, ","));
  };
  keys.Add(PMIX_JOB_SIZE, size).Add(PMIX_MAX_PROCS, size);
  keys.Add(PMIX_NUM_NODES, static_cast<uint32_t>(node_names.size()));
  RETURN_IF_ERROR(AddMap(PMIX_NODE_MAP, PMIx_generate_regex, absl::StrJoin(node_names, ","), keys));
  RETURN_IF_ERROR(
      AddMap(PMIX_PROC_MAP, PMIx_generate_ppn, absl::StrJoin(ranks_of_node, ";", list), keys));

  for (uint32_t node = 0; node < node_names.size(); ++node) {
    uint16_t local_rank = 0;
    for (const uint32_t rank : ranks_of_node[node]) {
      Infos own;
      own.Add(PMIX_RANK, &rank, PMIX_PROC_RANK);  // It must come first.
      own.Add(PMIX_LOCAL_RANK, local_rank).Add(PMIX_NODE_RANK, local_rank);
      own.Add(PMIX_NODEID, node).Add(PMIX_HOSTNAME, node_names[node]);
      add_own(rank, own);
      keys.AddArray(PMIX_PROC_DATA, own.data(), own.size(), PMIX_INFO);
      ++local_rank;
    }
  }
  return absl::OkStatus();
}

void AddPrograms(const Programs& programs, Infos& keys) {
  keys.Add(PMIX_JOB_NUM_APPS, static_cast<uint32_t>(programs.by_number().size()));
  keys.Add("OMPI_APP_SIZES", programs.Sizes()).Add("OMPI_FIRST_RANKS", programs.FirstRanks());
  for (const auto& [number, program] : programs.by_number()) {
    Infos own;
    own.Add(PMIX_APPNUM, static_cast<uint32_t>(number)).Add(PMIX_APP_SIZE, program.size);
    own.Add(PMIX_APPLDR, &program.first_rank, PMIX_PROC_RANK);
    keys.AddArray(PMIX_APP_INFO_ARRAY, own.data(), own.size(), PMIX_INFO);
  }
}

// Open MPI compares these to learn which ranks share a socket, a NUMA node or a cache.
void AddBinding(hwloc_topology_t topology, hwloc_bitmap_t cpus, Infos& keys) {
  char source[] = "hwloc";
  const pmix_cpuset_t cpuset = {source, cpus};
  const auto add = [&](const char* key, decltype(&PMIx_server_generate_cpuset_string) describe) {
    char* text = nullptr;
    if (describe(&cpuset, &text) == PMIX_SUCCESS && text != nullptr) keys.Add(key, text);
    std::free(text);
  };
  add(PMIX_LOCALITY_STRING, PMIx_server_generate_locality_string);
  if (hwloc_bitmap_isincluded(hwloc_topology_get_topology_cpuset(topology), cpus) == 0) {
    add(PMIX_CPUSET, PMIx_server_generate_cpuset_string);
  }
}

void Store(const pmix_proc_t& owner, Infos& keys) {
  for (pmix_info_t& item : std::span(keys.data(), keys.size())) {
    PMIx_Store_internal(&owner, item.key, &item.value);
  }
}

absl::Status Register(const std::string& name, size_t local_ranks, Infos& keys) {
  return Checked(
      PMIx_server_register_nspace(MakeProc(name, 0).nspace, static_cast<int>(local_ranks),
                                  keys.data(), keys.size(), nullptr, nullptr),
      "PMIx_server_register_nspace");
}

}  // namespace

absl::Status Jobs::StartServer(void* upcalls) {
  const std::string& store = own_.store_directory;
  for (const auto& [name, value] : kLibrarySettings) setenv(name, value, 1);
  setenv("PMIX_MCA_gds", StoreModules(store), 1);
  ASSIGN_OR_RETURN(topology_, DiscoverTopology());
  const pmix_rank_t server_rank = 0;
  const int machine = ByMachine(own_.layout).node_of_rank[own_.tasks.front().rank()];
  Infos options;
  options.Add(PMIX_SERVER_NSPACE, kServerNamespace);
  options.Add(PMIX_SERVER_RANK, &server_rank, PMIX_PROC_RANK);
  options.Add(PMIX_HOSTNAME, own_.layout.names[own_.node()]);
  options.Add(PMIX_NODEID, static_cast<uint32_t>(machine));
  options.Add(PMIX_TOPOLOGY, topology_, PMIX_POINTER);
  if (!store.empty()) options.Add(PMIX_SERVER_TMPDIR, store);
  RETURN_IF_ERROR(Checked(
      PMIx_server_init(static_cast<pmix_server_module_t*>(upcalls), options.data(), options.size()),
      "PMIx_server_init"));
  RETURN_IF_ERROR(RegisterOwn());
  // The tasks' variables were set before this process had a number.
  if (!store.empty() &&
      symlink(absl::StrCat("pmix_dstor_ds21_", getpid()).c_str(), StorePath(store).c_str()) != 0) {
    return ErrnoError("cannot make ", StorePath(store));
  }
  return absl::OkStatus();
}

absl::Status Jobs::RegisterOwn() {
  const proto::Job& job = own_.job;
  const Programs programs(own_.program_of_rank);
  const auto add_own = [&](uint32_t rank, Infos& keys) {
    const pmix_rank_t in_program = programs.RankInProgram(rank);
    keys.Add(PMIX_APPNUM, static_cast<uint32_t>(own_.program_of_rank[rank]));
    keys.Add(PMIX_GLOBAL_RANK, &rank, PMIX_PROC_RANK);
    keys.Add(PMIX_APP_RANK, &in_program, PMIX_PROC_RANK);
    if (!job.has_spawn() || !own_.TaskOf(rank)) return;
    const pmix_proc_t parent =
        MakeProc(own_.namespaces.OfJob(job.spawner_id()), job.spawn().parent_rank());
    keys.Add(PMIX_SPAWNED, true).Add(PMIX_PARENT_ID, &parent, PMIX_PROC);
  };
  const pmix_rank_t offset = 0;
  Infos keys;
  keys.Add(PMIX_JOBID, job.id()).Add(PMIX_UNIV_SIZE, job.universe_size());
  keys.Add(PMIX_NPROC_OFFSET, &offset, PMIX_PROC_RANK).Add(PMIX_SPAWNED, job.has_spawn());
  keys.Add(PMIX_USERID, uint32_t{getuid()});
  if (!job.pmi2_mapping().empty()) keys.Add(PMIX_ANL_MAP, job.pmi2_mapping());
  AddTopology(topology_, keys);
  AddPrograms(programs, keys);
  const Layout machines = ByMachine(own_.layout);
  const int here = machines.node_of_rank[own_.tasks.front().rank()];
  keys.Add(PMIX_NODE_SIZE, static_cast<uint32_t>(std::ranges::count(machines.node_of_rank, here)));
  RETURN_IF_ERROR(AddLayout(machines, add_own, keys));
  RETURN_IF_ERROR(Register(own_.name, own_.tasks.size(), keys));
  layouts_[own_.name] = own_.layout;

  for (const proto::pmix::Setup::Task& task : own_.tasks) {
    const pmix_proc_t proc = MakeProc(own_.name, task.rank());
    RETURN_IF_ERROR(
        Checked(PMIx_server_register_client(&proc, getuid(), getgid(), nullptr, nullptr, nullptr),
                "PMIx_server_register_client"));
  }
  return absl::OkStatus();
}

void Jobs::AddSurroundings(const proto::pmix::Surroundings& surroundings) {
  using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;
  const Bitmap all(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  const Bitmap cpus(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  int running = 0;
  for (int task = 0; task < surroundings.cpu_lists_size(); ++task) {
    const std::string& list = surroundings.cpu_lists(task);
    if (list.empty() || hwloc_bitmap_list_sscanf(cpus.get(), list.c_str()) != 0) continue;
    ++running;
    hwloc_bitmap_or(all.get(), all.get(), cpus.get());
    Infos keys;
    AddBinding(topology_, cpus.get(), keys);
    Store(MakeProc(own_.name, own_.tasks.at(task).rank()), keys);
  }
  Infos keys;
  // PMIX_NODE_OVERSUBSCRIBED, which older headers lack. Open MPI then yields while it waits.
  if (running > hwloc_bitmap_weight(all.get())) keys.Add("pmix.ndosub", true);
  if (const std::string& directory = surroundings.directory(); !directory.empty()) {
    keys.Add(PMIX_TMPDIR, directory).Add(PMIX_NSDIR, directory).Add(PMIX_TDIR_RMCLEAN, true);
  }
  Store(MakeProc(own_.name, PMIX_RANK_WILDCARD), keys);
}

void Jobs::Introduce(std::vector<std::string> names, std::function<void(bool)> then) {
  std::erase_if(names, [this](const std::string& name) { return layouts_.contains(name); });
  if (names.empty()) return then(true);
  const std::optional<std::string> job = own_.namespaces.JobOf(names.back());
  if (!job) return then(false);
  proto::Question question;
  question.set_layout(*job);
  agent_.Ask(std::move(question), [=, this](const proto::Answer& answer) {
    if (!answer.error().empty()) return then(false);
    if (const absl::Status status = RegisterOther(names.back(), answer.value()); !status.ok()) {
      return agent_.Fail(absl::StrCat("libpmix refused the job ", *job, ": ", status.message()));
    }
    Introduce(names, then);
  });
}

absl::Status Jobs::RegisterOther(const std::string& name, const std::string& encoded_layout) {
  if (layouts_.contains(name)) return absl::OkStatus();
  proto::Layout message;
  if (!message.ParseFromString(encoded_layout)) return absl::DataLossError("bad layout");
  ASSIGN_OR_RETURN(const Layout layout, DecodeLayout(message));
  Infos keys;
  keys.Add(PMIX_JOBID, *own_.namespaces.JobOf(name));
  RETURN_IF_ERROR(AddLayout(ByMachine(layout), [](uint32_t, Infos&) {}, keys));
  RETURN_IF_ERROR(Register(name, /*local_ranks=*/0, keys));
  layouts_[name] = layout;
  return absl::OkStatus();
}

}  // namespace wireup::pmi
