#include "testing/e2e/differential/sites.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace wireup::cluster {
namespace {

void AddCommonLines(const std::string& container, Options& options) {
  std::vector<std::string>& lines = options.slurm_conf;
  if (std::ranges::none_of(lines,
                           [](const auto& line) { return line.starts_with("PrologFlags="); })) {
    lines.emplace_back("PrologFlags=Contain");
  }
  lines.insert(lines.end(), {"MpiDefault=pmi2", "JobContainerType=job_container/" + container});
}

}  // namespace

std::string ChosenSwitch() {
  const char* name = std::getenv("WIREUP_SWITCH");
  return name == nullptr ? "job_firewall" : name;
}

Options StockSite(Options options) {
  AddCommonLines("tmpfs", options);
  options.files["job_container.conf"] = "AutoBasePath=true\nBasePath=/var/spool/containers\n";
  return options;
}

Options OurSite(Options options, const std::string& switch_driver) {
  AddCommonLines("cncu", options);
  options.plugins = {"slurm_plugins/mpi_pmi2.so", "slurm_plugins/job_container_cncu.so"};
  if (switch_driver == "none") return options;
  options.plugins.push_back(absl::StrCat("slurm_plugins/switch_", switch_driver, ".so"));
  options.slurm_conf.push_back("SwitchType=switch/" + switch_driver);
  if (switch_driver == "federation") {
    options.files["federation.conf"] =
        absl::StrCat("NodeName=nid[00001-", absl::Dec(options.nodes, absl::kZeroPad5),
                     "] AdapterName=sni0 Windows=128\n");
  }
  return options;
}

absl::Status CheckOursServe(Cluster& cluster) {
  const Result job = cluster.login().Shell("srun sh -c 'printenv WIREUP_VERSION && df /dev/shm'");
  if (!absl::StrContains(job.out, "wireup-job")) {
    return absl::InternalError("our mpi or container plugin does not serve: " + job.err);
  }
  const std::string start = absl::StrCat("switch/", ChosenSwitch(), ": no settings in wireup.conf");
  if (ChosenSwitch() != "none" && !absl::StrContains(cluster.Log(cluster.node(0)), start)) {
    return absl::InternalError("our switch plugin does not serve:\n" + cluster.LogTails());
  }
  return absl::OkStatus();
}

}  // namespace wireup::cluster
