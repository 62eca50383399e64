// One machine of a throwaway cluster.

#ifndef WIREUP_TESTING_CLUSTER_HOST_H_
#define WIREUP_TESTING_CLUSTER_HOST_H_

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "testing/cluster/process.h"

namespace wireup::cluster {

// Folders that every host of a cluster shares. They are in memory, and the rest of the machine's
// file system is visible but read-only.
inline constexpr char kClusterDir[] = "/mnt";
inline constexpr char kConfigDir[] = "/mnt/etc";     // slurm.conf and the files beside it.
inline constexpr char kProgramDir[] = "/mnt/bin";    // First on PATH.
inline constexpr char kLibraryDir[] = "/mnt/lib";    // Not on any search path.
inline constexpr char kSharedDir[] = "/mnt/shared";  // Writable by all.
inline constexpr char kHomesDir[] = "/mnt/home";
inline constexpr char kLogDir[] = "/mnt/log";
inline constexpr char kStateDir[] = "/mnt/state";  // StateSaveLocation.

// Each host has its own /tmp, /var/tmp, /dev, /run and /var/spool, and so its own:
inline constexpr char kSpoolDir[] = "/var/spool/slurmd";
inline constexpr char kPluginDir[] = "/var/spool/plugins";           // First in PluginDir.
inline constexpr char kPmixPluginDir[] = "/var/spool/plugins/pmix";  // Before it, if it is used.

struct ProcessInfo {
  pid_t pid;  // As its host sees it.
  uid_t uid;
  std::string command_line;  // Words joined by spaces.
};

// A set of PID, mount, network, UTS and IPC namespaces. Everything in it ends when this object
// goes or the calling process dies, however that happens. The const methods are thread-safe.
class Host {
 public:
  // `number` is the last part of the host's addresses. It starts from the mounts of `parent`.
  // It sees the machine's cgroup v2 hierarchy only `with_cgroups`.
  Host(std::string name, int number, pid_t parent, bool with_cgroups = false);

  // OK if the host came up and has not been powered off.
  absl::Status status();

  const std::string& name() const { return name_; }
  // Of interface eth0 or eth1: 10.1.0.N and 10.2.0.N, or fd00:1::N and fd00:2::N.
  std::string Ipv4Address(int interface = 0) const;
  std::string Ipv6Address(int interface = 0) const;
  // Its first process, as the caller sees it: /proc/PID/ns/ has the host's namespaces.
  pid_t pid() const { return init_.pid(); }

  Process Start(const std::vector<std::string>& command, RunOptions options = {}) const;
  Result Run(const std::vector<std::string>& command, const RunOptions& options = {}) const;
  // Runs `script` with bash.
  Result Shell(const std::string& script, const RunOptions& options = {}) const;

  // The name by which the caller reaches the host's absolute `path`. A symbolic link to an
  // absolute path leads out of the host.
  std::string Path(absl::string_view path) const;
  // Empty if the file cannot be read.
  std::string ReadFile(absl::string_view path) const;
  // The file, and any folder that is made for it, belong to root.
  absl::Status WriteFile(absl::string_view path, absl::string_view content,
                         mode_t mode = 0644) const;
  // Copies the caller's file `source` into the host's `folder`, for all to read and run.
  absl::Status CopyIn(const std::string& source, absl::string_view folder) const;

  // The live processes whose command line contains `text`, but for the host's first.
  std::vector<ProcessInfo> Processes(absl::string_view text = "") const;
  // Signals a process by the number that it has on this host.
  absl::Status Kill(pid_t pid, int signal) const;
  // Kills every process at once and for good.
  void PowerOff();

 private:
  std::string name_;
  int number_;
  Process init_;
};

// Starts the process whose namespaces hold what hosts share: the bridges, and the folders above.
// `etc_files` are the names and contents of files that replace those in /etc.
absl::StatusOr<Process> StartMachineRoom(
    const std::vector<std::pair<std::string, std::string>>& etc_files);

}  // namespace wireup::cluster

#endif  // WIREUP_TESTING_CLUSTER_HOST_H_
