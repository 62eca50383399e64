#include "slurm_plugins/wireupctl/status.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "common/log.h"
#include "common/report.h"
#include "common/status.h"
#include "pmi2/io/inquiry.h"
#include "slurm_plugins/wireupctl/json.h"
#include "slurm_plugins/wireupctl/slurm_library.h"

namespace wireup::wireupctl {
namespace {

using pmi::proto::JobStatus;

// The step's leader waits a second for silent nodes.
constexpr std::chrono::milliseconds kTimeout(1700);

constexpr size_t kMaxSteps = 64;

absl::StatusOr<JobStatus> Ask(const SlurmLibrary& slurm, const RunningStep& step, bool ranks) {
  const auto nobody_listens = std::make_shared<std::atomic<bool>>(false);
  absl::StatusOr<JobStatus> status =
      pmi::Inquire(step.srun_host, slurm.SrunPorts(), kTimeout, ranks, [&](std::string inquiry) {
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
    case pmi::proto::RANK_FAILED:
      return "failed";
    case pmi::proto::RANK_BEFORE_MEETING:
      return "not at the meeting port";
    case pmi::proto::RANK_AT_MEETING:
      return "at the meeting port";
    default:
      return "not answering";
  }
}

const char* NameOfProcessState(char letter) {
  switch (letter) {
    case 'R':
      return "running";
    case 'S':
      return "sleeping";
    case 'D':
      return "waiting for I/O";
    case 'T':
    case 't':
      return "stopped";
    default:
      return "";
  }
}

std::string Who(const JobStatus::Ranks& members) {
  return EscapeControlCharacters(absl::StrCat(members.count() == 1 ? "rank " : "ranks ",
                                              members.ranks(), " on ", members.nodes()));
}

std::string Conclusion(const JobStatus& status) {
  if (status.awaited().count() > 0) return "The others wait for " + Who(status.awaited()) + ".\n";
  const std::string look = "Look at " + Who(status.odd());
  switch (status.reason()) {
    case JobStatus::EARLY_IN_FINALIZE:
      return look +
             ", which seems to be in MPI_Finalize. A rank that gets there early, as after an "
             "exception, leaves the others waiting inside MPI.\n";
    case JobStatus::FAILED:
      return look + ", which failed.\n";
    case JobStatus::MEETING_NOT_OPENED:
      return absl::StrCat(look, ", which does not listen on the meeting port, ",
                          status.meeting_port(), ". No other rank can reach it before that.\n");
    case JobStatus::NOT_AT_MEETING:
      return absl::StrCat(look, ", not yet at the meeting port, ", status.meeting_port(), ".\n");
    case JobStatus::NOT_CONNECTED:
      return look + ", not yet in MPI_Init.\n";
    case JobStatus::NOT_RUNNING:
      return look +
             ", idle while the others use the processor, as ranks do that wait inside MPI.\n";
    default:
      return "";
  }
}

std::string Summary(const RunningStep& step, const JobStatus& status) {
  std::string text;
  for (const JobStatus::Group& group : status.groups()) {
    std::string state = NameOf(group.state());
    if (group.state() == pmi::proto::RANK_IN_FENCE) {
      absl::StrAppend(&state, " ", group.round(), " for ", group.waited_microseconds() / 1000000,
                      " s");
    }
    absl::StrAppendFormat(&text, "%8d  %-23s  %s%s\n", group.members().count(), state,
                          Who(group.members()),
                          group.may_be_finalize() ? ", as in MPI_Finalize" : "");
  }
  text += Conclusion(status);
  if (!status.has_first_odd()) return text;
  const JobStatus::Process& odd = status.first_odd();
  return absl::StrCat(text, "To attach gdb to rank ", odd.rank(), ":\n  srun --jobid=", step.job,
                      " --overlap --mpi=none -N1 -n1 -w ", EscapeControlCharacters(odd.node()),
                      " --pty gdb -p ", odd.pid(), "\n");
}

Report::Table ListRanks(const std::string& step, const JobStatus& status) {
  std::map<uint32_t, std::vector<ReportValue>> rows;
  for (const pmi::proto::NodeStatus& node : status.nodes()) {
    const int count =
        std::min({node.ranks_size(), node.states_size(), node.pids_size(),
                  node.exit_statuses_size(), static_cast<int>(node.process_states().size())});
    for (int i = 0; i < count; ++i) {
      const std::string process = node.exit_statuses(i) != 0
                                      ? absl::StrCat("exit status ", node.exit_statuses(i))
                                      : NameOfProcessState(node.process_states()[i]);
      rows[node.ranks(i)] = {step,
                             node.ranks(i),
                             node.node(),
                             node.pids(i) == 0 ? ReportValue("") : ReportValue(node.pids(i)),
                             NameOf(node.states(i)),
                             process};
    }
  }
  Report::Table table = {"ranks", {"step", "rank", "node", "pid", "state", "process"}};
  for (auto& [rank, row] : rows) table.rows.push_back(std::move(row));
  return table;
}

std::string RanksAsText(const Report::Table& table) {
  constexpr char kLine[] = "%8s  %-12s  %8s  %-23s  %s\n";
  std::string text = absl::StrFormat(kLine, "RANK", "NODE", "PID", "STATE", "PROCESS");
  for (const std::vector<ReportValue>& row : table.rows) {
    absl::StrAppendFormat(&text, kLine, row[1].text(), EscapeControlCharacters(row[2].text()),
                          row[3].text(), row[4].text(), row[5].text());
  }
  return text + "\n";
}

// `target` is a job, which a step may follow as .0, or as .0+1 if it has components.
absl::StatusOr<std::vector<RunningStep>> FindSteps(const SlurmLibrary& slurm,
                                                   const std::string& target) {
  const size_t dot = target.find('.');
  const bool names_step = dot != std::string::npos;
  uint32_t step = 0;
  if (names_step &&
      !absl::SimpleAtoi(target.substr(0, target.find('+', dot)).substr(dot + 1), &step)) {
    return absl::InvalidArgumentError(absl::StrCat(target, " is not JOB or JOB.STEP, in numbers"));
  }
  ASSIGN_OR_RETURN(const uint32_t job, slurm.FindJob(target.substr(0, dot)));
  ASSIGN_OR_RETURN(std::vector<RunningStep> steps, slurm.StepsOf(job));
  std::erase_if(steps, [=](const RunningStep& one) { return names_step && one.step != step; });
  if (steps.empty()) return absl::NotFoundError(absl::StrCat("no step of ", target, " is running"));
  if (steps.size() <= kMaxSteps) return steps;
  return absl::OutOfRangeError(
      absl::StrCat("job ", target, " has over ", kMaxSteps, " steps: name one"));
}

}  // namespace

absl::StatusOr<std::string> DescribeSteps(const std::string& target, bool json, bool ranks) {
  ASSIGN_OR_RETURN(const SlurmLibrary slurm, SlurmLibrary::Load());
  ASSIGN_OR_RETURN(const std::vector<RunningStep> steps, FindSteps(slurm, target));
  std::vector<std::future<absl::StatusOr<JobStatus>>> answers;
  answers.reserve(steps.size());
  for (const RunningStep& one : steps) {
    answers.push_back(std::async(std::launch::async, Ask, slurm, one, ranks));
  }

  std::string text;
  Report::Table summaries = {"steps",
                             {"step", "ranks", "nodes", "awaited_ranks", "awaited_nodes",
                              "odd_ranks", "odd_nodes", "error"}};
  Report::Table groups = {
      "groups",
      {"step", "state", "count", "fence", "waited_ms", "may_be_finalize", "ranks", "nodes"}};
  Report::Table all_ranks = ListRanks("", {});
  absl::Status first_error;
  for (size_t i = 0; i < steps.size(); ++i) {
    const std::string name = absl::StrCat(target.substr(0, target.find('.')), ".", steps[i].step);
    const absl::StatusOr<JobStatus> answer = answers[i].get();
    const JobStatus status = answer.value_or(JobStatus());
    summaries.rows.push_back({name, status.size(), status.node_count(), status.awaited().ranks(),
                              status.awaited().nodes(), status.odd().ranks(), status.odd().nodes(),
                              answer.status().message()});
    if (!answer.ok()) {
      absl::StrAppend(&text, "Step ", name, ": ", answer.status().message(), "\n");
      first_error.Update(WithContext(answer.status(), "step ", name));
      continue;
    }
    for (const JobStatus::Group& group : status.groups()) {
      groups.rows.push_back({name, NameOf(group.state()), group.members().count(), group.round(),
                             group.waited_microseconds() / 1000, group.may_be_finalize(),
                             group.members().ranks(), group.members().nodes()});
    }
    const Report::Table listed = ListRanks(name, status);
    all_ranks.rows.insert(all_ranks.rows.end(), listed.rows.begin(), listed.rows.end());
    absl::StrAppend(&text, "Step ", name, ": ", status.size(),
                    status.size() == 1 ? " rank on " : " ranks on ", status.node_count(),
                    status.node_count() == 1 ? " node\n" : " nodes\n",
                    ranks ? RanksAsText(listed) : "", Summary(steps[i], status));
  }
  if (groups.rows.empty()) return first_error;
  Report report = {.format = "status", .tables = {summaries, groups}};
  if (ranks) report.tables.push_back(std::move(all_ranks));
  return json ? ReportAsJson(report) : text;
}

}  // namespace wireup::wireupctl
