// What every plugin needs from the Slurm process that loaded it. Thread-safe.

#ifndef WIREUP_SLURM_PLUGINS_SUPPORT_PLUGIN_H_
#define WIREUP_SLURM_PLUGINS_SUPPORT_PLUGIN_H_

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "common/log.h"
#include "slurm_plugins/support/hook_table.h"

namespace wireup::slurm {

// The type of the plugin for which this thread works, such as "switch/federation". Log lines start
// with it.
const char* PluginType();

// The file that Slurm loaded that plugin from.
std::string PluginPath();

// The folder of the file that has this code, and of the programs that were installed with it.
std::string OwnFolder();

// Runs the body of a C entry point and returns SLURM_SUCCESS or SLURM_ERROR. Our log goes to
// Slurm's from here on, a failure is logged, and no exception gets out.
int EntryPoint(absl::FunctionRef<absl::Status()> body) noexcept;

// The path of the file `name` beside slurm.conf, whether or not it exists.
std::string ConfigurationPath(absl::string_view name);

// A copy of text that Slurm has allocated, which is then freed. Empty for null.
std::string TakeText(char* text);

// Access to an environment array that Slurm owns. A step's is written by its user.
std::optional<std::string> GetEnv(char** env, const char* name);
void SetEnv(char*** env, const std::string& name, const std::string& value);
void UnsetEnv(char** env, const char* name);

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SUPPORT_PLUGIN_H_
