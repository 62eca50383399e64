// A whole launcher on the agent library: embed N PROGRAM [ARGUMENT]...

#include <sys/wait.h>
#include <unistd.h>
#include <wireup/job_leader.h>
#include <wireup/node_agent.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace pmi = wireup::pmi;

int Fail(const std::string& message) {
  std::fprintf(stderr, "embed: %s\n", message.c_str());
  return 125;
}

int main(int argc, char** argv) {
  const int ranks = argc > 2 ? std::atoi(argv[1]) : 0;
  if (ranks < 1) return Fail("usage: embed N PROGRAM [ARGUMENT]...");
  std::string error;

  // Once for the job: say which rank runs where.
  pmi::LeaderOptions job = {.job = {.id = "1.0", .nodes = {{.name = "here"}}}};
  for (int rank = 0; rank < ranks; ++rank) job.job.nodes[0].ranks.push_back(rank);
  const auto leader = pmi::JobLeader::Start(job, &error);
  if (leader == nullptr) return Fail(error);

  // Once on each node, to which the launcher has carried the invitation.
  pmi::NodeOptions node = {
      .invitation = leader->invitation(), .name = "here", .leader_address = "127.0.0.1"};
  for (int rank = 0; rank < ranks; ++rank) node.tasks.push_back({.rank = rank});
  auto agent = pmi::NodeAgent::Start(node, &error);
  if (agent == nullptr) return Fail(error);

  for (int task = 0; task < ranks; ++task) {
    const pid_t pid = fork();
    if (pid < 0) leader->Cancel(Fail("cannot fork"));
    if (pid != 0) continue;
    const pmi::TaskSetup setup = agent->EnterTask(task, /*search_path=*/"");
    for (const auto& name : setup.removed_variables) unsetenv(name.c_str());
    for (const auto& [name, value] : setup.environment) setenv(name.c_str(), value.c_str(), 1);
    if (setup.error.empty()) execvp(argv[2], argv + 2);
    _exit(127);
  }

  int highest = 0;
  for (int status = 0; wait(&status) > 0;) highest = std::max(highest, pmi::ShellStatus(status));
  agent.reset();
  return leader->Finish().failure_status.value_or(highest);
}
