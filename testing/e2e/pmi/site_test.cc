// What a site configures, and what befalls its nodes and network.

#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "testing/cluster/configuration.h"
#include "testing/e2e/pmi/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Cluster;
using cluster::kRoot;
using cluster::Process;
using cluster::Result;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;

// One rank a node. All but rank 0 are in their second fence; rank 0 enters it after Release.
Process StartWaitingJob(Cluster& cluster, const Words& environment = {}) {
  cluster.login().Shell("rm -f go");
  Process job =
      cluster.login().Start(Words{"srun", absl::StrCat("-N", cluster.node_count())} + Client(2, R"(
    init; fence; echo up$rank
    ((rank)) || until [[ -e ~/go ]]; do sleep 0.1; done
    fence && finalize && echo done)"),
                            {.environment = environment});
  for (int rank = 0; rank < cluster.node_count(); ++rank) {
    EXPECT_TRUE(job.WaitForOutput(absl::StrCat("up", rank))) << job.err();
  }
  return job;
}

Result Release(Cluster& cluster, Process& job) {
  cluster.login().Shell("touch go");
  return job.Wait();
}

void KillAll(const cluster::Host& host, const std::string& name, int signal = SIGKILL) {
  for (const cluster::ProcessInfo& process : host.Processes(name)) {
    host.Kill(process.pid, signal).IgnoreError();
  }
}

TEST(SiteTest, Ipv6AndPortRangesAreHonoured) {
  const auto cluster =
      NewCluster({.slurm_conf = {"SrunPortRange=31000-31019"},
                  .files = {{"wireup.conf", "\xEF\xBB\xBF\r\npmiportrange = 32000-32003\r\n"}},
                  .addresses = cluster::Addresses::kIpv6});
  Process job = StartWaitingJob(*cluster);
  std::string links;
  for (int node = 0; node < 2; ++node) {
    links += cluster->node(node).Shell("ss -Htn6 state established").out;
  }
  const Words lines = absl::StrSplit(links, '\n', absl::SkipEmpty());
  EXPECT_THAT(lines, Each(testing::ContainsRegex("\\]:(310[01][0-9]|3200[0-3])")));
  EXPECT_THAT(lines, Contains(HasSubstr("]:3200")));
  EXPECT_THAT(Output(Release(*cluster, job)), Contains("done").Times(2));
}

TEST(SiteTest, ALateNodeIsWaitedForAndStrangersCostNothing) {
  const auto cluster =
      NewCluster({.nodes = 3,
                  .slurm_conf = {"SrunPortRange=31000-31019", "SlurmdDebug=debug3"},
                  .files = {{"wireup.conf", "PmiPortRange=32000"}}});
  cluster->SignalDaemon(cluster->node(2), SIGSTOP);
  Process job = cluster->login().Start({"srun", "-N3", "exchange_pmi2", "--peers=all"});
  const auto listens = [&](int node) {
    return !cluster->node(node).Shell("ss -Hltn sport = 32000").out.empty();
  };
  ASSERT_TRUE(cluster::WaitUntil([&] { return listens(0) || listens(1); }));
  Process strangers = cluster->login().Start({"bash", "-c", R"(
    for node in nid00001 nid00002; do
      for i in {1..100}; do
        exec {silent}<>/dev/tcp/$node/32000 {slow}<>/dev/tcp/$node/32000 || break
        printf WIREUP >&$slow
        head -c 300 /dev/urandom >/dev/tcp/$node/32000
      done
    done 2>/dev/null; echo tried $silent; sleep 600)"},
                                             {.user = cluster::kOtherUser});
  EXPECT_TRUE(strangers.WaitForOutput("tried "));
  cluster->SignalDaemon(cluster->node(2), SIGCONT);
  EXPECT_THAT(Output(job.Wait()), AllOf(SizeIs(3), Each(HasSubstr("checked=3 wireup=0"))));
  EXPECT_THAT(cluster->Log(cluster->node(0)), Not(HasSubstr("WIREUP_INVITATION")));
}

TEST(SiteTest, ANodeDialsNoHostThatSlurmDoesNotKnowAsANode) {
  // Slurm's own srun passes on the invitation that it finds.
  const auto cluster = NewCluster({.nodes = 1, .login_plugins = Words{}});
  ASSERT_TRUE(cluster->node(0).Shell("getent hosts login").ok());
  const Result result = cluster->login().Run(Words{"own_leader", "login", "nid00001", "srun"} +
                                             Client(2, "init; fence"));
  EXPECT_FALSE(result.ok() || result.timed_out);
  EXPECT_THAT(result.err, HasSubstr("the address of login is unknown"));
}

TEST(SiteTest, ABadSettingIsNamedAndIgnored) {
  const auto cluster = NewCluster({.files = {{"wireup.conf", "\nPmiTreeWidht=4\n"}}});
  const Result result = cluster->login().Run({"srun", "-N2", "exchange_pmi2"});
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(Messages(result), ElementsAre(AllOf(HasSubstr("wireup.conf:2"),
                                                  HasSubstr("the nearest is PmiTreeWidth"))));
  EXPECT_THAT(cluster->Log(cluster->node(0)), HasSubstr("wireup.conf:2"));
}

TEST(SiteTest, ANodeWithNoFreePortIsNamedToTheUser) {
  const auto cluster = NewCluster({.files = {{"wireup.conf", "PmiPortRange=6818"}}});
  const Result result = cluster->login().Run({"srun", "-N2", "exchange_pmi2"});
  EXPECT_FALSE(result.ok() || result.timed_out);
  EXPECT_THAT(Messages(result), Contains(HasSubstr("no port is free in 6818-6818"))) << result;
}

TEST(SiteTest, NodesListenInSrunPortRangeByDefault) {
  const auto cluster = NewCluster({.slurm_conf = {"SrunPortRange=31000-31019"}});
  Process job = StartWaitingJob(*cluster);
  for (int node = 0; node < 2; ++node) {
    const Words links = cluster->node(node).Shell("ss -Htn state established").SortedLines();
    EXPECT_THAT(links,
                AllOf(Not(testing::IsEmpty()), Each(testing::ContainsRegex(":310[01][0-9]"))));
  }
  EXPECT_THAT(Output(Release(*cluster, job)), Contains("done").Times(2));
}

TEST(SiteTest, TheShellOfSallocIsLeftAlone) {
  const auto cluster = NewCluster(
      {.slurm_conf = {"LaunchParameters=use_interactive_step",
                      "InteractiveStepOptions=\"--interactive --preserve-env /bin/bash\""}});
  EXPECT_THAT(Output(cluster->login().Run(
                  {"salloc", "-Q"},
                  {.input = "echo [$WIREUP_INVITATION]; srun printenv PMI_SIZE </dev/null\n"})),
              ElementsAre("1", "[]"));
}

TEST(SiteTest, ASpawnWorksWithNoSlurmConfAndFromAnotherCluster) {
  const auto cluster = NewCluster({.slurm_conf = {"SlurmctldParameters=enable_configless"}});
  // With no configuration, Slurm looks for munge in its usual place.
  ASSERT_TRUE(cluster->login()
                  .Shell(absl::StrCat("mkdir /run/munge; ln -s ", cluster::kMungeSocket,
                                      " /run/munge/munge.socket.2"),
                         {.user = cluster::kRoot})
                  .ok());
  // The second srun's own controller is at a port where nothing listens.
  EXPECT_THAT(Output(cluster->login().Shell(R"sh(
    manager=(srun -n1 --exclusive pmi_client.sh 2 'init; add 1 -- echo child; spawn >/dev/null; finalize')
    env -u SLURM_CONF SLURM_CONF_SERVER=$HOSTNAME "${manager[@]}"
    job=$(salloc --no-shell --exclusive -Q && squeue -ho %i -tR)
    sed 's/^ClusterName=.*/ClusterName=here/; s/^SlurmctldPort=.*/SlurmctldPort=6800/' $SLURM_CONF >slurm.conf
    IFS=. read -r year month _ < <(srun -V | cut -d' ' -f2)
    declare -A protocol=([22.05]=38 [23.02]=39 [23.11]=40 [24.05]=41 [24.11]=42 [25.05]=43 [25.11]=44 [26.05]=45)
    SLURM_CONF=$PWD/slurm.conf SLURM_JOB_ID=$job \
      SLURM_WORKING_CLUSTER=there:$HOSTNAME:6817:$((protocol[$year.$month] << 8)) "${manager[@]}")sh")),
              ElementsAre("child", "child"));
}

TEST(RollOutTest, AStepThatNoNodeCanStartFailsWithSlurmsMessageAlone) {
  const auto cluster = NewCluster({});
  for (int node = 0; node < 2; ++node) {
    ASSERT_TRUE(cluster->node(node).Shell("rm -r /var/spool/plugins/*", {.user = kRoot}).ok());
  }
  const Result result = cluster->login().Run({"srun", "-N2", "exchange_pmi2"});
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("launch failed"));
  EXPECT_THAT(Messages(result), testing::IsEmpty());
}

TEST(RollOutTest, SlurmsOwnSrunIsServedByItsOwnPlugin) {
  const auto cluster = NewCluster({.login_plugins = Words{}});
  EXPECT_THAT(Output(cluster->login().Run({"srun", "-N2", "exchange_pmi2"})),
              AllOf(SizeIs(2), Each(HasSubstr("wireup=none"))));
  EXPECT_THAT(cluster->Log(cluster->node(0)), HasSubstr("srun has Slurm's own plugin"));
}

TEST(RollOutTest, ANodeWithSlurmsOwnPluginIsNamed) {
  const auto cluster = NewCluster({.nodes = 3});
  ASSERT_TRUE(cluster->node(1).Shell("rm -r /var/spool/plugins/*", {.user = kRoot}).ok());
  const Result result = cluster->login().Run({"srun", "-N3", "exchange_pmi2"});
  EXPECT_FALSE(result.ok() || result.timed_out);
  EXPECT_THAT(Messages(result), Contains(HasSubstr("nid00002"))) << result;
}

class MishapTest : public testing::Test {
 protected:
  void ExpectEndNaming(Process& job, const std::string& name) {
    const Result result = job.Wait();
    EXPECT_FALSE(result.ok() || result.timed_out) << result;
    EXPECT_THAT(Messages(result), ElementsAre(HasSubstr("lost contact with " + name))) << result;
  }

  const std::unique_ptr<Cluster> cluster_ =
      NewCluster({.nodes = 3,
                  .slurm_conf = {"MessageTimeout=5"},
                  .files = {{"wireup.conf", "PmiLinkTimeout=3\nPmiTreeWidth=2"}}});
};

TEST_F(MishapTest, ASlurmdRestartDoesNoHarm) {
  Process job = StartWaitingJob(*cluster_);
  ASSERT_TRUE(cluster_->RestartDaemon(cluster_->node(1), SIGKILL).ok());
  EXPECT_THAT(Output(Release(*cluster_, job)), Contains("done").Times(3));
}

TEST_F(MishapTest, ADeadStepDaemonIsNamed) {
  Process job = StartWaitingJob(*cluster_);
  KillAll(cluster_->node(1), "slurmstepd");
  ExpectEndNaming(job, "nid00002");
}

TEST_F(MishapTest, ANodeThatIsCutOffIsNamed) {
  Process job = StartWaitingJob(*cluster_);
  ASSERT_TRUE(cluster_->CutLink(cluster_->node(2)).ok());
  ExpectEndNaming(job, "nid00003");
}

TEST_F(MishapTest, AGapInTheNetworkWithNoFencePendingDoesNoHarm) {
  Process job = cluster_->login().Start(Words{"srun", "-N3"} + Client(2, R"(
    init; fence; echo up$rank; until [[ -e ~/go ]]; do sleep 0.1; done
    fence && finalize && echo done)"));
  for (const char* line : {"up0", "up1", "up2"}) ASSERT_TRUE(job.WaitForOutput(line));
  for (int node = 0; node < 3; ++node) ASSERT_TRUE(cluster_->CutLink(cluster_->node(node)).ok());
  cluster_->login().Shell("sleep 7");  // More than twice the timeout.
  for (int node = 0; node < 3; ++node)
    ASSERT_TRUE(cluster_->RestoreLink(cluster_->node(node)).ok());
  EXPECT_THAT(Output(Release(*cluster_, job)), Contains("done").Times(3));
}

TEST_F(MishapTest, TasksEndWhenSrunIsLost) {
  Process job = StartWaitingJob(*cluster_);
  ASSERT_TRUE(cluster_->CutLink(cluster_->login()).ok());
  for (int node = 0; node < 3; ++node) {
    EXPECT_TRUE(
        cluster::WaitUntil([&] { return cluster_->node(node).Processes("pmi_client").empty(); }));
  }
}

TEST_F(MishapTest, SuspendedTimeDoesNotCount) {
  Process job = StartWaitingJob(*cluster_, {"WIREUP_FENCE_TIMEOUT=6"});
  const Result paused = cluster_->login().Shell(
      "id=$(squeue -ho %i); scontrol suspend $id && sleep 8 && scontrol resume $id",
      {.user = kRoot});
  EXPECT_TRUE(paused.ok()) << paused;
  EXPECT_THAT(Output(Release(*cluster_, job)), Contains("done").Times(3));
}

}  // namespace
}  // namespace wireup::e2e
