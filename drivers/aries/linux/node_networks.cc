#include "drivers/aries/linux/node_networks.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "common/hostlist.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/aries/linux/gateway.h"
#include "drivers/aries/linux/job_network.h"
#include "drivers/aries/state.pb.h"
#include "drivers/record_store.h"

namespace wireup::aries {
namespace {

using Holder = proto::NodeState::Holder;
using Network = proto::NodeState::Network;

uint64_t Inode(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

std::string NamespacePath(const Holder& holder) {
  return absl::StrCat("/proc/", holder.pid(), "/fd/", holder.descriptor());
}

RecordStore NodeStore(const Options& options) {
  return RecordStore({.directory = options.paths.run_directory,
                      .format = kNodeStateFormat,
                      .prefix = "node-",
                      .sync_on_save = false});
}

// The record is named after the node's network namespace, which is what it describes. Several
// slurmds may share that namespace, or share only /run.
std::string NodeRecordName() { return absl::StrCat(Inode("/proc/thread-self/ns/net")); }

// Invalid if the holder has died.
UniqueFd OpenNamespace(const Network& network, const Holder& holder) {
  const std::string path = NamespacePath(holder);
  if (Inode(path) != network.namespace_inode()) return {};
  UniqueFd handle(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (fstat(handle.get(), &status) != 0 || status.st_ino != network.namespace_inode()) return {};
  return handle;
}

uint64_t RateLimit(const Network& network) {
  uint64_t sum = 0;
  for (const Holder& holder : network.holders()) {
    if (holder.bytes_per_second() == 0) return 0;
    sum += holder.bytes_per_second();
  }
  return sum;
}

std::vector<NumberRange> HostPorts(const SwitchHost& host, const Options& options) {
  std::vector<NumberRange> ranges = {{.first = 1, .last = kFirstUserPort - 1}};
  for (const uint16_t port : host.slurm_ports) {
    if (port == ranges.back().last + 1) {
      ranges.back().last = port;
    } else if (port != UINT16_MAX) {
      ranges.push_back({.first = port, .last = port});
    }
  }
  ranges.insert(ranges.end(), options.host_ports.begin(), options.host_ports.end());
  return ranges;
}

// The nodes that the step should reach, and its network does not reach yet.
std::vector<std::string> MissingNodes(const proto::NodeState& state, const Membership& membership) {
  std::vector<std::string> missing = membership.nodes;
  const auto network = std::ranges::find(state.networks(), membership.network_id, &Network::id);
  if (network == state.networks().end()) return missing;
  const auto nodes = ExpandHostlist(network->nodes()).value_or(std::vector<std::string>());
  const std::set<std::string> connected(nodes.begin(), nodes.end());
  std::erase_if(missing, [&](const std::string& node) { return connected.contains(node); });
  return missing;
}

// The state file, locked. Each change is recorded before it is made and forgotten after it is
// undone, so a sweep can finish whatever a killed process began.
class NodeNetworks {
 public:
  static absl::StatusOr<NodeNetworks> Open(const Options& options) {
    RecordStore store = NodeStore(options);
    ASSIGN_OR_RETURN(RecordStore::Lock lock, store.Acquire(NodeRecordName()));
    NodeNetworks networks(std::move(store), std::move(lock));
    const absl::Status status = networks.store_.Load(networks.name_, networks.state_);
    if (!absl::IsNotFound(status)) RETURN_IF_ERROR(status);
    return networks;
  }

  absl::Status Join(const SwitchHost& host, const Options& options, const NodeStep& step,
                    const Membership& membership, const Topology& topology, UniqueFd& handle) {
    const auto found =
        std::ranges::find(*state_.mutable_networks(), membership.network_id, &Network::id);
    const bool is_new = found == state_.mutable_networks()->end();
    Network& network = is_new ? *state_.add_networks() : *found;
    if (is_new) {
      network.set_id(membership.network_id);
      network.set_uid(step.uid);
      network.set_job_id(step.leader_job_id);
      ASSIGN_OR_RETURN(handle, net::NewNamespace());
      network.set_namespace_inode(Inode(absl::StrCat("/proc/self/fd/", handle.get())));
    } else {
      ASSIGN_OR_RETURN(handle, Share(network, step));
    }
    Holder& holder = *network.add_holders();
    holder.set_pid(getpid());
    holder.set_descriptor(handle.get());
    holder.set_job_id(step.job_id);
    holder.set_step_id(step.step_id);
    holder.set_bytes_per_second(membership.bytes_per_second);

    const JobNetwork job = {.namespace_fd = handle.get(), .id = network.id(), .uid = step.uid};
    RETURN_IF_ERROR(EnsureGateway(options));
    if (is_new) {
      RETURN_IF_ERROR(BuildNetwork(job, topology, options.tunnel_port, HostPorts(host, options)));
    }
    RETURN_IF_ERROR(ConnectPeers(job, topology));
    if (!is_new || RateLimit(network) != 0) {
      RETURN_IF_ERROR(LimitNetwork(handle.get(), RateLimit(network)));
    }
    ASSIGN_OR_RETURN(std::vector<std::string> nodes, ExpandHostlist(network.nodes()));
    for (const std::string& node : MissingNodes(state_, membership)) {
      if (!topology.unresolved.contains(node)) nodes.push_back(node);
    }
    network.set_nodes(RangedHostlist(nodes));
    return Save();
  }

  const proto::NodeState& state() const { return state_; }

  // Adds what the file lacks of `own`, which is one step's copy from when it joined.
  void Merge(const proto::NodeState& own) {
    merged_ = true;
    for (const std::string& name : own.forwarding_enabled()) NoteForwarding(name);
    const Network& network = own.networks(0);
    const auto found = std::ranges::find(*state_.mutable_networks(), network.id(), &Network::id);
    if (found == state_.mutable_networks()->end()) {
      *state_.add_networks() = network;
    } else if (std::ranges::count(found->holders(), getpid(), &Holder::pid) == 0) {
      *found->add_holders() = *network.holders().rbegin();
    }
  }

  absl::Status EnsureGateway(const Options& options) {
    ASSIGN_OR_RETURN(const std::vector<std::string> names, InterfacesThatDoNotForward());
    for (const std::string& name : names) NoteForwarding(name);
    RETURN_IF_ERROR(Save());
    ASSIGN_OR_RETURN(const UniqueFd owner, GatewayOwner());
    return OpenGateway(owner.get(), options.tunnel_port, forwarding_enabled());
  }

  // Drops the holders that have died, and this process's hold by `leaving_fd`. Takes down what
  // nobody holds any more.
  absl::Status Prune(int leaving_fd = -1) {
    absl::Status status;
    auto& networks = *state_.mutable_networks();
    for (auto network = networks.begin(); network != networks.end();) {
      status.Update(PruneHolders(*network, leaving_fd));
      if (network->holders().empty()) {
        const absl::Status dismantled = DismantleNetwork(network->id());
        status.Update(dismantled);
        if (dismantled.ok()) {
          network = networks.erase(network);
          continue;
        }
      }
      ++network;
    }
    return status;
  }

  // The last call.
  absl::Status Close() {
    if (!state_.networks().empty()) return Save();
    if (!store_.Has(name_) && !merged_) return absl::OkStatus();
    // A job that began before the file was moved away still needs the gateway.
    ASSIGN_OR_RETURN(const bool is_needed, AnyNetworkExists());
    if (is_needed) return Save();
    ASSIGN_OR_RETURN(const UniqueFd owner, GatewayOwner());
    RETURN_IF_ERROR(CloseGateway(owner.get(), forwarding_enabled()));
    return store_.Remove(name_);
  }

 private:
  NodeNetworks(RecordStore store, RecordStore::Lock lock)
      : store_(std::move(store)), lock_(std::move(lock)) {}

  static absl::StatusOr<UniqueFd> Share(const Network& network, const NodeStep& step) {
    if (network.uid() != step.uid || network.job_id() != step.leader_job_id) {
      return absl::AlreadyExistsError(
          absl::StrCat("network ", network.id(), " belongs to job ", network.job_id()));
    }
    for (const Holder& holder : network.holders()) {
      if (UniqueFd handle = OpenNamespace(network, holder); handle.valid()) return handle;
    }
    return absl::UnavailableError(absl::StrCat("network ", network.id(), " is going away"));
  }

  static absl::Status PruneHolders(Network& network, int leaving_fd) {
    const uint64_t old_limit = RateLimit(network);
    UniqueFd handle;
    auto& holders = *network.mutable_holders();
    for (auto holder = holders.begin(); holder != holders.end();) {
      const bool leaving = holder->pid() == getpid() && holder->descriptor() == leaving_fd;
      if (!leaving && Inode(NamespacePath(*holder)) == network.namespace_inode()) {
        ++holder;
        continue;
      }
      if (!leaving) LogWarning("sweeping up after step ", holder->job_id(), ".", holder->step_id());
      holder = holders.erase(holder);
    }
    if (!holders.empty() && RateLimit(network) != old_limit) {
      handle = OpenNamespace(network, holders[0]);
    }
    return handle.valid() ? LimitNetwork(handle.get(), RateLimit(network)) : absl::OkStatus();
  }

  void NoteForwarding(const std::string& name) {
    if (std::ranges::count(state_.forwarding_enabled(), name) == 0)
      state_.add_forwarding_enabled(name);
  }

  std::vector<std::string> forwarding_enabled() const {
    return {state_.forwarding_enabled().begin(), state_.forwarding_enabled().end()};
  }

  absl::Status Save() { return store_.Save(name_, state_); }

  RecordStore store_;
  RecordStore::Lock lock_;
  std::string name_ = NodeRecordName();
  proto::NodeState state_;
  bool merged_ = false;
};

void LogFailure(const absl::Status& status) {
  if (!status.ok()) LogError(status.message());
}

// A node without an address fails only the steps that run on it.
absl::StatusOr<Topology> ResolveNodes(const SwitchHost& host, const NodeStep& step,
                                      const std::vector<std::string>& nodes) {
  ASSIGN_OR_RETURN(Topology topology, FindTopology(host, nodes));
  for (const auto& [node, cause] : topology.unresolved) {
    for (const TaskLayout* layout : {&step.layout, &step.heterogeneous.layout}) {
      if (std::ranges::count(layout->nodes, node) != 0) return cause;
    }
    LogWarning("the job's network goes without a node: ", cause.message());
  }
  return topology;
}

}  // namespace

absl::StatusOr<std::unique_ptr<NetworkHold>> NetworkHold::Join(const SwitchHost& host,
                                                               const Options& options,
                                                               const NodeStep& step,
                                                               const Membership& membership) {
  auto hold = std::make_unique<NetworkHold>();
  hold->options_ = options;
  // Names are looked up before the file is locked, so that a slow resolver delays no other step.
  proto::NodeState unlocked;
  NodeStore(options).Load(NodeRecordName(), unlocked).IgnoreError();
  for (std::vector<std::string> wanted = MissingNodes(unlocked, membership);;
       wanted = membership.nodes) {
    ASSIGN_OR_RETURN(const Topology topology, ResolveNodes(host, step, wanted));
    ASSIGN_OR_RETURN(NodeNetworks networks, NodeNetworks::Open(options));
    LogFailure(networks.Prune());
    // The network may have been taken down in the meantime.
    if (MissingNodes(networks.state(), membership).size() > wanted.size()) {
      LogFailure(networks.Close());
      continue;
    }
    const absl::Status status =
        networks.Join(host, options, step, membership, topology, hold->namespace_);
    if (!status.ok()) {
      LogFailure(networks.Prune(hold->namespace_fd()));
      LogFailure(networks.Close());
      return status;
    }
    *hold->own_state_.mutable_forwarding_enabled() = networks.state().forwarding_enabled();
    *hold->own_state_.add_networks() =
        *std::ranges::find(networks.state().networks(), membership.network_id, &Network::id);
    break;
  }
  return hold;
}

absl::Status NetworkHold::Leave() {
  const UniqueFd leaving = std::move(namespace_);
  ASSIGN_OR_RETURN(NodeNetworks networks, NodeNetworks::Open(options_));
  networks.Merge(own_state_);
  absl::Status status = networks.Prune(leaving.get());
  status.Update(networks.Close());
  return status;
}

absl::Status SweepNetworks(const Options& options) {
  if (!NodeStore(options).Has(NodeRecordName())) return absl::OkStatus();
  ASSIGN_OR_RETURN(NodeNetworks networks, NodeNetworks::Open(options));
  absl::Status status = networks.Prune();
  status.Update(networks.Close());
  return status;
}

}  // namespace wireup::aries
