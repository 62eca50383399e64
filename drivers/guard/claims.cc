#include "drivers/guard/claims.h"

#include <csignal>
#include <vector>

#include "common/file.h"
#include "common/log.h"
#include "common/state_file.h"
#include "common/status.h"

namespace wireup::guard {
namespace {

constexpr StateFormat kClaimFormat = {.kind = "guard.claim", .version = 1};
constexpr char kSuffix[] = ".claim";

std::string PathOf(const std::string& name) {
  return absl::StrCat(kRunDirectory, "/", name, kSuffix);
}

Flow Translate(Flow flow, const std::map<net::Endpoint, uint16_t>& ports) {
  const auto found = ports.find({flow.source.address, flow.destination.port});
  if (found != ports.end()) flow.destination.port = found->second;
  return flow;
}

}  // namespace

absl::Status MakeRunDirectory() {
  RETURN_IF_ERROR(MakeDirectories(ParentDirectory(kRunDirectory), 0755));
  return MakeDirectories(kRunDirectory, 0700);
}

std::string ClaimNameOfStep(pid_t slurmstepd) { return absl::StrCat("step.", slurmstepd); }

proto::Claim ClaimOf(const Openings& openings, uint32_t job_id, uid_t uid, pid_t slurmstepd) {
  proto::Claim claim;
  claim.set_uid(uid);
  claim.set_job_id(job_id);
  claim.set_pid(slurmstepd);
  claim.set_all_open(openings.all);
  claim.set_open_ports(FormatRanges(openings.ports));
  return claim;
}

absl::Status WriteClaim(const std::string& name, const proto::Claim& claim) {
  return SaveState(PathOf(name), kClaimFormat, claim);
}

absl::Status RemoveClaim(const std::string& name) { return RemoveFile(PathOf(name)); }

Claims Claims::Read() {
  Claims claims;
  for (const auto& file : ListDirectory(kRunDirectory).value_or(std::vector<std::string>())) {
    if (!file.ends_with(kSuffix)) continue;
    const std::string path = absl::StrCat(kRunDirectory, "/", file);
    proto::Claim claim;
    absl::Status status = LoadState(path, kClaimFormat, claim);
    if (status.ok() && claim.pid() > 0 && kill(claim.pid(), 0) != 0) {
      status = RemoveFile(path);
    } else if (status.ok()) {
      claims.Add(claim);
    }
    if (!status.ok() && !absl::IsNotFound(status)) LogError(status.message());
  }
  return claims;
}

void Claims::Add(const proto::Claim& claim) {
  if (const auto ports = ParseRanges(claim.open_ports(), 1, UINT16_MAX)) {
    openings_[claim.job_id()].first = claim.uid();
    openings_[claim.job_id()].second.Add({.all = claim.all_open(), .ports = *ports});
  }
  for (const uint32_t port : claim.windows()) windows_[port] = claim.uid();
  for (const std::string& bytes : claim.peers()) {
    const net::IpAddress peer = net::IpAddress::FromBytes(bytes).value_or(net::IpAddress());
    for (const auto& entry : claim.alias_by_window()) {
      const auto window = static_cast<uint16_t>(entry.first);
      const auto alias = static_cast<uint16_t>(entry.second);
      alias_by_window_[{peer, window}] = alias;
      window_by_alias_[{peer, alias}] = window;
    }
  }
}

Openings Claims::OpeningsOf(uint32_t job_id, std::optional<uid_t> uid) const {
  const auto found = openings_.find(job_id);
  if (found == openings_.end() || (uid && *uid != found->second.first)) return {};
  return found->second.second;
}

std::optional<uid_t> Claims::UserOfWindow(uint16_t port) const {
  const auto found = windows_.find(port);
  return found == windows_.end() ? std::nullopt : std::optional(found->second);
}

Flow Claims::AsSenderSees(Flow flow) const { return Translate(flow, alias_by_window_); }
Flow Claims::AsThisHostSees(Flow flow) const { return Translate(flow, window_by_alias_); }

}  // namespace wireup::guard
