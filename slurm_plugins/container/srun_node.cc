#include "slurm_plugins/container/srun_node.h"

#include <sys/socket.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "common/clock.h"
#include "common/mutex.h"
#include "common/net/address.h"
#include "common/status.h"
#include "common/unique_fd.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

namespace wireup::slurm {
namespace {

constexpr absl::Duration kMemory = absl::Minutes(1);

// A login host's firewall may stay silent, and the step waits meanwhile.
constexpr timeval kConnectTimeout = {.tv_usec = 200'000};

std::string ShortName(absl::string_view host) {
  return std::string(host.substr(0, host.find('.')));
}

// Empty if the step is over. The launch itself has only an address of that host's, and need not
// have that of its node.
absl::StatusOr<std::string> HostOfSrun(uint32_t job_id, uint32_t step_id) {
  std::string host;
  job_step_info_response_msg_t* reply = nullptr;
  if (LoadSteps(slurm_get_job_steps, job_id, &reply, step_id) != SLURM_SUCCESS) {
    if (errno == ESLURM_INVALID_JOB_ID) return host;
    return absl::UnavailableError("slurmctld does not answer");
  }
  for (const job_step_info_t& info : std::span(reply->job_steps, reply->job_step_count)) {
    if (info.srun_host != nullptr) host = ShortName(info.srun_host);
  }
  slurm_free_job_step_info_response_msg(reply);
  return host;
}

// Empty if slurm.conf has no node of that host name, with or without this node's domain.
std::string ConfiguredNode(const std::string& host) {
  const std::string ours = TakeText(slurm_conf_get_hostname(conf->node_name));
  const std::string node = TakeText(slurm_conf_get_nodename(host.c_str()));
  const std::string in_domain = host + ours.substr(ShortName(ours).size());
  return node.empty() ? TakeText(slurm_conf_get_nodename(in_domain.c_str())) : node;
}

// Nothing is sent: on a host that is no node, any user may listen there.
bool ListensAtSlurmdPort(const net::IpAddress& address) {
  const sockaddr_storage slurmd = net::Endpoint{address, conf->port}.ToSocketAddress();
  const UniqueFd fd(socket(slurmd.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &kConnectTimeout, sizeof(kConnectTimeout));
  return connect(fd.get(), reinterpret_cast<const sockaddr*>(&slurmd), sizeof(slurmd)) == 0;
}

// Judges the other nodes by this one.
bool SlurmConfNamesAllHosts(const std::string& our_host) {
  const bool are_dynamic = slurm_conf.max_node_cnt != 0 && slurm_conf.max_node_cnt != NO_VAL;
  return !are_dynamic && !ConfiguredNode(our_host).empty();
}

// Empty if it is no node.
absl::StatusOr<std::string> NodeOfHost(const std::string& host, const net::IpAddress& address) {
  const std::string our_host = ShortName(absl::NullSafeStringView(conf->hostname));
  if (host == our_host) return conf->node_name;
  if (std::string node = ConfiguredNode(host); !node.empty()) return node;
  // slurmctld's list is long, and each name in it may cost a question to the resolver.
  if (SlurmConfNamesAllHosts(our_host) && !ListensAtSlurmdPort(address)) return "";

  node_info_msg_t* reply = nullptr;
  if (slurm_load_node(/*update_time=*/0, &reply, SHOW_ALL) != SLURM_SUCCESS) {
    return absl::UnavailableError("slurmctld does not answer");
  }
  const std::unique_ptr<node_info_msg_t, void (*)(node_info_msg_t*)> owner(
      reply, slurm_free_node_info_msg);
  std::vector<const node_info_t*> with_jobs;
  for (const node_info_t& node : std::span(reply->node_array, reply->record_count)) {
    if (node.name == nullptr || node.node_addr == nullptr) continue;
    if (host == node.name || host == ShortName(absl::NullSafeStringView(node.node_hostname))) {
      return node.name;
    }
    const uint32_t state = node.node_state & NODE_STATE_BASE;
    if (state == NODE_STATE_ALLOCATED || state == NODE_STATE_MIXED ||
        (node.node_state & NODE_STATE_COMPLETING) != 0) {
      with_jobs.push_back(&node);
    }
  }
  for (const node_info_t* node : with_jobs) {
    if (std::ranges::count(net::Resolve(node->node_addr), address) > 0) return node->name;
  }
  return "";
}

class KnownHosts {
 public:
  using Key = std::pair<uid_t, net::IpAddress>;

  std::optional<std::string> NodeAt(const Key& key) {
    const MutexLock lock(mutex_);
    const absl::Duration now = Clock::Real().Monotonic();
    std::erase_if(hosts_, [now](const auto& host) { return host.second.expiry < now; });
    const auto host = hosts_.find(key);
    return host == hosts_.end() ? std::nullopt : std::optional(host->second.node);
  }

  void Note(const Key& key, const std::string& node) {
    const MutexLock lock(mutex_);
    hosts_[key] = {node, Clock::Real().Monotonic() + kMemory};
  }

 private:
  struct Host {
    std::string node;
    absl::Duration expiry;
  };

  Mutex mutex_;
  std::map<Key, Host> hosts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::string> FindSrunsNode(const SrunQuestion& question) {
  static auto* const known = new KnownHosts;
  const KnownHosts::Key key = {
      question.uid(),
      net::IpAddress::FromBytes(question.srun_address()).value_or(net::IpAddress())};
  if (const std::optional<std::string> node = known->NodeAt(key)) return *node;
  ASSIGN_OR_RETURN(const std::string host, HostOfSrun(question.job_id(), question.step_id()));
  if (host.empty()) return "";
  ASSIGN_OR_RETURN(const std::string node, NodeOfHost(host, key.second));
  known->Note(key, node);
  return node;
}

}  // namespace wireup::slurm
