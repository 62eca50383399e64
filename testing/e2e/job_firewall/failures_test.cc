// The firewall fails closed, and takes nothing else with it.

#include <csignal>
#include <string>

#include "testing/e2e/job_firewall/fixture.h"

namespace wireup::cluster {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class FailuresTest : public JobFirewallTest {};

TEST_F(FailuresTest, AStrangerGetsNothingAcrossAHundredFlushesAndKills) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  JobShell script(login(), "sbatch --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  const Process stranger =
      login().Start({"reach", "knock", "10.1.0.1", "5000"}, {.user = kOtherUser});
  // From here on only the test restarts the service.
  cluster_->StopDaemon(node(0), SIGKILL);
  ASSERT_OK(cluster_->StartGuard(node(0)));
  for (int round = 0; round < 100; ++round) {
    if (round % 25 == 0) {
      ASSERT_NO_FATAL_FAILURE(Signal(node(0), "nftables-keeper", SIGKILL));
      AsRoot(node(0), "nft flush ruleset");
      ASSERT_TRUE(WaitUntil([&] { return node(0).Shell("pgrep -x nftables-keeper").ok(); }));
    }
    AsRoot(node(0), "nft flush ruleset; kill -9 $(pgrep -x wireup-guard); nft flush ruleset");
    ASSERT_OK(cluster_->StartGuard(node(0)));
  }
  EXPECT_FALSE(node(0).Shell("nft flush table inet wireup_guard", {.user = kRoot}).ok());
  EXPECT_EQ(Output(login(), "reach knock 10.1.0.1 5000 1"), "");
  ExpectCount(script, 2);
}

TEST_F(FailuresTest, WhileTheServiceIsDownConnectionsAndTheNodesServicesGoOn) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  AsRoot(node(0), "reach serve :: 2049");
  AsRoot(login(), "reach serve :: 53");
  JobShell script(login(), "sbatch --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  Process talker = login().Start(
      {"bash", "-c",
       "exec 3<>/dev/tcp/10.1.0.1/5000; echo open; read; echo -n e >&3; head -c1 <&3"},
      {.keep_input_open = true});
  ASSERT_TRUE(talker.WaitForOutput("open"));
  ASSERT_TRUE(WaitUntil([&] {
    return testing::Value(AsRoot(node(0), "nft list set inet wireup_guard services"),
                          HasSubstr("2049"));
  }));

  cluster_->StopDaemon(node(0), SIGKILL);
  ASSERT_NO_FATAL_FAILURE(Signal(node(0), "wireup-guard", SIGKILL));
  EXPECT_EQ(AsStranger(login(), Try("10.1.0.1", 2049)), kReached);
  EXPECT_EQ(script.Run(Try("10.1.0.201", 53)), kReached);
  talker.CloseInput();
  EXPECT_EQ(talker.Wait().out, "open\ne");

  Process owner = login().Start({"reach", "from", "10.1.0.1", "5000", "0"});
  Process stranger =
      login().Start({"reach", "from", "10.1.0.1", "5000", "0"}, {.user = kOtherUser});
  ASSERT_TRUE(WaitUntil(
      [&] { return Output(login(), "ss -Htn state syn-sent dport 5000 | wc -l") == "2"; }));
  ASSERT_OK(cluster_->StartDaemon(node(0)));
  EXPECT_EQ(owner.Wait().out, "reached\n");
  EXPECT_EQ(stranger.Wait().out, "refused\n");
}

TEST_F(FailuresTest, SlurmdRestartsTheServiceAndAJobOutlivesItsSlurmstepd) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  JobShell script(login(), "sbatch --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  // Later releases of Slurm start a new slurmd for this. scontrol would reconfigure slurmctld too,
  // which before 25.05 can miss its script daemon's answer and hang.
  cluster_->SignalDaemon(node(0), SIGHUP);
  ASSERT_NO_FATAL_FAILURE(Signal(node(0), "wireup-guard --syslog", SIGKILL));
  EXPECT_EQ(AsStranger(login(), "srun -Q " + Try("10.1.0.1")), kRefused);
  EXPECT_EQ(Output(login(), Try("10.1.0.1")), kReached);

  ASSERT_EQ(script.Run("reach serve :: 5001"), "");
  AsRoot(node(0), "kill -9 $(pgrep -f '^slurmstepd: .1.batch')");
  EXPECT_EQ(AsStranger(login(), Try("10.1.0.1", 5001)), kRefused);
}

TEST_F(FailuresTest, AJobStartsAndIsGuardedWhileSlurmctldIsDown) {
  ASSERT_NO_FATAL_FAILURE(
      Start({.nodes = 1, .slurm_conf = {"Prolog=/mnt/bin/prolog"}, .start_slurm = false}));
  ASSERT_OK(login().WriteFile("/mnt/bin/prolog", R"(#!/bin/sh
    /usr/bin/setsid /mnt/bin/reach serve :: 2049; cd /mnt/shared; : >started; until [ -e go ]; do /bin/sleep 0.05; done)",
                              0755));
  ASSERT_OK(cluster_->StartSlurm());
  JobShell script(login(), "sbatch --wrap");
  ASSERT_TRUE(WaitUntil([&] { return login().Shell("test -e /mnt/shared/started").ok(); }));
  cluster_->StopDaemon(login(), SIGKILL);
  AsRoot(login(), "touch /mnt/shared/go");
  ASSERT_EQ(script.Run(kServe), "");
  EXPECT_EQ(Output(login(), Try("10.1.0.1")), kReached);
  EXPECT_EQ(AsStranger(login(), Try("10.1.0.1")), kRefused);
  EXPECT_EQ(AsStranger(login(), Try("10.1.0.1", 2049)), kReached) << "the Prolog's service";
}

TEST_F(FailuresTest, ANodeThatCannotGuardIsDrainedWithTheCause) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1, .start_slurm = false}));
  AsRoot(node(0), "reach serve :: 299");
  ASSERT_OK(cluster_->StartDaemon(login()));
  ASSERT_OK(cluster_->StartDaemon(node(0)));
  EXPECT_TRUE(WaitUntil([&] {
    return testing::Value(Output(login(), "sinfo -ho %E"), HasSubstr("cannot take UDP port 299"));
  })) << Output(login(), "sinfo -ho '%t %E'");

  ASSERT_NO_FATAL_FAILURE(Signal(node(0), "reach serve", SIGKILL));
  ASSERT_TRUE(WaitUntil([&] { return node(0).Shell("wireupctl jobs", {.user = kRoot}).ok(); }));
  AsRoot(login(), "scontrol update nodename=nid00001 state=resume");
  EXPECT_EQ(Output(login(), "srun -Q printenv WIREUP_NETWORK"), "isolated");
}

TEST_F(FailuresTest, NoScriptRunsWhileTheServiceIsMissing) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  // This hides the service from steps, and not from slurmd, which would drain the node.
  AsRoot(node(0), "mount --bind /dev/null /run/wireup/guard/guarding");
  ASSERT_OK(login().Shell("sbatch --no-requeue -o out --wrap 'echo it ran'").status());
  EXPECT_TRUE(WaitUntil([&] { return Output(login(), "squeue -h").empty(); }));
  EXPECT_THAT(Output(login(), "cat out"), Not(HasSubstr("it ran")));
  EXPECT_THAT(cluster_->Log(node(0)), HasSubstr("wireup-guard does not run"));
  const Result step = login().Run({"srun", "echo", "it ran"});
  EXPECT_FALSE(step.ok() || step.timed_out);
  EXPECT_EQ(step.out, "");
}

}  // namespace
}  // namespace wireup::cluster
