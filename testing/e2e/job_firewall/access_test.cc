// Who reaches a job, and what users and sites can choose.

#include <string>
#include <vector>

#include "testing/e2e/job_firewall/fixture.h"

namespace wireup::cluster {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<std::string> AddressesOf(const Host& host) {
  return {host.Ipv4Address(0), host.Ipv4Address(1), host.Ipv6Address(0), host.Ipv6Address(1)};
}

TEST_F(JobFirewallTest, TheJobsUserReachesItFromAnywhereAndNoOtherUser) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 3}));
  JobShell script(login(), "sbatch -N2 -w nid0000[1-2] --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  JobShell far = StepOf(script, 1);
  EXPECT_EQ(far.Run("echo $WIREUP_NETWORK"), "isolated");
  JobShell own(login(), "sbatch -w nid00003 --wrap");
  JobShell others(login(), "sbatch -w nid00001 --wrap", kOtherUser);

  for (const std::string& address : AddressesOf(node(0))) {
    SCOPED_TRACE(address);
    for (JobShell* job : {&script, &far, &own}) EXPECT_EQ(job->Run(Try(address)), kReached);
    EXPECT_EQ(others.Run(Try(address)), kRefused);
    for (const Host* host : {&node(0), &node(1), &login()}) {
      for (const User& user : {kUser, kRoot, kSlurmUser}) {
        EXPECT_EQ(Output(*host, Try(address), user), kReached) << host->name() << user.name;
      }
      EXPECT_EQ(AsStranger(*host, Try(address)), kRefused) << host->name();
    }
  }
  for (const char* address : {"127.0.0.1", "::1"}) {
    EXPECT_EQ(script.Run(Try(address)), kReached) << address;
    EXPECT_EQ(others.Run(Try(address)), kRefused) << address;
  }
  EXPECT_THAT(AsRoot(node(0), "wireupctl jobs"), ContainsRegex("1 +61001 +nid00002 +none +36\n"));

  // JAX listens this high.
  ASSERT_EQ(far.Run("reach serve :: 65000"), "");
  EXPECT_EQ(script.Run(Try("10.1.0.2", 65000)), kReached);
  EXPECT_EQ(AsStranger(login(), Try("10.1.0.2", 65000)), kRefused);
  EXPECT_EQ(others.Run(Try("10.1.0.2", 65000)), kRefused);
  // So a full table of connections cannot hurt.
  EXPECT_THAT(AsRoot(node(0), "cat /proc/net/nf_conntrack || true"), "");
}

TEST_F(JobFirewallTest, AStrangerGetsNothingInAHundredThousandListens) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  JobShell script(login(), "sbatch --wrap");
  {
    const Process far = login().Start({"reach", "knock", "10.1.0.1", "5000"}, {.user = kOtherUser});
    const Process near = node(0).Start({"reach", "knock", "::1", "5000"}, {.user = kOtherUser});
    EXPECT_EQ(script.Run("reach flicker :: 5000 100000"), "tcp=0 udp=0");
  }
  const Process owner = login().Start({"reach", "knock", "10.1.0.1", "5001"});
  EXPECT_TRUE(WaitUntil([&] {
    return testing::Value(script.Run("reach flicker :: 5001 1000"),
                          ContainsRegex("p=[1-9].*p=[1-9]"));
  }));
}

TEST_F(JobFirewallTest, OneUsersFloodIsSlowedWhileAnothersCallsGoThrough) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  JobShell script(login(), "sbatch --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  const Process flood = login().Start({"reach", "knock", "10.1.0.1", "5000"}, {.user = kOtherUser});
  const std::string slowed = "nft list set inet wireup_guard noisy4 | grep -o '6100[0-9]'";
  EXPECT_TRUE(WaitUntil([&] { return Output(login(), slowed, kRoot) == "61002"; }));
  EXPECT_EQ(Output(login(), "reach knock 10.1.0.1 5000 100"), "");
  ExpectCount(script, 200);
}

TEST_F(JobFirewallTest, AStrangerCannotTakeOverAConnectionInTimeWait) {
  ASSERT_NO_FATAL_FAILURE(Start());
  JobShell script(login(), "sbatch -N2 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  for (const std::string address : {"10.1.0.1", "fd00:2::1"}) {
    const std::string connect = "reach from " + address + " 5000 7000";
    EXPECT_EQ(Output(node(1), connect), "reached");
    EXPECT_EQ(Output(node(1), connect), "reached");
    ASSERT_TRUE(
        WaitUntil([&] { return !Output(node(0), "ss -Htn state time-wait dport 7000").empty(); }));
    EXPECT_EQ(AsStranger(node(1), connect), "refused");
  }
}

TEST_F(JobFirewallTest, AdmitJobLetsInOnlyItsStepsAndComponents) {
  ASSERT_NO_FATAL_FAILURE(
      Start({.slurm_conf = {"LaunchParameters=use_interactive_step", "PrologFlags=Contain",
                            "SchedulerType=sched/backfill",
                            "SchedulerParameters=bf_interval=1,batch_sched_delay=0"},
             .files = {{"wireup.conf", "JobFirewallAdmit=job\n"}}}));
  JobShell script(login(), "sbatch -w nid00001 : -w nid00002 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  EXPECT_EQ(script.Run(Try("::1")), kReached);
  EXPECT_EQ(script.Run("srun --het-group=1 " + Try("10.2.0.1")), kReached);
  for (const Host* host : {&node(0), &node(1), &login()}) {
    EXPECT_EQ(Output(*host, Try("10.1.0.1")), kRefused) << host->name();
  }
  EXPECT_EQ(Output(login(), "srun -Q -w nid00002 " + Try("10.1.0.1")), kRefused);
  EXPECT_THAT(Output(login(), "wireupctl refusals 1+0"), HasSubstr("(JobFirewallAdmit=job)"));

  const std::string job =
      Output(login(), "salloc --no-shell -w nid00002 2>&1 | grep -om1 '[0-9]*$'");
  JobShell interactive(login(), "env SLURM_JOB_ID=" + job + " srun --interactive bash -c");
  ASSERT_EQ(interactive.Run("reach serve :: 5001"), "");
  EXPECT_EQ(Output(login(), "srun --jobid=" + job + " " + Try("127.0.0.1", 5001)), kReached);
  EXPECT_EQ(script.Run("srun --het-group=1 " + Try("127.0.0.1", 5001)), kRefused);
}

TEST_F(JobFirewallTest, TheOwnerLearnsWhoWasRefusedAndWhy) {
  ASSERT_NO_FATAL_FAILURE(Start());
  JobShell script(login(), "sbatch --array=3 -N2 --wrap");
  JobShell far = StepOf(script, 1);
  ASSERT_EQ(far.Run(kServe), "");
  EXPECT_THAT(Output(login(), "wireupctl refusals 1"), Not(HasSubstr("5000")));
  EXPECT_EQ(AsStranger(login(), Try("10.1.0.2")), kRefused);
  const auto names_it = ContainsRegex("nid00002 +tcp +5000 +10.1.0.201 +user2 +1 +another user");
  EXPECT_THAT(Output(login(), "wireupctl refusals 1_3"), names_it);
  EXPECT_THAT(far.Run("wireupctl refusals 1"), names_it);
  EXPECT_THAT(AsRoot(node(0), "wireupctl refusals --json 1"), HasSubstr("\"user2\""));
  EXPECT_THAT(AsStranger(login(), "wireupctl refusals 1"),
              HasSubstr("only the job's user and root"));
  EXPECT_THAT(Output(login(), "wireupctl refusals 1_4"), HasSubstr("no such part of job 1"));
}

TEST_F(JobFirewallTest, ASiteWatchesFirstAndThenTrustsItsPortal) {
  ASSERT_NO_FATAL_FAILURE(
      Start({.nodes = 1, .files = {{"wireup.conf", "JobFirewallEnforce=no\n"}}}));
  JobShell step(login(), "srun bash -c");
  EXPECT_EQ(step.Run(absl::StrCat(kServe, "; echo $WIREUP_NETWORK")), "open");
  EXPECT_EQ(AsStranger(login(), Try("10.1.0.1")), kReached);
  EXPECT_TRUE(WaitUntil([&] {
    return testing::Value(Output(login(), "wireupctl refusals 1"),
                          AllOf(HasSubstr("user2"), HasSubstr("admitted (JobFirewallEnforce=no)")));
  }));

  // The service follows the file, and may drop a datagram as it does.
  const auto stranger = [&] { return AsStranger(login(), "reach from 10.1.0.1 5000 0"); };
  ASSERT_OK(cluster_->WriteConfig("wireup.conf", "JobFirewallPort=300\n"));
  EXPECT_TRUE(WaitUntil([&] {
    return Output(login(), "reach from 10.1.0.1 5000 0") == "reached" && stranger() == "refused";
  }));
  ASSERT_OK(cluster_->WriteConfig("wireup.conf", "JobFirewallTrustedUsers=user2\n"));
  EXPECT_TRUE(WaitUntil([&] { return stranger() == "reached"; }));
}

TEST_F(JobFirewallTest, PublishesAPortOrOpensAllUnlessTheSiteForbidsIt) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  const auto stranger = [&](int port) { return AsStranger(login(), Try("10.1.0.1", port)); };
  JobShell script(login(), "sbatch --network=publish=5000,6001 --wrap");
  ASSERT_EQ(script.Run("for port in 5000 5001 5002; do reach serve :: $port; done"), "");
  EXPECT_EQ(stranger(5000), kReached);
  EXPECT_EQ(stranger(5001), kRefused);

  // A step's option lasts as long as the step.
  JobShell step(login(), "srun --overlap --jobid=1 --network=publish=5001 bash -c");
  EXPECT_EQ(step.Run("echo $WIREUP_NETWORK"), "isolated");
  EXPECT_EQ(stranger(5001), kReached);
  EXPECT_EQ(stranger(5002), kRefused);
  step.Exit();
  EXPECT_TRUE(WaitUntil([&] { return stranger(5001) == kRefused; }));

  // Each option opens only its own job's sockets.
  JobShell open(login(), "srun --network=open bash -c");
  EXPECT_EQ(open.Run("reach serve :: 6000; echo $WIREUP_NETWORK"), "open");
  EXPECT_EQ(stranger(6000), kReached);
  EXPECT_EQ(stranger(5002), kRefused);
  JobShell closed(login(), "sbatch --wrap");
  ASSERT_EQ(closed.Run("reach serve :: 6001"), "");
  EXPECT_EQ(stranger(6001), kRefused);

  EXPECT_THAT(Output(login(), "srun --network=pubish=8888 echo ran"),
              AllOf(HasSubstr("the nearest is publish"), Not(HasSubstr("ran\n"))));
  ASSERT_OK(
      cluster_->WriteConfig("wireup.conf", "FirewallAllowOpen=no\nJobFirewallAllowPublish=no\n"));
  for (const std::string option : {"open", "publish=80"}) {
    const Result result = login().Run({"srun", "--network=" + option, "echo", "ran"});
    EXPECT_FALSE(result.ok());
    EXPECT_EQ(result.out, "");
    EXPECT_THAT(result.err, HasSubstr("this site forbids --network=" + option.substr(0, 4)));
  }
  EXPECT_EQ(Output(login(), "srun --network=no_vni printenv WIREUP_NETWORK"), "isolated");
}

TEST_F(JobFirewallTest, WorksBesideAnotherSwitchTypeUntilItIsRemoved) {
  for (const std::string type : {"federation", "none"}) {
    SCOPED_TRACE(type);
    ASSERT_NO_FATAL_FAILURE(
        Start({.nodes = 1,
               .plugins = {"slurm_plugins/switch_federation.so"},
               .files = {{"wireup.conf", "JobFirewall=yes\n"},
                         {"federation.conf", "NodeName=nid00001 AdapterName=sni0 Windows=4\n"}}},
              type));
    // With no SwitchType, later releases of Slurm leave that to systemd.
    if (type == "none") {
      cluster_->StopDaemon(node(0));
      ASSERT_OK(cluster_->StartGuard(node(0)));
      ASSERT_OK(cluster_->StartDaemon(node(0)));
    }
    JobShell step(login(), "srun bash -c");
    EXPECT_EQ(step.Run(absl::StrCat(kServe, "; echo ${FEDERATION_KEY:+federation}")),
              type == "none" ? "" : type);
    EXPECT_EQ(Output(login(), Try("10.1.0.1")), kReached);
    EXPECT_EQ(AsStranger(login(), Try("10.1.0.1")), kRefused);
    EXPECT_THAT(Output(node(0), "wireupctl doctor", kRoot), HasSubstr("a stranger is refused"));

    cluster_->StopDaemon(node(0));
    AsRoot(node(0), "wireup-guard --remove");
    EXPECT_TRUE(WaitUntil([&] { return AsRoot(node(0), "nft list ruleset").empty(); }));
  }
}

TEST_F(JobFirewallTest, AJobReachesServicesAndTheyStayOpenToAll) {
  ASSERT_NO_FATAL_FAILURE(Start());
  AsRoot(node(0), "reach serve 127.0.0.53 53");
  AsRoot(node(1), "reach serve :: 2049");
  AsRoot(login(), "reach serve :: 8080");
  JobShell script(login(), "sbatch -N2 --wrap");
  JobShell far = StepOf(script, 1);
  EXPECT_EQ(far.Run(Try("::1", 2049)), kReached);
  EXPECT_EQ(script.Run(Try("127.0.0.53", 53)), kReached);
  for (const std::string& address : AddressesOf(node(1))) {
    EXPECT_EQ(script.Run(Try(address, 2049)), kReached) << address;
    EXPECT_EQ(AsStranger(login(), Try(address, 2049)), kReached) << address;
  }
  for (const std::string& address : AddressesOf(login())) {
    EXPECT_EQ(script.Run(Try(address, 8080)), kReached) << address;
  }
}

}  // namespace
}  // namespace wireup::cluster
