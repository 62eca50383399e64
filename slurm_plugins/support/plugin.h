// What every plugin needs from the Slurm process that loaded it. Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_SUPPORT_PLUGIN_H_
#define WIREUP_SLURM_PLUGINS_SUPPORT_PLUGIN_H_

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace wireup::slurm {

// This plugin's type, such as "switch/federation".
const char* PluginType();

// The file that this plugin was loaded from.
std::string PluginPath();

// Our log lines start with PluginType(), or with this from now on. `name` must never be freed.
void SetLogName(const char* name);

// Runs the body of a C entry point and returns SLURM_SUCCESS or SLURM_ERROR. Our log goes to
// Slurm's from here on, a failure is logged, and no exception gets out.
int EntryPoint(absl::FunctionRef<absl::Status()> body) noexcept;

// The path of the file `name` beside slurm.conf, whether or not it exists.
std::string ConfigurationPath(absl::string_view name);

// Access to an environment array that Slurm owns. A step's is written by its user.
std::optional<std::string> GetEnv(char** env, const char* name);
void SetEnv(char*** env, const std::string& name, const std::string& value);
void UnsetEnv(char** env, const char* name);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SUPPORT_PLUGIN_H_
