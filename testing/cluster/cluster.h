// A throwaway Slurm cluster on one machine, for end-to-end tests and benchmarks.
//
//   ASSIGN_OR_RETURN(auto cluster, Cluster::Create({.nodes = 4, .plugins = {"x/mpi_pmi2.so"}}));
//   Result result = cluster->login().Run({"srun", "-N4", "--mpi=pmi2", "hostname"});
//
// It runs the slurmctld, slurmd and munged of Options::slurm_prefix, and needs root. Its hosts
// share a bridge with no route out. It changes nothing outside its own namespaces, so several can
// run at once, and nothing of it outlives the calling process.

#ifndef WIREUP_TESTING_CLUSTER_CLUSTER_H_
#define WIREUP_TESTING_CLUSTER_CLUSTER_H_

#include <csignal>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "testing/cluster/cgroups.h"
#include "testing/cluster/host.h"
#include "testing/cluster/options.h"
#include "testing/cluster/process.h"

namespace wireup::cluster {

// Thread-compatible.
class Cluster {
 public:
  // Returns once every node is idle. An error holds the daemons' logs.
  static absl::StatusOr<std::unique_ptr<Cluster>> Create(Options options);
  ~Cluster();

  // Where users run Slurm's commands, and where slurmctld runs.
  Host& login() { return hosts_[options_.nodes]; }
  // Only with Options::backup_controller.
  Host& backup() { return hosts_.at(options_.nodes + 1); }
  // node(0) is nid00001.
  Host& node(int index) { return hosts_.at(index); }
  int node_count() const { return options_.nodes; }
  // Such as "22.05.8".
  const std::string& slurm_version() const { return slurm_version_; }

  // `text` with job_container plugins named as this Slurm names them: see Options.
  std::string WithContainerNames(const std::string& text) const;

  // Stops the daemons, installs another Slurm and other plugins, and starts the daemons again.
  // Jobs run on meanwhile.
  absl::Status Upgrade(const std::string& slurm_prefix, const std::vector<std::string>& plugins);

  // Starts every daemon and waits for the nodes. Only without Options::start_slurm.
  absl::Status StartSlurm();

  // A host's daemon is slurmd on a node, and slurmctld elsewhere. Starting waits until it listens;
  // "-c" among `arguments` makes a clean start.
  absl::Status StartDaemon(const Host& host, const std::vector<std::string>& arguments = {});
  // Waits until it has gone. SIGTERM lets it save its state; SIGKILL, which follows, does not.
  void StopDaemon(const Host& host, int signal = SIGTERM,
                  absl::Duration kill_after = kDefaultTimeout);
  absl::Status RestartDaemon(const Host& host, int signal = SIGTERM);
  // For SIGSTOP, SIGCONT and SIGHUP.
  void SignalDaemon(const Host& host, int signal);

  // Starts wireup-guard, in place of any that runs. The cluster does so on hosts that are no nodes,
  // if a plugin needs it.
  absl::Status StartGuard(const Host& host);

  // Waits until no job is left and every node is idle.
  absl::Status WaitUntilIdle(absl::Duration timeout = kDefaultTimeout);

  // While a link is cut its packets vanish, and the host sees no change in its interface.
  absl::Status CutLink(const Host& host, int interface = 0);
  absl::Status RestoreLink(const Host& host, int interface = 0);

  // Holds every host's eth0 to this rate, in each direction.
  absl::Status LimitLinks(int megabits_per_second);

  // Writes a file beside slurm.conf, or slurm.conf itself. The daemons are not told.
  absl::Status WriteConfig(const std::string& name, absl::string_view content);

  // All that the host's daemon has logged, across restarts. A node's log includes slurmstepd's,
  // and the two controllers share one.
  std::string Log(const Host& host);
  // The end of every log, to explain a failure.
  std::string LogTails();

 private:
  Cluster(Options options, Process room);

  absl::Status AddHosts();
  absl::Status Connect();
  absl::Status InstallSlurm();
  absl::Status InstallFiles();
  absl::Status StartDaemons();
  absl::Status StartMunge();
  absl::Status StartGuards();
  absl::Status ConfigureBridges(const std::string& commands);
  bool IsNode(const Host& host) const;
  void LaunchDaemon(const Host& host, const std::vector<std::string>& arguments);
  absl::Status WaitForDaemon(const Host& host);

  Options options_;
  std::string slurm_version_;
  Cgroups cgroups_;  // Each slurmd's, with Options::cgroups.
  Process room_;
  std::deque<Host> hosts_;  // The nodes, then the login host, then the backup.
  std::map<std::string, Process> daemons_;
};

}  // namespace wireup::cluster

#endif  // WIREUP_TESTING_CLUSTER_CLUSTER_H_
