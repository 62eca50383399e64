#include "slurm_plugins/guard/duty.h"

#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/file.h"
#include "common/log.h"
#include "common/spawn.h"
#include "common/status.h"
#include "common/version.h"
#include "drivers/federation/backend.h"
#include "drivers/federation/options.h"
#include "drivers/guard/client.h"
#include "slurm_plugins/wireupctl/slurm_conf.h"

namespace wireup::guard {
namespace {

constexpr size_t kMaxNameBytes = 4096;

std::optional<NumberRange> FederationPorts(const Settings& settings) {
  const auto options = federation::ReadOptions(settings, federation::VendorBuiltIn());
  if (!options.ok() || options->backend != kLinuxBackend) return std::nullopt;
  const uint64_t first = options->first_port;
  return NumberRange{first, first + federation::kMaxAdapters * federation::kMaxWindows - 1};
}

std::string StampOf(const std::string& path) {
  struct stat file = {};
  stat(path.c_str(), &file);
  return absl::StrCat(file.st_ino, ":", file.st_mtim.tv_sec, ".", file.st_mtim.tv_nsec, " ");
}

}  // namespace

std::optional<Duty> ReadDuty(const SlurmCluster& cluster) {
  const Settings settings = cluster.LoadSettings();
  Duty duty = {.options = ReadOptions(settings).value_or(Options()),
               .trusted = {0, cluster.SlurmUser()},
               .node_name = ReadFile(kNodeFile, kMaxNameBytes).value_or(cluster.OwnNodeName()),
               .ports = kUserPorts};
  duty.guards_jobs = duty.options.turned_on || cluster.SwitchType().ends_with("job_firewall");
  if (!duty.guards_jobs) {
    if (!cluster.SwitchType().ends_with("federation")) return std::nullopt;
    const std::optional<NumberRange> windows = FederationPorts(settings);
    if (!windows) return std::nullopt;
    duty.ports = *windows;
    duty.options = {.port = duty.options.port};
  }
  for (const std::string& name : duty.options.trusted_users) {
    const absl::StatusOr<uid_t> uid = FindUser(name);
    if (uid.ok()) duty.trusted.insert(*uid);
    if (!uid.ok()) LogError("JobFirewallTrustedUsers: ", uid.status().message());
  }
  return duty;
}

std::string Describe(const std::optional<Duty>& duty, const SlurmCluster& cluster) {
  if (!duty) return "The site has not chosen the guard.\n";
  const Options& options = duty->options;
  const auto word = [](bool value) { return value ? "yes" : "no"; };
  std::string text = absl::StrCat("Wireup ", kVersion, " for Slurm ", SlurmCluster::SlurmVersion(),
                                  " answers on UDP port ", options.port, ".\n");
  if (duty->is_node()) {
    absl::StrAppend(&text, "On node ", duty->node_name, " it guards ",
                    duty->guards_jobs ? "jobs" : "windows", " on ports ",
                    FormatRanges({duty->ports}), ".\n");
  }
  absl::StrAppend(
      &text, "Enforce=", word(options.enforce), " Admit=", options.admit_only_job ? "job" : "user",
      " AllowOpen=", word(options.allow_open), " AllowPublish=", word(options.allow_publish),
      "\nTrusted uids: ", absl::StrJoin(duty->trusted, ","),
      "\nControllers: ", absl::StrJoin(cluster.Controllers(), ","), "\n");
  return text;
}

absl::StatusOr<std::string> CheckWith(const std::string& program) {
  return OutputOf({program, {program, "--check"}, OwnEnvironment()});
}

std::string FileStamps(const std::string& program) {
  const std::string slurm_conf = wireupctl::SlurmConf::DefaultPath();
  return StampOf(program) + StampOf(kNodeFile) + StampOf(slurm_conf) +
         StampOf(absl::StrCat(ParentDirectory(slurm_conf), "/", kSettingsFileName));
}

}  // namespace wireup::guard
