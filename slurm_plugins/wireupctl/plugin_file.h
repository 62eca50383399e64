// What a Slurm plugin's file says about itself. Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_WIREUPCTL_PLUGIN_FILE_H_
#define WIREUP_SLURM_PLUGINS_WIREUPCTL_PLUGIN_FILE_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace wireup::wireupctl {

struct PluginIdentity {
  bool is_ours = false;  // Its plugin_name starts with "Wireup".
  uint32_t slurm_version = 0;
  std::string core;  // The library that it opens, if any, from its own folder.
};

// Reads the symbols and runs nothing: Slurm's plugins open only inside Slurm's programs.
absl::StatusOr<PluginIdentity> ReadPluginIdentity(const std::string& path);
absl::StatusOr<PluginIdentity> ParsePluginIdentity(std::string file_bytes);

// Whether the dynamic linker finds the libraries that the plugin needs. May open the plugin.
absl::Status CheckLibraries(const std::string& path);

// Such as "22.05.8".
std::string VersionText(uint32_t slurm_version);

}  // namespace wireup::wireupctl

#endif  // WIREUP_SLURM_PLUGINS_WIREUPCTL_PLUGIN_FILE_H_
