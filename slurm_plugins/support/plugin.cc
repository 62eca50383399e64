#include "slurm_plugins/support/plugin.h"

#include <dlfcn.h>

#include <exception>

#include "absl/strings/match.h"
#include "common/file.h"
#include "common/log.h"
#include "slurm_plugins/support/slurm_api.h"

namespace wireup::slurm {
namespace {

std::string FileOf(const void* address) {
  Dl_info library = {};
  return dladdr(address, &library) != 0 ? library.dli_fname : "";
}

void LogToSlurm(LogLevel level, const std::string& line) {
  const char* name = absl::StartsWith(PluginType(), "mpi/pmix") ? "mpi/pmix" : PluginType();
  switch (level) {
    case LogLevel::kError:
      error("%s: %s", name, line.c_str());
      break;
    case LogLevel::kWarning:
      log_var(LOG_LEVEL_INFO, "%s: warning: %s", name, line.c_str());
      break;
    case LogLevel::kInfo:
      log_var(LOG_LEVEL_INFO, "%s: %s", name, line.c_str());
      break;
    case LogLevel::kDebug:
      log_var(LOG_LEVEL_DEBUG, "%s: %s", name, line.c_str());
      break;
  }
}

}  // namespace

const char* PluginType() { return LogName(); }

std::string PluginPath() { return FileOf(PluginType()); }

std::string OwnFolder() {
  const std::string file = FileOf(reinterpret_cast<const void*>(&FileOf));
  return ParentDirectory(ResolvePath(file).value_or(file));
}

int EntryPoint(absl::FunctionRef<absl::Status()> body) noexcept {
  SetLogSink(LogToSlurm);
  try {
    const absl::Status status = body();
    if (status.ok()) return SLURM_SUCCESS;
    LogError(status.message());
  } catch (const std::exception& exception) {
    error("%s: %s", PluginType(), exception.what());
  }
  return SLURM_ERROR;
}

std::string ConfigurationPath(absl::string_view name) {
  return TakeText(get_extra_conf_path(std::string(name).data()));
}

std::string TakeText(char* text) {
  std::string copy(absl::NullSafeStringView(text));
  xfree(text);
  return copy;
}

std::optional<std::string> GetEnv(char** env, const char* name) {
  const char* value = env == nullptr ? nullptr : getenvp(env, name);
  if (value == nullptr) return std::nullopt;
  return value;
}

void SetEnv(char*** env, const std::string& name, const std::string& value) {
  env_array_overwrite(env, name.c_str(), value.c_str());
}

void UnsetEnv(char** env, const char* name) {
  if (env != nullptr) unsetenvp(env, name);
}

}  // namespace wireup::slurm
