#include "slurm_plugins/mpi/stock_plugin.h"

#include <dlfcn.h>

#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/log.h"
#include "slurm_plugins/mpi/mpi_conf.h"
#include "slurm_plugins/support/plugin.h"

namespace wireup::slurm {
namespace {

class StockPlugin final : public NodeSide {
 public:
  explicit StockPlugin(void* library) : library_(library) {}
  ~StockPlugin() override { Call("fini"); }

  absl::Status EnterTask(const MpiTaskInfo& task, char*** env) override {
    UnsetEnv(*env, "WIREUP_VERSION");  // It may come from a task that ran srun.
    if (Call("mpi_p_slurmstepd_task", &task, env) == SLURM_SUCCESS) return absl::OkStatus();
    return absl::InternalError("Slurm's own plugin failed");
  }

  // An entry point that the plugin lacks has nothing to do.
  template <typename... Arguments>
  int Call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    return function == nullptr ? SLURM_SUCCESS : function(arguments...);
  }

 private:
  void* const library_;  // Never closed.
};

bool IsStockPlugin(void* library) {
  const auto* version = static_cast<const uint32_t*>(dlsym(library, "plugin_version"));
  const auto* name = static_cast<const char*>(dlsym(library, "plugin_name"));
  return version != nullptr && *version == SLURM_VERSION_NUMBER && name != nullptr &&
         !absl::StrContains(name, "Wireup");
}

// slurmd has read mpi.conf for our plugin only.
void Configure(void* library) {
  auto* declare =
      reinterpret_cast<void (*)(s_p_options_t**, int*)>(dlsym(library, "mpi_p_conf_options"));
  auto* set = reinterpret_cast<void (*)(s_p_hashtbl_t*)>(dlsym(library, "mpi_p_conf_set"));
  s_p_options_t* options = nullptr;  // Never freed.
  int count = 0;
  declare(&options, &count);
  if (count == 0) return;
  std::vector<s_p_options_t> terminated(options, options + count);
  terminated.emplace_back();
  s_p_hashtbl_t* table = s_p_hashtbl_create(terminated.data());
  const KeyValueLine pairs = ReadMpiConf(ConfigurationPath("mpi.conf"));
  for (const s_p_options_t& option : std::span(options, count)) {
    const KeyValue* pair = FindKey(pairs, option.key);
    if (pair != nullptr) s_p_parse_pair(table, option.key, ('"' + pair->value + '"').c_str());
  }
  set(table);
  s_p_hashtbl_destroy(table);
}

void* OpenStockPlugin(const StepType& type) {
  for (const absl::string_view folder :
       absl::StrSplit(absl::NullSafeStringView(slurm_conf.plugindir), ':', absl::SkipEmpty())) {
    const std::string path = absl::StrCat(folder, "/mpi_", type.name, ".so");
    void* library = dlopen(path.c_str(), RTLD_LAZY);
    if (library == nullptr) continue;
    if (IsStockPlugin(library)) return library;
    dlclose(library);
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<std::unique_ptr<NodeSide>> StartStockPlugin(const StepType& type,
                                                           const stepd_step_rec_t& step,
                                                           char*** env) {
  if (void* library = OpenStockPlugin(type)) {
    auto plugin = std::make_unique<StockPlugin>(library);
    const bool loaded = plugin->Call("init") == SLURM_SUCCESS;
    if (loaded) Configure(library);
    if (loaded && plugin->Call("mpi_p_slurmstepd_prefork", &step, env) == SLURM_SUCCESS) {
      LogInfo("srun has Slurm's own plugin, so that serves this step");
      return plugin;
    }
  }
  return absl::FailedPreconditionError(
      "srun did not load Wireup's plugin, and Slurm's own does not start on this node: "
      "`wireupctl doctor` on srun's host says why");
}

absl::StatusOr<void*> LaunchWithStockPlugin(const StepType& type, const MpiStepInfo& step,
                                            char*** env) {
  using Prelaunch = void*(const MpiStepInfo*, char***);
  void* library = OpenStockPlugin(type);
  auto* prelaunch = reinterpret_cast<Prelaunch*>(
      library == nullptr ? nullptr : dlsym(library, "mpi_p_client_prelaunch"));
  if (void* state = prelaunch == nullptr ? nullptr : prelaunch(&step, env)) return state;
  return absl::FailedPreconditionError(
      "a step of `srun --async` needs Slurm's own plugin, which does not start on this node");
}

}  // namespace wireup::slurm
