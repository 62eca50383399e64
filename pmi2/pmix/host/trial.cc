#include "pmi2/pmix/host/trial.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "common/status.h"
#include "pmi2/pmix/host/values.h"
#include "wireup/job_leader.h"
#include "wireup/node_agent.h"

namespace wireup::pmi {
namespace {

constexpr char kNode[] = "localhost";
constexpr unsigned kPatienceSeconds = 30;

[[noreturn]] void BecomeRank(const NodeAgent& agent, int rank, const char* program) {
  for (const auto& [name, value] : agent.EnterTask(rank, "").environment) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  alarm(kPatienceSeconds);
  execl(program, program, kTrialRankOption, nullptr);
  _exit(127);
}

}  // namespace

absl::Status RunTrial(const char* program) {
  std::string error;
  const auto leader = JobLeader::Start(
      {.job = {.id = "trial", .nodes = {{kNode, {0, 1}}}},
       .local = true,
       .report = [](const std::string& line, bool) { std::fprintf(stderr, "%s\n", line.c_str()); }},
      &error);
  if (leader == nullptr) return absl::InternalError(error);
  auto agent = NodeAgent::Start(
      {.invitation = leader->invitation(),
       .name = kNode,
       .tasks = {{0}, {1}},
       .leader_link = leader->TakeLocalLink()},
      {.pmix = {.host_program = program, .user = getuid(), .group = getgid()}}, &error);
  if (agent == nullptr) return absl::InternalError(error);
  std::vector<pid_t> ranks;
  for (const int rank : {0, 1}) {
    ranks.push_back(fork());
    if (ranks.back() < 0) return ErrnoError("fork");
    if (ranks.back() == 0) BecomeRank(*agent, rank, program);
  }
  bool all_passed = true;
  for (const pid_t rank : ranks) {
    siginfo_t end = {};
    waitid(P_PID, rank, &end, WEXITED | WNOWAIT);  // The agent looks at the status too.
    all_passed &= end.si_code == CLD_EXITED && end.si_status == 0;
  }
  agent.reset();
  if (!leader->Finish().failure_status && all_passed) return absl::OkStatus();
  return absl::InternalError("a rank of the trial job failed, or did not end in time");
}

absl::Status RunTrialRank() {
  pmix_proc_t self = {};
  RETURN_IF_ERROR(Checked(PMIx_Init(&self, nullptr, 0), "PMIx_Init"));
  pmix_value_t own = {.type = PMIX_UINT32, .data = {.uint32 = self.rank}};
  RETURN_IF_ERROR(Checked(PMIx_Put(PMIX_GLOBAL, "trial", &own), "PMIx_Put"));
  RETURN_IF_ERROR(Checked(PMIx_Commit(), "PMIx_Commit"));
  RETURN_IF_ERROR(Checked(PMIx_Fence(nullptr, 0, nullptr, 0), "PMIx_Fence"));
  if (self.rank == 0) {
    const pmix_proc_t both[] = {self, MakeProc(self.nspace, 1)};
    pmix_value_t* other = nullptr;
    RETURN_IF_ERROR(Checked(PMIx_Get(&both[1], "trial", nullptr, 0, &other), "PMIx_Get"));
    if (other->data.uint32 != 1) return absl::DataLossError("PMIx_Get: a wrong value");
    if (PMIx_Fence(both, 2, nullptr, 0) != PMIX_ERR_UNREACH) {
      return absl::InternalError("a fence with a rank that has left does not fail as it should");
    }
  }
  return Checked(PMIx_Finalize(nullptr, 0), "PMIx_Finalize");
}

}  // namespace wireup::pmi
