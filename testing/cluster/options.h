#ifndef WIREUP_TESTING_CLUSTER_OPTIONS_H_
#define WIREUP_TESTING_CLUSTER_OPTIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "testing/cluster/installation.h"

namespace wireup::cluster {

inline constexpr int kMaxNodes = 64;

enum class Addresses : uint8_t { kIpv4, kIpv6, kBoth };

// What a cluster is made of. Paths are the caller's; in a test, "slurm_plugins/mpi_pmi2.so" names
// the data dependency //slurm_plugins:mpi_pmi2.so.
//
// Name a container plugin and its line of slurm.conf as Slurm did before 25.11. The cluster
// translates them for later releases.
struct Options {
  int nodes = 2;
  // What Slurm is told, whatever the machine has.
  int cpus_per_node = 8;

  // Put first in PluginDir on every host. With none, Slurm is stock.
  std::vector<std::string> plugins;
  // Replaces `plugins` where srun and slurmctld run.
  std::optional<std::vector<std::string>> login_plugins;
  // Copied to kProgramDir and kLibraryDir, where ordinary users can read them.
  std::vector<std::string> programs;
  std::vector<std::string> libraries;

  // Lines for slurm.conf. Each replaces the default line that starts with the same key.
  std::vector<std::string> slurm_conf;
  // The names and contents of files beside slurm.conf.
  std::map<std::string, std::string> files;
  // "NAME=value" entries for slurmctld and slurmd.
  std::vector<std::string> daemon_environment;

  bool backup_controller = false;
  // Gives each host an eth1, on a network of its own that Slurm does not use.
  bool second_interface = false;
  // Gives each slurmd a cgroup v2 group, which the job firewall of earlier releases needs.
  bool cgroups = false;
  Addresses addresses = Addresses::kIpv4;
  // When false, the hosts can be prepared before Cluster::StartSlurm().
  bool start_slurm = true;
  // The installation of Slurm to run. Empty for the distribution's packages.
  std::string slurm_prefix = SlurmPrefix();
};

}  // namespace wireup::cluster

#endif  // WIREUP_TESTING_CLUSTER_OPTIONS_H_
