#include "slurm_plugins/wireupctl/refusals.h"

#include <netinet/in.h>
#include <pwd.h>
#include <unistd.h>

#include <ctime>
#include <map>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "common/status.h"
#include "drivers/guard/options.h"
#include "drivers/guard/refusal_query.h"
#include "slurm_plugins/guard/slurm_cluster.h"

namespace wireup::wireupctl {
namespace {

std::map<std::string, net::Endpoint> GuardsOf(const guard::JobDescription& job,
                                              const guard::SlurmCluster& cluster) {
  const uint16_t port = guard::ReadOptions(cluster.LoadSettings()).value_or(guard::Options()).port;
  std::map<std::string, std::string> names = cluster.NodeAddresses();
  std::map<std::string, net::Endpoint> guards;
  for (const std::string& node : job.nodes) {
    // PrivateData may hide the nodes' addresses.
    const std::vector<net::IpAddress> found = net::Resolve(names.emplace(node, node).first->second);
    if (!found.empty()) guards[node] = {found.front(), port};
  }
  return guards;
}

std::string UserName(const guard::proto::Caller& caller) {
  if (!caller.found()) return "unknown";
  const passwd* entry = getpwuid(caller.uid());
  return entry != nullptr ? entry->pw_name : absl::StrCat(caller.uid());
}

std::vector<ReportValue> RowOf(const std::string& node, const guard::proto::Refusal& refusal) {
  return {
      absl::FormatTime("%Y-%m-%dT%H:%M:%S", absl::FromTimeT(refusal.time()), absl::LocalTimeZone()),
      node,
      refusal.protocol() == IPPROTO_TCP ? "tcp" : "udp",
      refusal.port(),
      net::IpAddress::FromBytes(refusal.caller_address()).value_or(net::IpAddress()).text(),
      UserName(refusal.caller()),
      refusal.count(),
      refusal.reason() + (refusal.was_admitted() ? "; admitted (JobFirewallEnforce=no)" : "")};
}

}  // namespace

absl::StatusOr<Report> DescribeRefusals(const std::string& job_name) {
  ASSIGN_OR_RETURN(const SlurmLibrary library, SlurmLibrary::Load());
  const guard::SlurmCluster cluster(library);
  ASSIGN_OR_RETURN(const uint32_t job_id, library.FindJob(job_name));
  ASSIGN_OR_RETURN(const guard::JobDescription job, cluster.DescribeJob(job_id));
  if (geteuid() != 0 && geteuid() != job.uid) {
    return absl::PermissionDeniedError("only the job's user and root may ask");
  }
  if (job.nodes.empty())
    return absl::NotFoundError(absl::StrCat("job ", job_id, " has no nodes yet"));
  ASSIGN_OR_RETURN(const auto replies, guard::FetchRefusals(job, GuardsOf(job, cluster)));

  std::multimap<int64_t, std::vector<ReportValue>> by_time;
  Report::Table problems = {.name = "nodes_not_heard", .columns = {"node", "cause"}};
  for (const std::string& node : job.nodes) {
    const auto reply = replies.find(node);
    if (reply == replies.end()) {
      problems.rows.push_back({node, "its wireup-guard does not answer"});
    } else if (!reply->second.error().empty()) {
      problems.rows.push_back({node, "it cannot tell who asks: " + reply->second.error()});
    } else {
      for (const auto& each : reply->second.refusals())
        by_time.emplace(each.time(), RowOf(node, each));
    }
  }
  if (problems.rows.size() == job.nodes.size()) {
    return absl::UnavailableError(
        absl::StrCat("node ", problems.rows[0][0].text(), ": ", problems.rows[0][1].text()));
  }
  Report::Table refusals = {
      .name = "refusals",
      .columns = {"time", "node", "protocol", "port", "address", "user", "count", "reason"}};
  for (auto& [time, row] : by_time) refusals.rows.push_back(std::move(row));
  Report report = {.format = "job-firewall-refusals",
                   .fields = {{"job_id", job_id}},
                   .tables = {std::move(refusals)}};
  if (!problems.rows.empty()) report.tables.push_back(std::move(problems));
  return report;
}

}  // namespace wireup::wireupctl
