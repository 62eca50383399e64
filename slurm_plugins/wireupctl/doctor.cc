#include "slurm_plugins/wireupctl/doctor.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/file.h"
#include "common/settings.h"
#include "slurm_plugins/mpi/settings.h"
#include "slurm_plugins/wireupctl/drivers.h"
#include "slurm_plugins/wireupctl/findings.h"
#include "slurm_plugins/wireupctl/pmix_checks.h"
#include "slurm_plugins/wireupctl/site_checks.h"
#include "slurm_plugins/wireupctl/slurm_conf.h"

namespace wireup::wireupctl {
namespace {

class Examination {
 public:
  Examination(const std::string& path, SlurmConf conf, const Installation& installation,
              Findings& findings)
      : directory_(ParentDirectory(path)),
        conf_(std::move(conf)),
        search_(conf_, installation),
        findings_(findings) {}

  // False if slurm.conf has no use for any of our plugins.
  bool Run() {
    for (const auto& [problem, fix] : conf_.problems()) findings_.Fault(problem, fix);
    search_.DescribeSlurm(findings_);
    LoadSettings();
    ExamineMpi();
    if (const auto core = search_.DescribePmix(findings_)) {
      any_in_use_ = true;
      CheckPmix(*core, findings_);
    }
    for (const auto& driver : Sorted<SwitchDriver>()) {
      if (const auto diagnosis = ExamineDriver(driver, "switch/", "SwitchType")) {
        CheckSwitchNeeds(conf_, settings_, *diagnosis, findings_);
      }
    }
    ExamineContainerDrivers();
    ExamineUnclaimedKeys();
    return any_in_use_;
  }

 private:
  template <typename Interface>
  static std::vector<Registration<Interface>> Sorted() {
    auto drivers = Registry<Interface>::Global().registrations();
    std::ranges::sort(drivers, {}, &Registration<Interface>::name);
    return drivers;
  }

  // As the plugins do, so that the rest is checked with the values that will apply.
  void LoadSettings() {
    const std::string path = absl::StrCat(directory_, "/", kSettingsFileName);
    const auto report = [this](const absl::Status& problem) {
      if (bad_lines_.emplace(problem.message()).second) findings_.Fault(problem.message());
    };
    settings_ = Settings::LoadTolerantly(
        path, {.node_name = node_ ? node_->name : "", .on_problem = report});
    findings_.Ok(settings_.Summary());
    CheckSiteFile(conf_, path, findings_);
  }

  // No plugin knows the prefixes of the others, so only the doctor can find these.
  void ExamineUnclaimedKeys() {
    std::set<absl::string_view> prefixes = {"Pmi"};
    ForEachDriver([&](const auto& driver) { prefixes.insert(driver.settings_prefix); });
    prefixes.erase("");
    for (const KeyValue& pair : settings_.Pairs()) {
      const auto has_key = [&](auto prefix) {
        return absl::StartsWithIgnoreCase(pair.key, prefix);
      };
      const auto has_line = [&](const auto& text) {
        return absl::StartsWith(text, pair.location + ":");
      };
      if (std::ranges::any_of(prefixes, has_key) || std::ranges::any_of(bad_lines_, has_line))
        continue;
      findings_.Heading(pair.location);
      findings_.Fault(absl::StrCat("no plugin reads ", pair.key, "; every key starts with one of ",
                                   absl::StrJoin(prefixes, ", ")));
    }
  }

  void ReportSelected(const SearchResult& result) {
    any_in_use_ = true;
    if (result.ours_loads) {
      findings_.Ok(result.outcome);
    } else {
      findings_.Fault(result.outcome, result.fix);
    }
  }

  void ExamineMpi() {
    constexpr char kType[] = "mpi/pmi2";
    findings_.Heading(kType);
    const SearchResult result = search_.Search(kType);
    if (conf_.Selects("MpiDefault", kType)) {
      ReportSelected(result);
    } else {
      findings_.Note("not the default; that takes MpiDefault=pmi2");
      findings_.Note("for srun --mpi=pmi2, " + result.outcome);
      if (!result.ours_loads) return findings_.Note("to change that: " + result.fix);
      any_in_use_ = true;
    }
    const int faults = findings_.faults();
    const absl::StatusOr<pmi::PmiSettings> settings = pmi::ReadPmiSettings(settings_);
    ReportSettings(settings.status(), faults);
    if (result.ours_loads && settings.ok() && settings->serve_pmix) {
      CheckPmix(result.path, findings_);
      CheckEnroot(findings_);
    }
    CheckAgentPorts(conf_, settings_, findings_);
  }

  // A bad line has been reported while the plugin read its settings.
  void ReportSettings(const absl::Status& status, int earlier_faults) {
    if (!status.ok() || findings_.faults() == earlier_faults) findings_.Check("settings", status);
  }

  void ExamineContainerDrivers() {
    // Slurm 25.11 renamed these plugins and their key, and still accepts the old names.
    const bool renamed = search_.SlurmIsAtLeast(25, 11);
    const bool has_new_key = !conf_.Value("NamespaceType").empty();
    if (has_new_key && !renamed) {
      findings_.Fault("Slurm knows NamespaceType only from 25.11", "use JobContainerType");
    }
    const bool old_key = !renamed || (!has_new_key && !conf_.Value("JobContainerType").empty());
    for (const auto& driver : Sorted<ContainerDriver>()) {
      if (const auto diagnosis = ExamineDriver(driver, renamed ? "namespace/" : "job_container/",
                                               old_key ? "JobContainerType" : "NamespaceType")) {
        CheckContainerNeeds(conf_, *diagnosis, findings_);
      }
    }
  }

  // From 23.11 it loads none unless one is selected.
  bool SlurmdLoadsSwitches() const {
    return node_ && !conf_.Value("SwitchType").empty() &&
           !conf_.Selects("SwitchType", "switch/none");
  }

  // nullopt unless the driver is selected.
  template <typename Interface>
  std::optional<Diagnosis> ExamineDriver(const Registration<Interface>& driver, const char* family,
                                         const char* key) {
    const std::string type = absl::StrCat(family, driver.name);
    findings_.Heading(type);
    const int faults = findings_.faults();
    const bool is_beside = driver.is_turned_on != nullptr && driver.is_turned_on(settings_);
    if (!is_beside && !conf_.Selects(key, type) &&
        !conf_.Lists(key, absl::StrCat("job_container/", driver.name))) {
      findings_.Note(absl::StrCat("not selected; that takes ", key, "=", type));
      return std::nullopt;
    }
    ReportSelected(search_.Search(type));
    CheckSiteFile(conf_, absl::StrCat(directory_, "/", driver.name, ".conf"), findings_);
    if (driver.diagnose == nullptr) return Diagnosis();
    const absl::StatusOr<Diagnosis> diagnosis = driver.diagnose(settings_, directory_);
    ReportSettings(diagnosis.status(), faults);
    if (!diagnosis.ok()) return Diagnosis();
    if (!diagnosis->backend.empty())
      findings_.Ok(absl::StrCat("the ", diagnosis->backend, " backend will run"));
    for (const auto& [subject, result, slurmd_mends_it] : diagnosis->checks) {
      // Unknown means that the driver cannot tell whether this is a problem.
      if (absl::IsUnknown(result) || (!result.ok() && slurmd_mends_it && SlurmdLoadsSwitches()) ||
          (absl::IsPermissionDenied(result) && geteuid() != 0)) {
        findings_.Note(absl::StrCat(subject, ": ", result.message()));
      } else {
        findings_.Check(subject, result);
      }
    }
    return *diagnosis;
  }

  const std::string directory_;
  const SlurmConf conf_;
  const PluginSearch search_;
  const std::optional<SlurmConf::Node> node_ = conf_.FindNode("", Settings().ExpandPath("%h"));
  Findings& findings_;
  Settings settings_;
  std::set<std::string> bad_lines_;  // The messages of those that have been reported.
  bool any_in_use_ = false;
};

}  // namespace

int RunDoctor(const std::string& slurm_conf, std::ostream& out, const Installation& installation) {
  const std::string path = slurm_conf.empty() ? SlurmConf::DefaultPath() : slurm_conf;
  Findings findings(out);
  findings.Heading(path);
  absl::StatusOr<SlurmConf> conf = SlurmConf::Load(path);
  if (!conf.ok()) {
    findings.Fault(conf.status().message(), "wireupctl doctor /path/to/slurm.conf");
    return kNoSlurmConf;
  }
  const bool any_in_use = Examination(path, *std::move(conf), installation, findings).Run();
  if (findings.faults() > 0) {
    out << '\n' << findings.faults() << (findings.faults() == 1 ? " fault.\n" : " faults.\n");
    return kFaultsFound;
  }
  out << (any_in_use ? "\nAll is well.\n" : "\nNo fault, but Slurm uses no plugin of Wireup's.\n");
  return kAllWell;
}

}  // namespace wireup::wireupctl
