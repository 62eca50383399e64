#include "drivers/federation/linux/backend.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "common/file.h"
#include "common/log.h"
#include "common/status.h"
#include "drivers/federation/linux/interfaces.h"
#include "drivers/federation/linux/rules.h"
#include "drivers/guard/client.h"
#include "drivers/net/nftables.h"
#include "drivers/net/sockets.h"

namespace wireup::federation {
namespace {

// The sockets of `uid` on a port. Only these keep a window from being unloaded, and only their
// processes are ever killed.
absl::StatusOr<std::vector<net::Socket>> Holders(uint16_t port, uid_t uid) {
  ASSIGN_OR_RETURN(std::vector<net::Socket> sockets, net::SocketsOn(port));
  std::erase_if(sockets, [&](const net::Socket& socket) {
    if (socket.is_in_time_wait()) net::Abort(socket);
    return !socket.is_held() || socket.info.idiag_uid != uid;
  });
  return sockets;
}

absl::Status CheckNoHolder(uint16_t port, uid_t uid) {
  ASSIGN_OR_RETURN(const std::vector<net::Socket> holders, Holders(port, uid));
  if (holders.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("a process of user ", uid, " holds port ", port));
}

// The user of a process that has the port open, if there is one. Otherwise it drops what is left of
// closed connections, which would make a task's bind() fail.
absl::StatusOr<std::optional<uid_t>> UserOfPort(uint16_t port) {
  ASSIGN_OR_RETURN(const std::vector<net::Socket> sockets, net::SocketsOn(port));
  const auto held = std::ranges::find_if(sockets, &net::Socket::is_held);
  if (held != sockets.end()) return held->info.idiag_uid;
  for (const net::Socket& socket : sockets) net::Abort(socket);
  return std::nullopt;
}

std::string ClaimName(uint16_t first_port) { return absl::StrCat("windows.", first_port); }

class LinuxBackend final : public Backend {
 public:
  LinuxBackend(Options options, std::vector<uint16_t> slurm_ports)
      : options_(std::move(options)), slurm_ports_(std::move(slurm_ports)) {}

  absl::StatusOr<std::vector<Location>> Locate(const LocalTable& table) override {
    const proto::StepDetails& details = table.step->details;
    if (details.first_port() != options_.first_port) {
      return absl::FailedPreconditionError(
          "this node and the controller disagree about FederationBackend or FederationFirstPort");
    }
    const proto::StepNode& self = details.nodes(table.node);
    ASSIGN_OR_RETURN(const std::vector<Interface> interfaces, net::ListAddresses());
    const absl::StatusOr<Interface> own = FindInterface(interfaces, self, table.index);
    if (!own.ok()) {
      return absl::FailedPreconditionError(
          absl::StrCat(table.windows.adapter, " is not as declared: ", own.status().message(),
                       "; wireupctl discover prints the right line"));
    }
    interfaces_[table.windows.adapter] = *own;

    std::vector<std::string> addresses;
    for (const proto::StepNode& peer : details.nodes()) {
      ASSIGN_OR_RETURN(const net::IpAddress address, PeerAddress(*own, self, peer, table.index));
      addresses.push_back(address.text());
    }
    std::vector<Location> locations;
    for (const TableEntry& entry : table.table().entries) {
      const int node = static_cast<int>(table.step->task_nodes[entry.task]);
      const uint32_t position = details.nodes(node).endpoints(table.index).position();
      if (position >= kMaxAdapters) return absl::DataLossError("job info: a third adapter");
      RETURN_IF_ERROR(CheckWindowId(table.windows.adapter, entry.window));
      const uint16_t port = Port(position, entry.window);
      if (std::find(slurm_ports_.begin(), slurm_ports_.end(), port) != slurm_ports_.end()) {
        return absl::FailedPreconditionError(
            absl::StrCat("port ", port, " is Slurm's own; change FederationFirstPort"));
      }
      locations.push_back({addresses[node], port});
    }
    return locations;
  }

  absl::Status CheckUnloaded(const LocalWindows& windows, uint16_t id) override {
    const std::string key = KeyOn(Port(windows.position, id));
    if (key.empty()) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat("it is loaded with key ", key));
  }

  // Spares are taken from the top of the adapter's ports, which the controller hands out last.
  absl::Status ReplaceBusyWindows(LocalTable& table, std::vector<Location>& locations) override {
    LocalWindows& windows = table.windows;
    std::map<uint16_t, uint16_t>& moved = moved_[windows.adapter];
    size_t spare = kMaxWindows;
    for (uint16_t& id : windows.ids) {
      const uint16_t port = Port(windows.position, id);
      ASSIGN_OR_RETURN(const std::optional<uid_t> user, UserOfPort(port));
      if (!user) continue;
      const std::string cause = absl::StrCat("a process of user ", *user, " holds port ", port);
      do {
        if (spare-- == 0) return absl::FailedPreconditionError(cause + ", and no port is spare");
      } while (std::ranges::count(windows.ids, spare) != 0 ||
               !IsFree(Port(windows.position, spare)));
      id = spare;
      moved[port] = Port(windows.position, id);
      LogWarning(cause, ", so port ", moved[port], " takes its place on this node");
    }
    for (size_t task = 0; task < locations.size(); ++task) {
      const auto found = moved.find(locations[task].port);
      if (found != moved.end() && std::cmp_equal(table.step->task_nodes[task], table.node)) {
        locations[task].port = found->second;
      }
    }
    return absl::OkStatus();
  }

  // Bulk transfer is no different on this backend.
  absl::StatusOr<size_t> BulkSteps(const std::string& /*adapter*/) override { return 0; }

  absl::Status Load(const LocalTable& table, const std::vector<Location>& locations) override {
    const std::vector<uint16_t> ports = Ports(table.windows);
    absl::Status status;
    size_t marked = 0;
    const std::string key = absl::StrCat(table.windows.key);
    while (marked < ports.size() && symlink(key.c_str(), PortOwnerPath(ports[marked]).c_str()) == 0)
      ++marked;
    if (marked < ports.size()) status = ErrnoError("cannot reserve port ", ports[marked]);
    if (status.ok()) status = Guard(table.windows, locations);
    if (status.ok()) return status;
    if (marked == ports.size()) Unguard(ports.front()).IgnoreError();
    for (size_t i = 0; i < marked; ++i) RemoveFile(PortOwnerPath(ports[i])).IgnoreError();
    return status;
  }

  // The port stays reserved until ForgetTable().
  absl::Status Unload(const LocalWindows& windows, uint16_t id) override {
    const uint16_t port = Port(windows.position, id);
    return IsLoadedBy(windows, port) ? CheckNoHolder(port, windows.uid) : absl::OkStatus();
  }

  absl::Status Clean(const LocalWindows& windows, uint16_t id) override {
    const uint16_t port = Port(windows.position, id);
    ASSIGN_OR_RETURN(const std::vector<net::Socket> holders, Holders(port, windows.uid));
    if (!holders.empty()) RETURN_IF_ERROR(net::KillHolders(holders));
    return CheckNoHolder(port, windows.uid);
  }

  absl::Status ForgetTable(const LocalWindows& windows) override {
    const std::vector<uint16_t> ports = Ports(windows);
    if (IsLoadedBy(windows, ports.front())) RETURN_IF_ERROR(Unguard(ports.front()));
    for (const uint16_t port : ports) {
      if (IsLoadedBy(windows, port)) RETURN_IF_ERROR(RemoveFile(PortOwnerPath(port)));
    }
    return absl::OkStatus();
  }

  std::vector<LocalWindows> LoadedWith(uint16_t key) override {
    std::vector<LocalWindows> tables;
    for (uint32_t position = 0; position < kMaxAdapters; ++position) {
      // The user is unknown, so no process is killed.
      LocalWindows windows = {.position = position, .key = key, .uid = static_cast<uid_t>(-1)};
      for (uint16_t id = 0; id < kMaxWindows; ++id) {
        if (IsLoadedBy(windows, Port(position, id))) windows.ids.push_back(id);
      }
      if (!windows.ids.empty()) tables.push_back(std::move(windows));
    }
    return tables;
  }

  absl::Status CleanAdapter(const std::string& /*adapter*/, uint32_t position) override {
    absl::Status status;
    for (size_t id = 0; id < kMaxWindows; ++id) {
      const uint16_t port = Port(position, id);
      if (KeyOn(port).empty()) continue;
      status.Update(Unguard(port));
      status.Update(RemoveFile(PortOwnerPath(port)));
    }
    return status;
  }

  absl::StatusOr<std::vector<Adapter>> Discover(const std::string& slurm_address,
                                                const std::vector<std::string>& names) override {
    return DiscoverInterfaces(slurm_address, names);
  }

 private:
  uint16_t Port(uint32_t position, size_t id) const { return WindowPort(options_, position, id); }

  std::vector<uint16_t> Ports(const LocalWindows& windows) const {
    std::vector<uint16_t> ports;
    ports.reserve(windows.ids.size());
    for (const uint16_t id : windows.ids) ports.push_back(Port(windows.position, id));
    return ports;
  }

  std::string PortOwnerPath(uint16_t port) const {
    return absl::StrCat(options_.directory, "/port.", port);
  }

  // Empty if the window is not loaded.
  std::string KeyOn(uint16_t port) const { return ReadLink(PortOwnerPath(port)); }

  bool IsLoadedBy(const LocalWindows& windows, uint16_t port) const {
    return KeyOn(port) == absl::StrCat(windows.key);
  }

  bool IsFree(uint16_t port) const {
    return KeyOn(port).empty() && !UserOfPort(port).value_or(0).has_value();
  }

  absl::Status Guard(const LocalWindows& windows, const std::vector<Location>& locations) {
    const std::vector<uint16_t> ports = Ports(windows);
    guard::proto::Claim claim;
    claim.set_uid(windows.uid);
    claim.mutable_windows()->Add(ports.begin(), ports.end());
    if (const auto& moved = moved_[windows.adapter]; !moved.empty()) {
      std::set<net::IpAddress> peers;
      for (const Location& location : locations) {
        ASSIGN_OR_RETURN(const net::IpAddress peer, net::IpAddress::Parse(location.address));
        if (peers.insert(peer).second) claim.add_peers(std::string(peer.bytes()));
      }
      for (const auto& [busy, spare] : moved) (*claim.mutable_alias_by_window())[spare] = busy;
      UniqueFd& owner = move_tables_[ports.front()];
      ASSIGN_OR_RETURN(owner, net::OpenNetlink(NETLINK_NETFILTER));
      RETURN_IF_ERROR(net::ApplyNftables(
          MoveScript(ports.front(), interfaces_[windows.adapter].address, peers, moved),
          owner.get()));
    }
    return guard::MakeClaim(ClaimName(ports.front()), claim);
  }

  absl::Status Unguard(uint16_t first_port) {
    // A table goes with its socket. One of Wireup 0.2, whose slurmstepd was killed, has none.
    if (move_tables_.erase(first_port) == 0) {
      net::DeleteNftablesTable(NFPROTO_INET, RulesName(first_port)).IgnoreError();
    }
    return guard::WithdrawClaim(ClaimName(first_port));
  }

  Options options_;
  std::vector<uint16_t> slurm_ports_;
  std::map<std::string, Interface> interfaces_;                // By adapter, from Locate().
  std::map<std::string, std::map<uint16_t, uint16_t>> moved_;  // By adapter: busy port to spare.
  std::map<uint16_t, UniqueFd> move_tables_;  // Their owners, by the table's first port.
};

}  // namespace

std::unique_ptr<Backend> NewLinuxBackend(const Options& options,
                                         std::vector<uint16_t> slurm_ports) {
  return std::make_unique<LinuxBackend>(options, std::move(slurm_ports));
}

std::vector<NumberRange> RangesOf(const std::set<uint16_t>& ports) {
  std::vector<NumberRange> ranges;
  for (const uint16_t port : ports) {
    if (ranges.empty() || ranges.back().last + 1 != port) ranges.push_back({.first = port});
    ranges.back().last = port;
  }
  return ranges;
}

absl::Status CheckWindowId(absl::string_view adapter, uint16_t id) {
  if (id < kMaxWindows) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat(adapter, " has window ", id, ", but the linux backend ",
                                            "has only 0 to ", kMaxWindows - 1));
}

}  // namespace wireup::federation
