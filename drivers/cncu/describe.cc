#include "drivers/cncu/describe.h"

#include "common/state_file.h"
#include "common/status.h"
#include "drivers/cncu/state.h"

namespace wireup::cncu {
namespace {

absl::StatusOr<Report> DescribeRecord(absl::string_view bytes) {
  ASSIGN_OR_RETURN(const StateEnvelope envelope, DecodeState(bytes));
  if (envelope.kind != kJobRecordFormat.kind) return absl::NotFoundError("not a CNCU record");
  JobRecord job;
  RETURN_IF_ERROR(ParseState(bytes, kJobRecordFormat, job));
  Report::Table directories = {.name = "directories", .columns = {"path", "storage"}};
  for (const JobRecord::Directory& directory : job.directories()) {
    directories.rows.push_back(
        {directory.path(), directory.storage().empty() ? "memory" : directory.storage()});
  }
  Report::Table node_paths = {.name = "node_paths", .columns = {"path"}};
  for (const std::string& path : job.node_paths()) node_paths.rows.push_back({path});
  return Report{.format = "cncu-job",
                .fields = {{"version", envelope.version},
                           {"job_id", job.job_id()},
                           {"leader_id", job.leader_id()},
                           {"uid", job.uid()},
                           {"backend", job.backend()},
                           {"created_unix_seconds", job.created_unix_seconds()},
                           {"inherited", job.inherited()},
                           {"memory_size", job.memory_size()}},
                .tables = {directories, node_paths}};
}

}  // namespace

absl::StatusOr<Report> DescribeState(absl::string_view file_bytes) {
  if (HasStateMagic(file_bytes)) return DescribeRecord(file_bytes);
  const auto jobs = ParseLegacyState(file_bytes, /*running=*/{});
  if (file_bytes.empty() || !jobs.ok()) return absl::NotFoundError("not a list of CNCU jobs");
  Report::Table table = {.name = "jobs", .columns = {"job_id"}};
  for (const uint32_t job_id : *jobs) table.rows.push_back({job_id});
  return Report{.format = "cncu-legacy-state", .tables = {table}};
}

}  // namespace wireup::cncu
