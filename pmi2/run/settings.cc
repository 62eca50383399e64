#include "pmi2/run/settings.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "pmi2/run/option_values.h"

namespace wireup::pmi2run {
namespace {

struct Setting {
  absl::string_view names;
  absl::string_view option;  // Empty if the setting is refused.
  absl::string_view prefix;  // Of the option's value.
};

constexpr Setting kShared[] = {{"MPIEXEC_TIMEOUT", "timeout"}, {"MPIEXEC_UNIVERSE_SIZE", "usize"}};

constexpr Setting kOfHydra[] = {
    {"HYDRA_HOST_FILE", "f"},    {"HYDRA_BINDING", "bind-to"},
    {"HYDRA_MAPPING", "map-by"}, {"HYDRA_MEMBIND", "membind"},
    {"HYDRA_IFACE", "iface"},    {"HYDRA_LAUNCHER HYDRA_BOOTSTRAP", "launcher"},
    {"HYDRA_CONFIG_FILE"},
};

// By the names of Open MPI 5 and 4, less "prte_" or "orte_".
constexpr Setting kOfOpenMpi[] = {
    {"mapby map_by rmaps_default_mapping_policy rmaps_base_mapping_policy "
     "rmaps_base_schedule_policy",
     "map-by"},
    {"rankby rank_by rmaps_default_ranking_policy rmaps_base_ranking_policy", "rank-by"},
    {"bindto bind_to hwloc_default_binding_policy hwloc_base_binding_policy", "bind-to"},
    {"hwloc_default_cpu_list hwloc_base_cpu_list hwloc_base_cpu_set hwloc_base_slot_list",
     "cpu-list"},
    {"hwloc_base_use_hwthreads_as_cpus", "use-hwthread-cpus"},
    {"hwloc_base_bind_to_core", "bind-to-core"},
    {"hwloc_base_bind_to_socket", "bind-to-socket"},
    {"hwloc_base_report_bindings", "report-bindings"},
    {"rmaps_base_oversubscribe", "oversubscribe"},
    {"rmaps_base_no_oversubscribe", "nooversubscribe"},
    {"rmaps_base_no_schedule_local", "nolocal"},
    {"rmaps_base_bynode", "bynode"},
    {"rmaps_base_byslot", "byslot"},
    {"rmaps_base_bycore", "bycore"},
    {"rmaps_base_pernode rmaps_ppr_pernode", "pernode"},
    {"rmaps_base_n_pernode rmaps_ppr_n_pernode", "npernode"},
    {"rmaps_base_n_persocket rmaps_ppr_n_persocket", "npersocket"},
    {"rmaps_base_pattern rmaps_ppr_pattern", "ppr"},
    {"rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", "cpus-per-proc"},
    {"rmaps_base_display_map", "display-map"},
    {"ras_base_display_alloc display_alloc", "display-allocation"},
    {"rankfile rmaps_rank_file_path", "rankfile"},
    {"rmaps", "map-by"},  // Only "seq" is both a mapper and a policy.
    {"default_hostfile", "default-hostfile"},
    {"default_dash_host", "host"},
    {"tag_output", "tag-output"},
    {"timestamp_output", "timestamp-output"},
    {"iof_base_redirect_app_stderr_to_stdout", "merge-stderr-to-stdout"},
    {"do_not_launch", "do-not-launch"},
    {"abort_on_non_zero_status", "runtime-options", "error-nonzero-status="},
    {"fork_agent xterm xml_output xml_file max_vm_size set_default_slots enable_recovery "
     "max_restarts allowed_exit_without_sync mca_base_envar_file_prefix"},
};

// The rest of these frameworks' settings are refused, unless they only make mpirun talk more.
bool ChangesPlacement(absl::string_view name) {
  return !absl::EndsWith(name, "_verbose") &&
         (absl::StartsWith(name, "rmaps_") || absl::StartsWith(name, "hwloc_") ||
          absl::StartsWith(name, "ras_"));
}

const Setting* Find(std::span<const Setting> settings, absl::string_view name) {
  for (const Setting& setting : settings) {
    for (const absl::string_view known : absl::StrSplit(setting.names, ' ')) {
      if (known == name) return &setting;
    }
  }
  return nullptr;
}

const Setting* FindSetting(absl::string_view name, Launcher launcher) {
  static constexpr Setting kRefused = {};
  if (launcher != Launcher::kOpenMpi) {
    return launcher == Launcher::kBoth ? Find(kShared, name) : Find(kOfHydra, name);
  }
  if (!absl::ConsumePrefix(&name, "OMPI_MCA_") && !absl::ConsumePrefix(&name, "PRTE_MCA_")) {
    return nullptr;
  }
  const Setting* setting =
      Find(kOfOpenMpi, absl::StripPrefix(absl::StripPrefix(name, "orte_"), "prte_"));
  return setting == nullptr && ChangesPlacement(name) ? &kRefused : setting;
}

}  // namespace

absl::StatusOr<std::vector<Use>> OptionsOfVariables(const Variables& variables, Launcher launcher) {
  std::map<std::string, std::string> values;
  for (const std::string& entry : variables) {
    std::pair<std::string, std::string> halves = absl::StrSplit(entry, absl::MaxSplits('=', 1));
    values[halves.first] = std::move(halves.second);
  }
  std::vector<Use> uses;
  for (const auto& [name, value] : values) {
    const Setting* setting = FindSetting(name, launcher);
    if (setting == nullptr || value.empty()) continue;
    const Option* option = FindOption(setting->option);
    const bool is_switch = option == nullptr || option->operand.empty();
    if (is_switch && ParseBool(value) == false) continue;
    if (option == nullptr) {
      return absl::InvalidArgumentError(absl::StrCat("cannot honour ", name, "=", Quoted(value)));
    }
    uses.push_back({option, name, is_switch ? "" : absl::StrCat(setting->prefix, value)});
  }
  if (launcher != Launcher::kOpenMpi) return uses;
  const std::string list = "OMPI_MCA_mca_base_env_list";
  const std::string& delimiter = values[list + "_delimiter"];
  for (const absl::string_view entry :
       absl::StrSplit(values[list], delimiter.empty() ? ";" : delimiter, absl::SkipEmpty())) {
    uses.push_back({FindOption("x"), list, std::string(entry)});
  }
  return uses;
}

}  // namespace wireup::pmi2run
