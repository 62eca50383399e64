#include "testing/cluster/configuration.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "testing/cluster/host.h"

namespace wireup::cluster {
namespace {

std::vector<std::string> DefaultLines(const Options& options, const std::string& version,
                                      const std::string& stock_plugins) {
  // Without accounting, the main scheduler of these releases never starts a job that has waited.
  const bool needs_backfill = version.starts_with("23.11") || version.starts_with("24.05");
  const bool serves_pmix = std::ranges::any_of(options.plugins, IsPmixPlugin);
  std::vector<std::string> lines = {
      "ClusterName=throwaway",
      absl::StrCat("SlurmUser=", kSlurmUser.name),
      absl::StrCat("SlurmctldHost=", kLoginName),
      absl::StrCat("SlurmctldPort=", kControllerPort),
      absl::StrCat("SlurmdPort=", kNodePort),
      absl::StrCat("AuthInfo=socket=", kMungeSocket),
      absl::StrCat("PluginDir=", serves_pmix ? absl::StrCat(kPmixPluginDir, ":") : "", kPluginDir,
                   ":", stock_plugins),
      absl::StrCat("StateSaveLocation=", kStateDir),
      absl::StrCat("SlurmdSpoolDir=", kSpoolDir),
      absl::StrCat("SlurmctldLogFile=", kLogDir, "/slurmctld.log"),
      absl::StrCat("SlurmdLogFile=", kLogDir, "/%n.log"),
      "SlurmctldPidFile=/run/slurmctld.pid",
      "SlurmdPidFile=/run/slurmd.pid",
      "SlurmdParameters=config_overrides",
      "ProctrackType=proctrack/linuxproc",
      "TaskPlugin=task/none",
      "MpiDefault=none",
      "MailProg=/bin/true",
      "SelectType=select/cons_tres",
      "SelectTypeParameters=CR_CPU",
      needs_backfill ? "SchedulerType=sched/backfill" : "SchedulerType=sched/builtin",
      // sched/builtin takes the first "interval=" for its own.
      "SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0,bf_interval=1",
      "ReturnToService=2",
      "KillWait=2",
      absl::StrCat("NodeName=nid[00001-", absl::Dec(options.nodes, absl::kZeroPad5),
                   "] CPUs=", options.cpus_per_node, " RealMemory=1024"),
      "PartitionName=all Nodes=ALL Default=YES",
  };
  // For finding tests that depend on timing, as with an Epilog that sleeps.
  if (const char* line = std::getenv("WIREUP_EXTRA_CONF")) lines.emplace_back(line);
  if (options.backup_controller) {
    lines.push_back(absl::StrCat("SlurmctldHost=", kBackupName));
    // Below 4, slurmctld replaces its heartbeat file without a pause, and a kill can leave none.
    lines.emplace_back("SlurmctldTimeout=4");
  }
  if (options.addresses == Addresses::kIpv6) {
    lines.emplace_back("CommunicationParameters=EnableIPv6,DisableIPv4");
  } else if (options.addresses == Addresses::kBoth) {
    lines.emplace_back("CommunicationParameters=EnableIPv6");
  }
  return lines;
}

}  // namespace

std::string NodeName(int index) {
  return absl::StrCat("nid", absl::Dec(index + 1, absl::kZeroPad5));
}

bool IsPmixPlugin(const std::string& path) {
  return absl::StrContains(path, "slurm_plugins/pmix/");
}

absl::StatusOr<std::string> SlurmConf(const Options& options, const std::string& version) {
  const std::string stock_plugins = StockPluginDir(options.slurm_prefix);
  if (stock_plugins.empty()) {
    return absl::NotFoundError("cannot find Slurm's own plugins: run ./dev test once");
  }
  std::vector<std::string> lines = DefaultLines(options, version, stock_plugins);
  std::erase_if(lines, [&](const std::string& line) {
    const std::string key = line.substr(0, line.find('=') + 1);
    return std::ranges::any_of(options.slurm_conf, [&](const std::string& replacement) {
      return absl::StartsWithIgnoreCase(replacement, key);
    });
  });
  lines.insert(lines.end(), options.slurm_conf.begin(), options.slurm_conf.end());
  return WithContainerNames(absl::StrJoin(lines, "\n") + "\n", version);
}

std::string WithContainerNames(const std::string& text, const std::string& version) {
  if (version < "25.11") return text;
  return absl::StrReplaceAll(text, {{"JobContainerType", "NamespaceType"},
                                    {"job_container/", "namespace/"},
                                    {"job_container_", "namespace_"}});
}

std::string CgroupConf(const std::string& version) {
  // Older releases cannot disable the plugin, but its version 1 does nothing until it is asked to.
  return version < "24.05" ? "CgroupPlugin=cgroup/v1\n" : "CgroupPlugin=disabled\n";
}

std::vector<std::pair<std::string, std::string>> EtcFiles() {
  std::string passwd;
  std::string group;
  for (const User& user : {kRoot, kSlurmUser, kUser, kOtherUser, User{"nobody", 65534}}) {
    absl::StrAppend(&passwd, user.name, ":x:", user.id, ":", user.id, "::", kHomesDir, "/",
                    user.name, ":/bin/bash\n");
    absl::StrAppend(&group, user.name, ":x:", user.id, ":\n");
  }
  return {{"passwd", passwd},
          {"group", group},
          {"hosts", ""},
          {"nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"}};
}

}  // namespace wireup::cluster
