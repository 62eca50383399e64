#include "slurm_plugins/wireupctl/site_checks.h"

#include <unistd.h>

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/file.h"
#include "common/ranges.h"
#include "drivers/backend_choice.h"
#include "drivers/net/nftables.h"
#include "slurm_plugins/wireupctl/firewall.h"
#include "slurm_plugins/wireupctl/plugin_search.h"

namespace wireup::wireupctl {
namespace {

std::vector<NumberRange> Ports(absl::string_view text) {
  return ParseRanges(text, 1, UINT16_MAX).value_or(std::vector<NumberRange>());
}

std::vector<NumberRange> PmiPorts(const Settings& settings) {
  const std::vector<KeyValue> pairs = settings.Pairs();
  const KeyValue* pair = FindKey(pairs, "PmiPortRange");
  return Ports(pair == nullptr ? "" : pair->value);
}

// With no `ports`, the kernel chooses them.
void CheckFirewall(const char* who, const char* protocol, const std::vector<NumberRange>& ports,
                   Findings& findings) {
  const absl::StatusOr<std::string> ruleset =
      geteuid() == 0 ? net::ListNftablesAsJson("ruleset")
                     : absl::PermissionDeniedError("only root can read it");
  if (!ruleset.ok())
    return findings.Note(absl::StrCat("the firewall: ", ruleset.status().message()));
  const FirewallVerdict verdict =
      JudgeFirewall(*ruleset, protocol, ports.empty() ? NumberRange{32768, 60999} : ports.front());
  if (verdict.kind == FirewallVerdict::kAdmits)
    return findings.Ok(absl::StrCat("the firewall admits ", who));
  const std::string name = absl::AsciiStrToUpper(protocol);
  const std::string which = ports.empty() ? absl::StrCat("any ", name, " port")
                            : ports.front().first == ports.back().last
                                ? absl::StrCat(name, " port ", FormatRanges(ports))
                                : absl::StrCat(name, " ports ", FormatRanges(ports));
  if (verdict.kind == FirewallVerdict::kDepends) {
    return findings.Note(absl::StrCat("the firewall chain ", verdict.table,
                                      " must admit the other nodes to ", which));
  }
  findings.Fault(absl::StrCat(who, " call each other on ", which, ", which the firewall chain ",
                              verdict.table, " refuses"),
                 absl::StrCat(ports.empty() ? "set SrunPortRange=60001-63000, and run: " : "",
                              "nft insert rule ", verdict.table, " ", protocol, " dport ",
                              ports.empty() ? "60001-63000" : FormatRanges(ports), " accept"));
}

}  // namespace

void CheckSiteFile(const SlurmConf& conf, const std::string& path, Findings& findings) {
  if (access(path.c_str(), F_OK) != 0) return;
  const std::string directory = ParentDirectory(path);
  if (ClosedToUsers(path).has_value() && !ClosedToUsers(directory).has_value()) {
    findings.Fault("srun and slurmctld cannot read " + path, "chmod o+r " + path);
  }
  if (!conf.Lists("SlurmctldParameters", "enable_configless")) return;
  const auto lines = ReadKeyValueFile(path);
  if (lines.ok() && lines->empty()) return;
  findings.Fault(absl::StrCat("slurmctld does not send ", path,
                              " to configless nodes; move its lines into slurm.conf, as comments"),
                 absl::StrCat("sed 's/^/#@", path.substr(directory.size() + 1), " /' ", path, " >>",
                              directory, "/slurm.conf && mv ", path, " ", path, ".moved"));
}

void CheckAgentPorts(const SlurmConf& conf, const Settings& settings, Findings& findings) {
  std::vector<NumberRange> ports = PmiPorts(settings);
  if (ports.empty()) ports = Ports(conf.Value("SrunPortRange"));
  CheckFirewall("the agents", "tcp", ports, findings);
}

void CheckSwitchNeeds(const SlurmConf& conf, const Settings& settings, const Diagnosis& diagnosis,
                      Findings& findings) {
  if (const uint16_t port = diagnosis.udp_port)
    CheckFirewall("the guards", "udp", {{port, port}}, findings);
  const std::pair<const char*, std::vector<NumberRange>> others[] = {
      {"SrunPortRange", Ports(conf.Value("SrunPortRange"))},
      {"MpiParams", Ports(conf.Parameter("MpiParams", "ports"))},
      {"PmiPortRange", PmiPorts(settings)}};
  for (const NumberRange& ours : diagnosis.ports) {
    for (const auto& [key, ranges] : others) {
      if (ranges.empty() || ranges[0].last < ours.first || ranges[0].first > ours.last) continue;
      findings.Fault(absl::StrCat(key, " has ports ", FormatRanges(ranges),
                                  ", which overlap the driver's ", ours.first, "-", ours.last),
                     absl::StrCat("move ", key, " or the driver's first port"));
    }
  }
  const auto needed = 2 * static_cast<uint64_t>(sysconf(_SC_NPROCESSORS_ONLN));
  if ((conf.Lists("PreemptMode", "gang") || conf.Lists("PreemptMode", "suspend")) &&
      diagnosis.max_tasks != 0 && diagnosis.max_tasks < needed) {
    findings.Fault(
        absl::StrCat("the driver has room for ", diagnosis.max_tasks,
                     " tasks on a node, and under PreemptMode a suspended job keeps its share"),
        absl::StrCat("declare room for ", needed, " tasks, or more if over two jobs share a CPU"));
  }
}

void CheckContainerNeeds(const SlurmConf& conf, const Diagnosis& diagnosis, Findings& findings) {
  const auto has_flag = [&conf](const char* flag) { return conf.Lists("PrologFlags", flag); };
  // The last two imply the first.
  if (!has_flag("Contain") && !has_flag("X11") && !has_flag("RunInJob")) {
    findings.Fault("jobs have no extern step to keep their container",
                   conf.LineAdding("PrologFlags", "Contain"));
  }
  if (diagnosis.backend == kVendorBackend &&
      !conf.Selects("ProctrackType", "proctrack/cray_aries")) {
    findings.Fault("a reservation takes only Cray's process containers",
                   "ProctrackType=proctrack/cray_aries");
  }
  if (diagnosis.backend != kLinuxBackend) return;
  if (conf.Value("NamespaceType").empty() &&
      conf.Selects("JobContainerType", "job_container/tmpfs")) {
    findings.Fault("job_container/tmpfs would give jobs a second mount namespace",
                   "remove it from JobContainerType");
  }
  if (!conf.Value("SlurmdUser").empty() && !conf.Lists("SlurmdUser", "root")) {
    findings.Fault("only root can make a job's namespaces", "SlurmdUser=root");
  }
}

}  // namespace wireup::wireupctl
