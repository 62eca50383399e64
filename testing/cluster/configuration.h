// The text of a cluster's configuration files.

#ifndef WIREUP_TESTING_CLUSTER_CONFIGURATION_H_
#define WIREUP_TESTING_CLUSTER_CONFIGURATION_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "testing/cluster/options.h"

namespace wireup::cluster {

inline constexpr char kLoginName[] = "login";
inline constexpr char kBackupName[] = "backup";
inline constexpr char kMungeSocket[] = "/run/munged/socket";
inline constexpr int kControllerPort = 6817;
inline constexpr int kNodePort = 6818;

// "nid00001" for index 0.
std::string NodeName(int index);

// Whether the plugin belongs in kPmixPluginDir.
bool IsPmixPlugin(const std::string& path);

// `version` is Slurm's, such as "22.05.8".
absl::StatusOr<std::string> SlurmConf(const Options& options, const std::string& version);

// `text` with job_container plugins and their setting named as that version of Slurm names them.
std::string WithContainerNames(const std::string& text, const std::string& version);

// Keeps that version of Slurm away from cgroups.
std::string CgroupConf(const std::string& version);

// The files that replace those in /etc. "hosts" is empty.
std::vector<std::pair<std::string, std::string>> EtcFiles();

}  // namespace wireup::cluster

#endif  // WIREUP_TESTING_CLUSTER_CONFIGURATION_H_
