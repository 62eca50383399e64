// What wireupctl knows of the job firewall.

#include <unistd.h>

#include <map>
#include <string>

#include "common/status.h"
#include "drivers/guard/client.h"
#include "drivers/guard/diagnose.h"
#include "drivers/job_firewall/old_records.h"
#include "drivers/switch_driver.h"

namespace wireup::job_firewall {
namespace {

absl::StatusOr<Diagnosis> Diagnose(const Settings& settings, const std::string& /*directory*/) {
  ASSIGN_OR_RETURN(const guard::Options options, guard::ReadOptions(settings));
  Diagnosis diagnosis = guard::Diagnose(options);
  diagnosis.backend = "linux";
  for (const std::string& user : options.trusted_users) {
    diagnosis.checks.push_back({"JobFirewallTrustedUsers", guard::FindUser(user).status()});
  }
  if (!options.enforce) {
    diagnosis.checks.push_back(
        {"JobFirewallEnforce=no", absl::UnknownError("strangers are recorded, but admitted")});
  }

  const auto outcome = guard::SendCommand(guard::proto::Command::ASK_CONTROLLERS);
  // slurmd starts it, unless it has failed to.
  diagnosis.checks.push_back({"the service",
                              WithFix(outcome.status(), "systemctl start wireup-guard"),
                              /*slurmd_mends_it=*/access(guard::kNodeFile, F_OK) != 0});
  if (!outcome.ok()) return diagnosis;
  const std::map<std::string, std::string> problems(outcome->problem_by_controller().begin(),
                                                    outcome->problem_by_controller().end());
  for (const auto& [host, problem] : problems) {
    diagnosis.checks.push_back(
        {absl::StrCat("the controller ", host, " answers"),
         problem.empty()
             ? absl::OkStatus()
             : WithFix(absl::UnavailableError(problem),
                       "start wireup-guard there, and open that port between all hosts")});
  }
  return diagnosis;
}

absl::StatusOr<Report> ListJobs() {
  ASSIGN_OR_RETURN(const auto outcome, guard::SendCommand(guard::proto::Command::LIST_JOBS));
  Report report = {.format = "job-firewall-jobs"};
  for (const auto& [cause, count] : std::map<std::string, uint64_t>(
           outcome.dropped_messages().begin(), outcome.dropped_messages().end())) {
    report.fields.emplace_back(cause + "_messages", count);
  }
  Report::Table& jobs = report.tables.emplace_back(Report::Table{
      .name = "jobs", .columns = {"job_id", "uid", "other_nodes", "published", "refused"}});
  for (const guard::proto::Outcome::Job& job : outcome.jobs()) {
    const bool is_known = !job.other_nodes().empty();
    jobs.rows.push_back({job.job_id(), is_known ? ReportValue(job.uid()) : "unknown",
                         is_known ? job.other_nodes() : "unknown", job.published(), job.refused()});
  }
  return report;
}

const Registrar<SwitchDriver> kRegistrar({
    .name = "job_firewall",
    .diagnose = Diagnose,
    .settings_prefix = guard::kSettingsPrefix,
    .is_turned_on = guard::IsTurnedOn,
    .describe = DescribeOldRecord,
    .list_jobs = ListJobs,
});

}  // namespace
}  // namespace wireup::job_firewall
