// One job's network on one node: a namespace with two interfaces.
//
// The tunnel is a VXLAN device with the name and address of the node's own interface, and leads to
// the job's other nodes. The exit is a veth to the node, through which tasks open connections and
// nobody can open one to them. It has no address, so MPI libraries pass it over.
//
// These functions need root, and are called from the node's own namespace.

#ifndef WIREUP_DRIVERS_ARIES_LINUX_JOB_NETWORK_H_
#define WIREUP_DRIVERS_ARIES_LINUX_JOB_NETWORK_H_

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/settings.h"
#include "common/unique_fd.h"
#include "drivers/aries/linux/topology.h"

namespace wireup::aries {

// The exit's name in the namespace, and how its name starts on the node.
inline constexpr char kExitName[] = "wireup-exit";
inline constexpr absl::string_view kNodeEndPrefix = "wujob";

// The node knows a job's exit by this address plus the id of its network.
inline constexpr uint32_t kExitAddresses = 240U << 24;

struct JobNetwork {
  int namespace_fd = -1;
  uint32_t id = 0;
  uid_t uid = 0;
};

// The first IPv4 server that systemd-resolved asks, if it runs on this node.
std::optional<net::IpAddress> ServerBehindDnsStub();

// Fills an empty namespace. Connections to `host_ports` take the exit even to the job's own nodes.
// After a failure, call DismantleNetwork.
absl::Status BuildNetwork(const JobNetwork& network, const Topology& topology, uint16_t tunnel_port,
                          const std::vector<NumberRange>& host_ports);

absl::Status ConnectPeers(const JobNetwork& network, const Topology& topology);

// Limits what the tasks send, through the tunnel and through the exit. 0 lifts the limit.
absl::Status LimitNetwork(int namespace_fd, uint64_t bytes_per_second);

// Makes a TCP port one more host port. Until it is closed, the result keeps the port from being
// chosen for a task's own socket.
absl::StatusOr<UniqueFd> AddHostPort(int namespace_fd, uint16_t port);
absl::Status RemoveHostPort(int namespace_fd, uint16_t port);

// Cuts off whatever still runs in the namespace. A network that is gone is no error.
absl::Status DismantleNetwork(uint32_t id);

// Whether the kernel has any job's network, whatever the node's file says.
absl::StatusOr<bool> AnyNetworkExists();

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_LINUX_JOB_NETWORK_H_
