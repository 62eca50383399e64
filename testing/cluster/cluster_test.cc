#include "testing/cluster/cluster.h"

#include <sys/wait.h>
#include <unistd.h>

#include "testing/status_matchers.h"

namespace wireup::cluster {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

bool Reaches(const Host& from, const std::string& address) {
  return from.Shell("exec 3<>/dev/tcp/" + address + "/6818", {.timeout = absl::Seconds(2)}).ok();
}

TEST(ClusterTest, RunsJobsAsAnOrdinaryUserOnSeparateHosts) {
  ASSERT_OK_AND_ASSIGN(auto cluster, Cluster::Create({.nodes = 3, .cpus_per_node = 128}));
  const Result job =
      cluster->login().Run({"srun", "-N3", "-c128", "bash", "-c",
                            "touch /tmp/$HOSTNAME; echo $(id -un) $(ls /tmp) $GREETING $(cat)"},
                           {.environment = {"GREETING=hello"}, .input = "world"});
  EXPECT_OK(job.status());
  EXPECT_THAT(job.SortedLines(),
              ElementsAre("user1 nid00001 hello world", "user1 nid00002 hello world",
                          "user1 nid00003 hello world"));
  EXPECT_THAT(cluster->login().Shell("touch /etc/stray", {.user = kRoot}).err,
              HasSubstr("Read-only"));
  EXPECT_EQ(cluster->login().Shell("exit 3").exit_code, 3);
  EXPECT_THAT(cluster->login().Run({"absent"}).err, HasSubstr("cannot run absent"));
  EXPECT_TRUE(cluster->login().Run({"sleep", "60"}, {.timeout = absl::Milliseconds(10)}).timed_out);
}

TEST(ClusterTest, AStepOutlivesRestartsOfTheDaemons) {
  ASSERT_OK_AND_ASSIGN(auto cluster, Cluster::Create({.nodes = 1}));
  Process job =
      cluster->login().Start({"srun", "cat", "-"}, {.input = "before\n", .keep_input_open = true});
  ASSERT_TRUE(job.WaitForOutput("before"));
  EXPECT_THAT(cluster->node(0).Processes("cat -"), SizeIs(1));
  ASSERT_OK(cluster->RestartDaemon(cluster->login()));
  ASSERT_OK(cluster->RestartDaemon(cluster->node(0), SIGKILL));
  job.Write("after\n");
  job.CloseInput();
  EXPECT_EQ(job.Wait().out, "before\nafter\n");
  EXPECT_OK(cluster->WaitUntilIdle());
  EXPECT_THAT(cluster->node(0).Processes("cat -"), IsEmpty());
  EXPECT_THAT(cluster->Log(cluster->node(0)), HasSubstr("slurmd version"));
}

TEST(ClusterTest, CutsOneOfTwoIpv6Links) {
  ASSERT_OK_AND_ASSIGN(auto cluster,
                       Cluster::Create({.second_interface = true, .addresses = Addresses::kIpv6}));
  EXPECT_OK(cluster->login().Run({"srun", "-N2", "true"}).status());
  const Host& node = cluster->node(1);
  ASSERT_OK(cluster->CutLink(node, 1));
  EXPECT_TRUE(Reaches(cluster->node(0), node.Ipv6Address(0)));
  EXPECT_FALSE(Reaches(cluster->node(0), node.Ipv6Address(1)));
  ASSERT_OK(cluster->RestoreLink(node, 1));
  EXPECT_TRUE(WaitUntil([&] { return Reaches(cluster->node(0), node.Ipv6Address(1)); }));
}

TEST(ClusterTest, TheBackupControllerTakesOver) {
  ASSERT_OK_AND_ASSIGN(auto cluster, Cluster::Create({.nodes = 1, .backup_controller = true}));
  EXPECT_OK(cluster->login().Run({"scontrol", "takeover"}, {.user = kRoot}).status());
  cluster->StopDaemon(cluster->login(), SIGKILL);
  EXPECT_EQ(cluster->login().Run({"srun", "hostname"}).out, "nid00001\n");
}

TEST(ClusterTest, EndsWhenItsOwnerIsKilled) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  const pid_t owner = fork();
  if (owner == 0) {
    const auto cluster = Cluster::Create({.nodes = 1});
    if (!cluster.ok()) _exit(1);
    const Process stubborn = (*cluster)->node(0).Start({"sleep", "600"});
    const pid_t pid = stubborn.pid();
    if (write(writer.get(), &pid, sizeof pid) > 0) raise(SIGKILL);
    _exit(1);
  }
  writer.reset();
  pid_t stubborn = 0;
  ASSERT_EQ(read(reader.get(), &stubborn, sizeof stubborn), sizeof stubborn);
  ASSERT_EQ(waitpid(owner, nullptr, 0), owner);
  EXPECT_TRUE(WaitUntil([&] { return kill(stubborn, 0) != 0; }));
}

}  // namespace
}  // namespace wireup::cluster
