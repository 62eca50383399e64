#include "slurm_plugins/wireupctl/status.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/log.h"
#include "common/report.h"
#include "common/status.h"
#include "pmi2/io/inquiry.h"
#include "slurm_plugins/wireupctl/slurm_library.h"

namespace wireup::wireupctl {
namespace {

using pmi::proto::JobStatus;

// The step's leader waits a second for silent nodes.
constexpr std::chrono::milliseconds kTimeout(1700);

constexpr size_t kMaxSteps = 64;

absl::StatusOr<JobStatus> Ask(const SlurmLibrary& slurm, const RunningStep& step) {
  const auto nobody_listens = std::make_shared<std::atomic<bool>>(false);
  absl::StatusOr<JobStatus> status =
      pmi::Inquire(step.srun_host, slurm.SrunPorts(), kTimeout, [&](std::string inquiry) {
        std::thread([=] { *nobody_listens = !slurm.SendToAgents(step, inquiry); }).detach();
      });
  if (!absl::IsDeadlineExceeded(status.status())) return status;
  if (getuid() != 0 && getuid() != step.owner) {
    return absl::PermissionDeniedError("only the job's owner and root may ask");
  }
  if (*nobody_listens) return absl::NotFoundError("Wireup's mpi/pmi2 does not serve it");
  // The slurmd of Slurm 23.11 reports success even if nobody listens.
  return absl::UnavailableError(absl::StrCat("no answer from its srun on ", step.srun_host,
                                             ", or from any of ", step.nodes,
                                             "; perhaps Wireup does not serve it"));
}

const char* NameOf(pmi::proto::RankState state) {
  switch (state) {
    case pmi::proto::RANK_NOT_CONNECTED:
      return "not connected";
    case pmi::proto::RANK_STARTED:
      return "started";
    case pmi::proto::RANK_IN_FENCE:
      return "in fence";
    case pmi::proto::RANK_IN_GROUP_BARRIER:
      return "in group barrier";
    case pmi::proto::RANK_FINISHED:
      return "finished";
    default:
      return "not answering";
  }
}

std::string Who(const JobStatus::Ranks& members) {
  return EscapeControlCharacters(absl::StrCat(members.count() == 1 ? "rank " : "ranks ",
                                              members.ranks(), " on ", members.nodes()));
}

void AddText(const std::string& name, const JobStatus& status, std::string& text) {
  absl::StrAppend(&text, "Step ", name, ": ", status.size(), " ranks on ", status.node_count(),
                  status.node_count() == 1 ? " node\n" : " nodes\n");
  for (const JobStatus::Group& group : status.groups()) {
    std::string state = NameOf(group.state());
    if (group.state() == pmi::proto::RANK_IN_FENCE) {
      absl::StrAppend(&state, " ", group.round(), " for ", group.waited_microseconds() / 1000000,
                      " s");
    }
    absl::StrAppendFormat(&text, "%8d  %-22s  %s\n", group.members().count(), state,
                          Who(group.members()));
  }
  if (status.awaited().count() > 0) {
    absl::StrAppend(&text, "The others wait for ", Who(status.awaited()), ".\n");
  }
}

}  // namespace

absl::StatusOr<std::string> DescribeSteps(const std::string& target, bool json, bool /*ranks*/) {
  const std::vector<absl::string_view> parts = absl::StrSplit(target, '.');
  uint32_t job = 0;
  uint32_t step = 0;
  if (parts.size() > 2 || !absl::SimpleAtoi(parts[0], &job) ||
      !absl::SimpleAtoi(parts.back(), &step)) {
    return absl::InvalidArgumentError(absl::StrCat(target, " is not JOB or JOB.STEP, in numbers"));
  }
  ASSIGN_OR_RETURN(const SlurmLibrary slurm, SlurmLibrary::Load());
  ASSIGN_OR_RETURN(std::vector<RunningStep> steps, slurm.StepsOf(job));
  std::erase_if(steps,
                [&](const RunningStep& one) { return parts.size() == 2 && one.step != step; });
  if (steps.empty()) return absl::NotFoundError(absl::StrCat("no step of ", target, " is running"));
  if (steps.size() > kMaxSteps) {
    return absl::OutOfRangeError(
        absl::StrCat("job ", job, " has over ", kMaxSteps, " steps: name one"));
  }
  std::vector<std::future<absl::StatusOr<JobStatus>>> answers;
  answers.reserve(steps.size());
  for (const RunningStep& one : steps)
    answers.push_back(std::async(std::launch::async, Ask, slurm, one));

  std::string text;
  Report::Table summaries = {"steps",
                             {"step", "ranks", "nodes", "awaited_ranks", "awaited_nodes", "error"}};
  Report::Table groups = {"groups",
                          {"step", "state", "count", "fence", "waited_ms", "ranks", "nodes"}};
  absl::Status first_error;
  for (size_t i = 0; i < steps.size(); ++i) {
    const std::string name = absl::StrCat(job, ".", steps[i].step);
    const absl::StatusOr<JobStatus> answer = answers[i].get();
    const JobStatus status = answer.value_or(JobStatus());
    summaries.rows.push_back({name, status.size(), status.node_count(), status.awaited().ranks(),
                              status.awaited().nodes(), answer.status().message()});
    for (const JobStatus::Group& group : status.groups()) {
      groups.rows.push_back({name, NameOf(group.state()), group.members().count(), group.round(),
                             group.waited_microseconds() / 1000, group.members().ranks(),
                             group.members().nodes()});
    }
    if (answer.ok()) {
      AddText(name, status, text);
    } else {
      absl::StrAppend(&text, "Step ", name, ": ", answer.status().message(), "\n");
      first_error.Update(WithContext(answer.status(), "step ", name));
    }
  }
  if (groups.rows.empty()) return first_error;
  return json ? ReportAsJson({.format = "status", .tables = {summaries, groups}}) : text;
}

}  // namespace wireup::wireupctl
