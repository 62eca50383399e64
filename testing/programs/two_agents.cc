// two_agents PMIX_HOST COMMAND [ARGUMENT]...
//
// Runs COMMAND as two components of one job, with two ranks and one, that share this machine. Each
// has an agent of its own. Slurm's manual allows for that, but its schedulers avoid it.

#include <sys/wait.h>
#include <unistd.h>
#include <wireup/job_leader.h>
#include <wireup/node_agent.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace pmi = wireup::pmi;

int Fail(const std::string& message) {
  std::fprintf(stderr, "two_agents: %s\n", message.c_str());
  return 125;
}

int main(int argc, char** argv) {
  if (argc < 3) return Fail("usage: two_agents PMIX_HOST COMMAND [ARGUMENT]...");
  constexpr char kNode[] = "localhost";
  std::string error;
  const auto leader = pmi::JobLeader::Start(
      {.job = {.id = "1.0", .nodes = {{kNode, {0, 1}}, {kNode, {2}}}}}, &error);
  if (leader == nullptr) return Fail(error);

  const pmi::NodeExtras extras = {.pmix = {.host_program = argv[1],
                                           .user = getuid(),
                                           .group = getgid(),
                                           .program_of_rank = {0, 0, 1}}};
  const std::vector<pmi::TaskPlace> components[] = {{{.rank = 0}, {.rank = 1}},
                                                    {{.rank = 2, .appnum = 1}}};
  std::vector<std::unique_ptr<pmi::NodeAgent>> agents;
  std::vector<pid_t> ranks;
  for (const std::vector<pmi::TaskPlace>& tasks : components) {
    agents.push_back(pmi::NodeAgent::Start({.invitation = leader->invitation(),
                                            .name = kNode,
                                            .tasks = tasks,
                                            .leader_address = "127.0.0.1"},
                                           extras, &error));
    if (agents.back() == nullptr) return Fail(error);
    for (int task = 0; task < std::ssize(tasks); ++task) {
      ranks.push_back(fork());
      if (ranks.back() != 0) continue;
      for (const auto& [name, value] : agents.back()->EnterTask(task, "").environment) {
        setenv(name.c_str(), value.c_str(), 1);
      }
      execvp(argv[2], argv + 2);
      _exit(127);
    }
  }
  int status = 0;
  for (const pid_t rank : ranks) {
    siginfo_t end = {};
    waitid(P_PID, rank, &end, WEXITED | WNOWAIT);  // The agents look at the status too.
    status |= end.si_status;
  }
  agents.clear();
  return leader->Finish().failure_status.value_or(status);
}
