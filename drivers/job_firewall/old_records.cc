#include "drivers/job_firewall/old_records.h"

#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/file.h"
#include "common/log.h"
#include "common/periodic_thread.h"
#include "common/status.h"
#include "drivers/guard/claims.h"
#include "drivers/job_firewall/old_record.pb.h"
#include "drivers/net/nftables.h"

namespace wireup::job_firewall {
namespace {

constexpr char kDirectory[] = "/run/wireup/job_firewall";
constexpr char kTable[] = "wireup_job_firewall";
// The cgroups that are still to be removed, one on each line.
constexpr char kCgroupsFile[] = "/run/wireup/guard/old_cgroups";

absl::Status AddOpenings(const proto::Openings& record, Openings& openings) {
  const auto ports = ParseRanges(record.ports(), 1, UINT16_MAX);
  if (!ports) return absl::DataLossError("bad ports");
  openings.Add({.all = record.all(), .ports = *ports});
  return absl::OkStatus();
}

absl::Status TakeOver(const std::string& path, std::string& cgroups) {
  proto::Guard record;
  RETURN_IF_ERROR(LoadState(path, kOldRecordFormat, record));
  for (const proto::Guard::Group& group : record.groups()) {
    if (absl::StrContains(group.path(), "/wireup_job_"))
      absl::StrAppend(&cgroups, group.path(), "\n");
  }
  for (const proto::Guard::Step& step : record.steps()) {
    Openings openings;
    RETURN_IF_ERROR(AddOpenings(step.openings(), openings));
    RETURN_IF_ERROR(
        guard::WriteClaim(guard::ClaimNameOfStep(step.pid()),
                          guard::ClaimOf(openings, record.job_id(), record.uid(), step.pid())));
  }
  return absl::OkStatus();
}

void RemoveCgroups(std::vector<std::string> groups) {
  const auto is_gone = [](const std::string& group) {
    const auto remove = [&](const char* root) {
      return rmdir((root + group).c_str()) == 0 || errno != EBUSY;
    };
    return remove("/sys/fs/cgroup") && remove("/sys/fs/cgroup/unified");
  };
  while (std::erase_if(groups, is_gone), !groups.empty()) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
  RemoveFile(kCgroupsFile).IgnoreError();
}

}  // namespace

absl::StatusOr<Report> DescribeOldRecord(absl::string_view bytes) {
  const absl::StatusOr<StateEnvelope> envelope = DecodeState(bytes);
  if (!envelope.ok() || envelope->kind != kOldRecordFormat.kind) {
    return absl::NotFoundError("not a record of the job firewall");
  }
  proto::Guard record;
  RETURN_IF_ERROR(ParseState(bytes, kOldRecordFormat, record));
  Openings openings;
  RETURN_IF_ERROR(AddOpenings(record.openings(), openings));
  for (const auto& step : record.steps()) RETURN_IF_ERROR(AddOpenings(step.openings(), openings));
  Report::Table groups = {.name = "cgroups", .columns = {"path", "id"}};
  for (const auto& group : record.groups()) groups.rows.push_back({group.path(), group.id()});
  Report::Table peers = {.name = "peers", .columns = {"node", "tag", "addresses"}};
  for (const auto& peer : record.peers()) {
    peers.rows.push_back({peer.node(), peer.tag(), absl::StrJoin(peer.addresses(), ",")});
  }
  return Report{.format = "job-firewall-guard",
                .fields = {{"job_id", record.job_id()},
                           {"uid", record.uid()},
                           {"tag", record.tag()},
                           {"published", openings.text()}},
                .tables = {std::move(groups), std::move(peers)}};
}

absl::Status TakeOverOldJobs() {
  std::string cgroups = ReadFile(kCgroupsFile, kMaxStateFileBytes).value_or("");
  if (const auto names = ListDirectory(kDirectory); names.ok()) {
    for (const std::string& name : *names) {
      if (!name.ends_with(".guard")) continue;
      // The job is guarded all the same, since the guard needs no record.
      const absl::Status status = TakeOver(absl::StrCat(kDirectory, "/", name), cgroups);
      if (!status.ok()) LogError(status.message());
    }
    RETURN_IF_ERROR(ReplaceFile(kCgroupsFile, cgroups));
    RETURN_IF_ERROR(net::DeleteNftablesTable(NFPROTO_INET, kTable));
    std::error_code stays_for_the_next_start;
    std::filesystem::remove_all(kDirectory, stays_for_the_next_start);
  }
  std::vector<std::string> groups = absl::StrSplit(cgroups, '\n', absl::SkipEmpty());
  StartBackgroundThread([groups = std::move(groups)] { RemoveCgroups(groups); }).detach();
  return absl::OkStatus();
}

}  // namespace wireup::job_firewall
