// Slurm's search for a plugin: the first file of its name in PluginDir that was built for this
// very Slurm, and that loads.

#ifndef WIREUP_SLURM_PLUGINS_WIREUPCTL_PLUGIN_SEARCH_H_
#define WIREUP_SLURM_PLUGINS_WIREUPCTL_PLUGIN_SEARCH_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "slurm_plugins/wireupctl/findings.h"
#include "slurm_plugins/wireupctl/slurm_conf.h"

namespace wireup::wireupctl {

// Where things are on this machine, whatever slurm.conf says.
struct Installation {
  std::string our_directory;
  std::string slurm_directory;  // PluginDir's default. Empty if unknown.

  // Ours is PREFIX/lib/slurm-wireup for this program; Slurm's is where its packages put it.
  static Installation Find();
};

struct SearchResult {
  bool ours_loads = false;
  std::string path;     // If ours loads.
  std::string outcome;  // Such as "Slurm will load Wireup's: PATH".
  std::string fix;      // Unless ours loads.
};

// Immutable.
class PluginSearch {
 public:
  PluginSearch(const SlurmConf& conf, Installation installation);

  // Says which Slurm this is, or that PluginDir does not lead to one.
  void DescribeSlurm(Findings& findings) const;

  // False too if the version is unknown.
  bool SlurmIsAtLeast(uint32_t major, uint32_t minor) const {
    return slurm_version_.value_or(0) >= (major << 16 | minor << 8);
  }

  // Where libslurmfull.so is, which comes with Slurm's own plugins.
  std::string SlurmLibraryPath() const;

  // `type` is such as "mpi/pmi2".
  SearchResult Search(absl::string_view type) const;

  // Says whose plugin serves --mpi=pmix. If it is ours, gives the mpi_pmi2.so that does the work.
  std::optional<std::string> DescribePmix(Findings& findings) const;

 private:
  struct Obstacle {
    std::string reason;
    std::string fix;
  };

  SearchResult Search(absl::string_view type, const std::string& our_directory) const;
  // Why Slurm would pass over this file.
  std::optional<Obstacle> ObstacleTo(const std::string& path) const;
  std::string PluginDirLine(const std::string& first) const;

  const Installation installation_;
  std::vector<std::string> directories_;
  std::string auth_file_name_;
  std::optional<uint32_t> slurm_version_;
};

// The first of `path` and the directories above it that ordinary users cannot read or enter.
std::optional<std::string> ClosedToUsers(const std::string& path);

}  // namespace wireup::wireupctl

#endif  // WIREUP_SLURM_PLUGINS_WIREUPCTL_PLUGIN_SEARCH_H_
