#include "slurm_plugins/wireupctl/show.h"

#include "common/file.h"
#include "common/state_file.h"
#include "common/status.h"
#include "slurm_plugins/wireupctl/drivers.h"

namespace wireup::wireupctl {
namespace {

absl::StatusOr<Report> Describe(absl::string_view bytes) {
  if (bytes.empty()) return absl::InvalidArgumentError("the file is empty");
  absl::StatusOr<Report> report = absl::NotFoundError("");
  ForEachDriver([&](const auto& driver) {
    if (driver.describe != nullptr && absl::IsNotFound(report.status()))
      report = driver.describe(bytes);
  });
  if (!absl::IsNotFound(report.status())) return report;
  if (!HasStateMagic(bytes)) {
    return absl::InvalidArgumentError("not a state file of Wireup or of Slurm's old drivers");
  }
  ASSIGN_OR_RETURN(const StateEnvelope envelope, DecodeState(bytes));
  return absl::InvalidArgumentError(
      absl::StrCat("holds \"", envelope.kind, "\" state, which this release does not know"));
}

}  // namespace

absl::StatusOr<Report> DescribeFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxStateFileBytes));
  absl::StatusOr<Report> report = Describe(bytes);
  RETURN_IF_ERROR(WithContext(report.status(), path));
  return report;
}

absl::StatusOr<Report> DescribeJobs() {
  absl::StatusOr<Report> report = absl::NotFoundError("");
  ForEachDriver([&](const auto& driver) {
    if (driver.list_jobs != nullptr && absl::IsNotFound(report.status()))
      report = driver.list_jobs();
  });
  if (!absl::IsNotFound(report.status())) return report;
  return absl::NotFoundError("the job firewall does not run on this host");
}

}  // namespace wireup::wireupctl
