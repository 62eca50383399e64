#include "drivers/job_firewall/new_guard.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/log.h"
#include "common/settings.h"
#include "common/status.h"
#include "drivers/net/interfaces.h"
#include "drivers/net/sockets.h"

namespace wireup::job_firewall {
namespace {

absl::StatusOr<net::IpAddress> AddressOf(const SwitchHost& host, const std::string& node) {
  ASSIGN_OR_RETURN(const std::string text, host.node_address(node));
  return net::IpAddress::Parse(text);
}

absl::StatusOr<uint32_t> FreeTag(const Guards& guards, uint32_t job_id, bool has_peers) {
  std::set<uint32_t> taken;
  for (const auto& [id, guard] : guards) taken.insert(guard.tag);
  const uint32_t first = has_peers ? 1 : kMaxRemoteTag + 1;
  const uint32_t count = has_peers ? kMaxRemoteTag : kMaxTag - kMaxRemoteTag;
  // Most nodes of a job then choose alike, which keeps its rules few.
  for (uint32_t i = 0; i < count; ++i) {
    const uint32_t tag = first + (job_id % count + i) % count;
    if (!taken.contains(tag)) return tag;
  }
  return absl::ResourceExhaustedError(absl::StrCat("this node already guards ", count, " jobs of ",
                                                   has_peers ? "several nodes" : "one node",
                                                   ", which is the limit"));
}

}  // namespace

Site DescribeSite(const SwitchHost& host, const Options& options) {
  Site site = {.greeting_port = options.port,
               .srun_ports = host.srun_ports.value_or(kDefaultSrunPorts),
               .srun_binds_one_address = host.srun_binds_one_address};
  for (const NumberRange& ports : net::EphemeralPorts()) site.ephemeral_ports = ports;
  for (const std::string& controller : host.controller_hosts) {
    const std::vector<net::IpAddress> addresses = net::Resolve(controller);
    if (addresses.empty()) {
      LogError("cannot resolve ", controller, ", so slurmctld cannot reach an srun inside a job");
    }
    site.controllers.insert(site.controllers.end(), addresses.begin(), addresses.end());
  }
  return site;
}

absl::StatusOr<Options> CurrentOptions(const SwitchHost& host) {
  return ReadOptions(
      Settings::LoadTolerantly(absl::StrCat(host.configuration_directory, "/", kSettingsFileName)));
}

absl::StatusOr<Openings> AllowedOpenings(const SwitchHost& host, absl::string_view network) {
  if (network.empty()) return Openings();
  ASSIGN_OR_RETURN(const Options options, CurrentOptions(host));
  return ParseNetwork(network, options);
}

absl::StatusOr<Guard> NewGuard(const SwitchHost& host, uint32_t job_id) {
  ASSIGN_OR_RETURN(const JobDescription job, host.describe_job(job_id));
  Guard guard = {.job_id = job.leader_job_id, .uid = job.uid};
  for (const std::string& network : job.networks) {
    ASSIGN_OR_RETURN(const Openings openings, AllowedOpenings(host, network));
    guard.openings.Add(openings);
  }
  guard.is_batch = job.is_batch;
  if (job.nodes == std::vector{host.node_name}) return guard;

  // One machine may run several slurmds, and then their jobs share its rules.
  ASSIGN_OR_RETURN(const std::vector<net::InterfaceAddress> local, net::ListAddresses());
  for (const std::string& node : job.nodes) {
    if (node == host.node_name) continue;
    ASSIGN_OR_RETURN(const net::IpAddress address, AddressOf(host, node));
    if (!address.is_loopback() &&
        std::ranges::count(local, address, &net::InterfaceAddress::address) == 0) {
      guard.peers[node].slurm_address = address;
    }
  }
  return guard;
}

absl::Status Merge(Guard guard, Guards& guards) {
  const uint32_t job_id = guard.job_id;
  if (const auto found = guards.find(job_id); found != guards.end()) {
    const Guard& earlier = found->second;
    if (earlier.uid != guard.uid) {
      return absl::FailedPreconditionError(
          absl::StrCat("another user's job ", job_id, " still has processes on this node"));
    }
    guard.groups = earlier.groups;
    guard.step_openings = earlier.step_openings;
    guard.launchers = earlier.launchers;
    if (guard.peers.empty() || earlier.tag <= kMaxRemoteTag) guard.tag = earlier.tag;
    for (auto& [node, peer] : guard.peers) {
      const auto known = earlier.peers.find(node);
      if (known != earlier.peers.end() && known->second.slurm_address == peer.slurm_address) {
        peer = known->second;
      }
    }
  }
  if (guard.tag == 0) {
    ASSIGN_OR_RETURN(guard.tag, FreeTag(guards, job_id, !guard.peers.empty()));
  }
  guards[job_id] = std::move(guard);
  return absl::OkStatus();
}

}  // namespace wireup::job_firewall
