#include <csignal>
#include <string>
#include <vector>

#include "testing/e2e/job_firewall/fixture.h"

namespace wireup::cluster {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kServe[] = "reach serve :: 5000";

std::string Try(const std::string& address, int port = 5000) {
  return absl::StrCat("reach try ", address, " ", port);
}

std::vector<std::string> AddressesOf(const Host& host) {
  return {host.Ipv4Address(0), host.Ipv4Address(1), host.Ipv6Address(0), host.Ipv6Address(1)};
}

// Puts a tag on each packet to port 5000, as a sender that could choose those bits would.
std::string SetTag(const std::string& tag, int priority) {
  return absl::StrCat("nft -f - <<END\nadd table inet sender\ndelete table inet sender\n",
                      "table inet sender { chain output {\n", "type filter hook output priority ",
                      priority, "\n", "tcp dport 5000 tcp urgptr set ", tag, "\n",
                      "udp dport 5000 ip id set $((0x8000 + 256 * ", tag, "))\n",
                      "udp dport 5000 meta nfproto ipv6 @nh,16,16 set $((0xf000 + ", tag, "))\n",
                      "}; }\nEND\n");
}

constexpr char kTagOfJob1[] =
    "wireupctl show /run/wireup/job_firewall/1.guard | awk '$1 == \"tag:\" { printf $2 }'";

// Who reaches a job.

TEST_F(JobFirewallTest, OnlyTheJobReachesItsPortsOnEveryAddress) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 3}));
  JobShell script(login(), "sbatch -N2 -w nid0000[1-2] --wrap");
  // No step exists yet, so the second node knows nothing of the job.
  ASSERT_EQ(script.Run(kServe), "");
  EXPECT_EQ(Output(node(1), Try("10.1.0.1")), kRefused);

  JobShell near = StepOf(script, 0);
  JobShell far = StepOf(script, 1);
  ASSERT_EQ(far.Run(kServe), "");
  EXPECT_EQ(far.Run("echo $WIREUP_NETWORK"), "isolated");
  JobShell other(login(), "sbatch -N2 -w nid0000[1-2] --wrap");
  JobShell other_far = StepOf(other, 1);

  for (const std::string& address : AddressesOf(node(0))) {
    SCOPED_TRACE(address);
    for (JobShell* member : {&script, &near, &far}) EXPECT_EQ(member->Run(Try(address)), kReached);
    for (JobShell* job : {&other, &other_far}) EXPECT_EQ(job->Run(Try(address)), kRefused);
    for (const Host* host : {&node(0), &node(1), &node(2), &login()}) {
      EXPECT_EQ(Output(*host, Try(address)), kRefused) << host->name();
    }
    EXPECT_EQ(Output(node(1), Try(address), kRoot), kRefused);
  }
  for (const std::string& address : AddressesOf(node(1))) {
    EXPECT_EQ(script.Run(Try(address)), kReached) << address;
    EXPECT_EQ(other.Run(Try(address)), kRefused) << address;
  }
  for (const char* address : {"127.0.0.1", "::1"}) {
    EXPECT_EQ(near.Run(Try(address)), kReached) << address;
    EXPECT_EQ(other.Run(Try(address)), kRefused) << address;
    EXPECT_EQ(Output(node(0), Try(address)), kRefused) << address;
  }
  EXPECT_THAT(AsRoot(node(0), "wireupctl jobs"), ContainsRegex("1 +61001 +nid00002 +none +66\n"));
  // Only Slurm's hosts, and root, reach the ports where srun may listen.
  ASSERT_EQ(script.Run("reach serve :: 65000"), "");
  EXPECT_EQ(other.Run(Try("10.1.0.1", 65000)), kRefused);
  EXPECT_EQ(Output(node(2), Try("10.1.0.1", 65000)), kRefused);
  EXPECT_EQ(Output(node(2), Try("10.1.0.1", 65000), kRoot), "tcp=reached udp=refused");
  // So a full table of connections cannot hurt.
  EXPECT_THAT(AsRoot(node(0), "cat /proc/net/nf_conntrack || true"), "");

  for (JobShell* shell : {&near, &far, &other_far, &script, &other}) shell->Exit();
  AsRoot(node(0), "kill $(pgrep -x reach) || true");
  AsRoot(node(1), "kill $(pgrep -x reach) || true");
  ExpectNothingLeft();
}

TEST_F(JobFirewallTest, ATagOnAStrangersPacketsIsNoUse) {
  ASSERT_NO_FATAL_FAILURE(Start());
  JobShell script(login(), "sbatch -N2 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  JobShell far = StepOf(script, 1);
  ASSERT_EQ(far.Run(Try("10.1.0.1")), kReached);
  const std::string tag = AsRoot(node(0), kTagOfJob1);

  // A container behind the second node, whose packets leave with that node's address.
  const Process container = node(1).Start({"unshare", "--net", "sleep", "999"}, {.user = kRoot});
  const std::string enter = "nsenter --net --target $(pgrep -x sleep) ";
  ASSERT_TRUE(WaitUntil([&] { return node(1).Shell("pgrep -x sleep").ok(); }));
  AsRoot(node(1),
         absl::StrCat(R"(sysctl -q net.ipv4.ip_forward=1
    ip link add outer up type veth peer name inner netns $(pgrep -x sleep)
    ip address add 172.17.0.1/24 dev outer
    nft 'table ip nat { chain out { type nat hook postrouting priority 100; iif outer masquerade; }; }'
    )",
                      enter, R"(sh -c 'ip link set inner up; ip address add 172.17.0.2/24 dev inner
      ip route add 10.1.0.0/24 via 172.17.0.1'
    )",
                      enter, SetTag(tag, 0)));
  EXPECT_EQ(Output(node(1), enter + Try("10.1.0.1"), kRoot), kRefused);

  for (const Host* host : {&login(), &node(0), &node(1)}) {
    AsRoot(*host, SetTag(tag, 0));
    EXPECT_EQ(Output(*host, Try("10.1.0.1")), kRefused) << host->name();
    EXPECT_EQ(Output(*host, Try("fd00:1::1")), kRefused) << host->name();
  }
  // The tag is the right one: it works if root sets it after the firewall has removed it.
  AsRoot(node(1), SetTag(tag, 300));
  EXPECT_EQ(Output(node(1), Try("10.1.0.1")), kReached);
  EXPECT_EQ(Output(node(1), Try("fd00:1::1")), kReached);
}

TEST_F(JobFirewallTest, AStrangerCannotTakeOverAConnectionInTimeWait) {
  ASSERT_NO_FATAL_FAILURE(Start());
  JobShell script(login(), "sbatch -N2 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  JobShell far = StepOf(script, 1);
  for (const std::string address : {"10.1.0.1", "fd00:2::1"}) {
    const std::string connect = "reach from " + address + " 5000 7000";
    EXPECT_EQ(far.Run(connect), "reached");
    EXPECT_EQ(far.Run(connect), "reached");
    ASSERT_TRUE(
        WaitUntil([&] { return !Output(node(0), "ss -Htn state time-wait dport 7000").empty(); }));
    EXPECT_EQ(Output(node(1), connect), "refused");
  }
}

TEST_F(JobFirewallTest, FragmentedDatagramsGoOneWayAndSurviveALoss) {
  ASSERT_NO_FATAL_FAILURE(Start());
  JobShell script(login(), "sbatch -N2 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  JobShell far = StepOf(script, 1);
  // Loses one first fragment. If datagrams shared an id, its other fragments would spoil the rest.
  AsRoot(node(0), R"(nft 'table ip loss { chain in { type filter hook prerouting priority -500;
    ip frag-off 0x2000 quota until 2000 bytes drop; }; }')");
  EXPECT_EQ(far.Run("reach send 10.1.0.1 5000 8; reach count 10.1.0.1 5000"), "7");
  EXPECT_EQ(far.Run("reach send fd00:1::1 5000 8; reach count fd00:1::1 5000"), "15");
  Output(node(1), "reach send 10.1.0.1 5000 1; reach send fd00:1::1 5000 1");
  EXPECT_EQ(far.Run("reach count 10.1.0.1 5000"), "15");
}

TEST_F(JobFirewallTest, ComponentsInteractiveStepsAndNewAddressesBelongToTheJob) {
  ASSERT_NO_FATAL_FAILURE(
      Start({.slurm_conf = {"LaunchParameters=use_interactive_step", "PrologFlags=Contain",
                            "SchedulerType=sched/backfill",
                            "SchedulerParameters=bf_interval=1,batch_sched_delay=0"}}));
  JobShell script(login(), "sbatch -w nid00001 : -w nid00002 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  // The extern step alone has made the other node guard the job.
  EXPECT_TRUE(WaitUntil([&] { return absl::StrContains(Remains(1), "job_1_receives"); }));
  EXPECT_EQ(script.Run("srun --het-group=1 " + Try("10.2.0.1")), kReached);

  AsRoot(node(0), "ip address add 10.3.0.1/24 dev eth1");
  AsRoot(node(1), "ip address add 10.3.0.2/24 dev eth1");
  EXPECT_TRUE(
      WaitUntil([&] { return script.Run("srun --het-group=1 " + Try("10.3.0.1")) == kReached; }));

  const std::string job =
      Output(login(), "salloc --no-shell -w nid00002 2>&1 | grep -om1 '[0-9]*$'");
  JobShell interactive(login(), "env SLURM_JOB_ID=" + job + " srun --interactive bash -c");
  ASSERT_EQ(interactive.Run("reach serve :: 5001"), "");
  EXPECT_EQ(Output(login(), "srun --jobid=" + job + " " + Try("127.0.0.1", 5001)), kReached);
  EXPECT_EQ(script.Run("srun --het-group=1 " + Try("127.0.0.1", 5001)), kRefused);
}

TEST_F(JobFirewallTest, RanksOfMpirunAndSpawnedStepsBelongToTheJob) {
  ASSERT_NO_FATAL_FAILURE(Start(
      {.plugins = {"slurm_plugins/mpi_pmi2.so"}, .programs = {"testing/e2e/pmi/pmi_client.sh"}}));
  JobShell script(login(), "sbatch -N2 -n4 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  script.Run("mpiexec.mpich -hosts nid00002 -n 1 sh -c 'reach serve :: 5001; sleep 99' &");
  EXPECT_TRUE(WaitUntil([&] { return script.Run(Try("10.1.0.2", 5001)) == kReached; }));
  EXPECT_EQ(Output(login(), Try("10.1.0.2", 5001)), kRefused);

  script.Run(R"(srun --overlap --mpi=pmi2 -N1 -n1 -w nid00002 pmi_client.sh 1 "init
    add 1 -- pmi_client.sh 1 'init; reach try 10.1.0.1 5000 >spawned; finalize'
    spawn; finalize")");
  EXPECT_TRUE(WaitUntil([&] { return Output(login(), "cat spawned") == kReached; }));
}

// What users and sites choose.

TEST_F(JobFirewallTest, PublishesAPortOrOpensAllUnlessTheSiteForbidsIt) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  JobShell script(login(), "sbatch --network=publish=5000 --wrap");
  ASSERT_EQ(script.Run("for port in 5000 5001 5002; do reach serve :: $port; done"), "");
  EXPECT_EQ(Output(login(), Try("fd00:2::1", 5000)), kReached);
  EXPECT_EQ(Output(login(), Try("10.1.0.1", 5001)), kRefused);

  // A step's option lasts as long as the step.
  JobShell step(login(), "srun --overlap --jobid=1 --network=publish=5001 bash -c");
  EXPECT_EQ(step.Run("echo $WIREUP_NETWORK"), "isolated");
  EXPECT_EQ(Output(login(), Try("10.1.0.1", 5001)), kReached);
  EXPECT_EQ(Output(login(), Try("10.1.0.1", 5002)), kRefused);
  step.Exit();
  EXPECT_TRUE(WaitUntil([&] { return Output(login(), Try("10.1.0.1", 5001)) == kRefused; }));

  JobShell open(login(), "srun --network=open bash -c");
  EXPECT_EQ(open.Run("reach serve :: 6000; echo $WIREUP_NETWORK"), "open");
  EXPECT_EQ(Output(login(), Try("10.1.0.1", 6000)), kReached);
  EXPECT_EQ(open.Run(Try("10.1.0.1", 5002)), kRefused);

  ASSERT_OK(cluster_->WriteConfig("wireup.conf",
                                  "JobFirewallAllowOpen=no\nJobFirewallAllowPublish=no\n"));
  for (const std::string option : {"open", "publish=80"}) {
    const Result result = login().Run({"srun", "--network=" + option, "echo", "ran"});
    EXPECT_FALSE(result.ok());
    EXPECT_EQ(result.out, "");
    EXPECT_THAT(result.err, HasSubstr("this site forbids --network=" + option.substr(0, 4)));
  }
  EXPECT_EQ(Output(login(), "srun --network=no_vni printenv WIREUP_NETWORK"), "isolated");
}

TEST_F(JobFirewallTest, TheLogSaysThatANewPortNeedsARestart) {
  ASSERT_NO_FATAL_FAILURE(Start());
  ASSERT_OK(cluster_->WriteConfig("wireup.conf", "JobFirewallPort=300\n"));
  EXPECT_EQ(Output(login(), "srun -N2 printenv WIREUP_NETWORK"), "isolated\nisolated");
  EXPECT_TRUE(Logs(0, "JobFirewallPort stays 299 until slurmd is restarted"));
}

// Ordinary work.

TEST_F(JobFirewallTest, MpiLaunchersAndSrunWorkInsideAJob) {
  ASSERT_NO_FATAL_FAILURE(
      Start({.plugins = {"slurm_plugins/mpi_pmi2.so"},
             .programs = {"testing/programs/mpi_hello", "testing/programs/openmpi_hello"}}));
  JobShell script(login(), "sbatch -N2 -n2 --wrap");
  for (const char* command :
       {"mpiexec.mpich mpi_hello", "srun --mpi=pmi2 mpi_hello", "srun --mpi=pmi2 openmpi_hello",
        "mpirun.openmpi --bind-to none --mca btl tcp,self openmpi_hello"}) {
    const std::string output = script.Run(command);
    EXPECT_THAT(output, HasSubstr("rank=0 size=2 node=nid00001")) << command;
    EXPECT_THAT(output, HasSubstr("rank=1 size=2 node=nid00002")) << command;
  }
  // Here srun, and so the step's leader, is outside the job.
  for (const std::string program : {"mpi_hello", "openmpi_hello"}) {
    EXPECT_THAT(Output(login(), "srun -N2 --mpi=pmi2 " + program),
                ContainsRegex("rank=1 size=2 node=nid00002 .* wireup=[0-9]"));
  }
  EXPECT_EQ(script.Run("srun -N1 -n1 -w nid00002 srun --overlap -N1 -n1 -w nid00001 hostname"),
            "nid00001");
  // This srun makes a job of its own, on another node or the same.
  const std::string srun = "env -i SLURM_CONF=$SLURM_CONF PATH=$PATH timeout -s KILL 50 srun ";
  for (const std::string name : {"nid00001", "nid00002"}) {
    EXPECT_EQ(script.Run(srun + "-Q -w " + name + " hostname"), name);
  }
  EXPECT_THAT(script.Run(srun + "-N2 --mpi=pmi2 mpi_hello"), HasSubstr("rank=1 size=2"));
  // slurmctld reaches it too.
  script.Run(srun + "bash -c 'scontrol notify $SLURM_JOB_ID hello; sleep 50' &>notified &");
  EXPECT_TRUE(WaitUntil([&] { return Output(login(), "grep -c 'srun: hello' notified") == "1"; }));
}

TEST_F(JobFirewallTest, AnSrunInOneJobStartsAStepInAnother) {
  ASSERT_NO_FATAL_FAILURE(Start());
  JobShell target(login(), "sbatch -w nid00001 --wrap");
  const std::string id = target.Run("echo $SLURM_JOB_ID");
  JobShell near(login(), "sbatch -w nid00001 --wrap");
  JobShell far(login(), "sbatch -w nid00002 --wrap");
  // The target's own srun opens nothing.
  ASSERT_EQ(near.Run("reach serve :: 65000"), "");
  EXPECT_EQ(target.Run("srun " + Try("10.1.0.1", 65000)), kRefused);

  const std::string srun = "env -i SLURM_CONF=$SLURM_CONF timeout 30 ./other_name --overlap ";
  ASSERT_EQ(Output(login(), "ln -s $(which srun) other_name"), "");
  for (JobShell* source : {&near, &far}) {
    const std::string variables =
        source->Run(absl::StrCat(srun, "--export=NONE --jobid=", id, " /usr/bin/env"));
    EXPECT_THAT(variables, HasSubstr("SLURM_JOB_ID=" + id + "\n"));
    EXPECT_THAT(variables, Not(HasSubstr("WIREUP_LAUNCHER")));
  }
}

TEST_F(JobFirewallTest, ADaskSchedulerInTheScriptServesWorkersThatSrunStarts) {
  ASSERT_NO_FATAL_FAILURE(Start());
  JobShell script(login(), "sbatch -N2 -n2 --wrap");
  EXPECT_EQ(script.Run(R"(python=/usr/bin/python3
    $python -m distributed.cli.dask_scheduler --no-dashboard --port 8786 &>scheduler.log &
    srun $python -m distributed.cli.dask_worker --no-nanny --no-dashboard --nthreads 1 \
      nid00001:8786 &>workers.log &
    $python -c 'import distributed, socket
client = distributed.Client("nid00001:8786", timeout=50)
client.wait_for_workers(2)
first, second = sorted(client.scheduler_info()["workers"])
name = client.submit(socket.gethostname, workers=[first])
print(client.submit(lambda text: text + " " + socket.gethostname(), name, workers=[second]).result())')"),
            "nid00001 nid00002");
  EXPECT_THAT(Output(login(), Try("10.1.0.1", 8786)), HasSubstr("tcp=refused"));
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
    EXPECT_EQ(Output(login(), Try(address, 2049)), kReached) << address;
  }
  for (const std::string& address : AddressesOf(login())) {
    EXPECT_EQ(script.Run(Try(address, 8080)), kReached) << address;
  }
}

TEST_F(JobFirewallTest, WorksWithSrunPortRangeAndAStepManager) {
  // Slurm ignores enable_stepmgr before 24.05.
  ASSERT_NO_FATAL_FAILURE(Start({.slurm_conf = {"SrunPortRange=62000-62999", "PrologFlags=Contain",
                                                "SlurmctldParameters=enable_stepmgr"}}));
  JobShell script(login(), "sbatch -N2 --wrap");
  ASSERT_EQ(script.Run("reach serve :: 5000; reach serve :: 61000"), "");
  EXPECT_EQ(script.Run("srun -N1 -w nid00002 " + Try("10.1.0.1")), kReached);
  EXPECT_EQ(Output(login(), Try("10.1.0.1", 61000)), kRefused);
  EXPECT_EQ(script.Run("srun -N1 --network=open printenv WIREUP_NETWORK"), "open");
}

TEST_F(JobFirewallTest, WorksWhereSrunListensOnOneAddress) {
  ASSERT_NO_FATAL_FAILURE(
      Start({.slurm_conf = {"CommunicationParameters=EnableIPv6,NoInAddrAny"}}));
  JobShell script(login(), "sbatch -w nid00001 --wrap");
  script.Run(
      "env -i SLURM_CONF=$SLURM_CONF PATH=$PATH srun -w nid00002 "
      "bash -c 'scontrol notify $SLURM_JOB_ID hello; sleep 50' &>notified &");
  EXPECT_TRUE(WaitUntil([&] { return Output(login(), "grep -c 'srun: hello' notified") == "1"; }));
  EXPECT_EQ(script.Run("ss -Hltn '( sport >= 61000 )' | grep -cF '*:6'"), "0");
}

TEST_F(JobFirewallTest, WorksWhereSlurmHasOnlyIpv6) {
  ASSERT_NO_FATAL_FAILURE(Start({.addresses = Addresses::kIpv6}));
  JobShell script(login(), "sbatch -N2 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  EXPECT_EQ(script.Run("srun -N1 -w nid00002 " + Try("fd00:2::1")), kReached);
  EXPECT_EQ(Output(node(1), Try("fd00:2::1")), kRefused);
}

// Failures.

TEST_F(JobFirewallTest, RulesComeBackAfterAFlushOrAReloadOfOldOnes) {
  ASSERT_NO_FATAL_FAILURE(Start());
  AsRoot(node(0), "{ echo flush ruleset; nft list ruleset; } >/tmp/saved.nft");
  JobShell script(login(), "sbatch -N2 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  JobShell far = StepOf(script, 1);
  for (const char* command :
       {"nft flush ruleset", "nft flush table inet wireup_job_firewall", "nft -f /tmp/saved.nft",
        "nft 'flush table inet wireup_job_firewall; add rule inet wireup_job_firewall untag "
        "counter'"}) {
    SCOPED_TRACE(command);
    AsRoot(node(0), absl::StrCat(": >", kLogDir, "/nid00001.log; ", command));
    ASSERT_TRUE(Logs(0, "was flushed, and has been put back"));
    EXPECT_EQ(Output(login(), Try("10.1.0.1")), kRefused);
    EXPECT_EQ(far.Run(Try("10.1.0.1")), kReached);
  }
}

TEST_F(JobFirewallTest, JobsStayGuardedAndApartAcrossKilledDaemons) {
  ASSERT_NO_FATAL_FAILURE(Start());
  JobShell script(login(), "sbatch -N2 --wrap");
  ASSERT_EQ(script.Run(kServe), "");
  JobShell far = StepOf(script, 1);
  ASSERT_EQ(far.Run(Try("10.1.0.1")), kReached);

  cluster_->StopDaemon(node(0), SIGKILL);
  EXPECT_EQ(Output(login(), Try("10.1.0.1")), kRefused);
  EXPECT_EQ(far.Run(Try("10.1.0.1")), kReached);
  ASSERT_OK(cluster_->StartDaemon(node(0)));
  ASSERT_TRUE(Logs(0, "1 are running"));

  // Later releases of Slurm start a new slurmd for this.
  AsRoot(login(), "scontrol reconfigure");
  EXPECT_EQ(Output(login(), "srun -Q -N2 " + Try("10.1.0.1")),
            absl::StrCat(kRefused, "\n", kRefused));
  EXPECT_EQ(far.Run(Try("10.1.0.1")), kReached);

  // Job 128 would choose the tag that job 1 has.
  ASSERT_OK(cluster_->WriteConfig("slurm.conf", login().ReadFile("/mnt/etc/slurm.conf") +
                                                    "FirstJobId=128\nDebugFlags=NO_CONF_HASH\n"));
  ASSERT_OK(cluster_->RestartDaemon(login()));
  JobShell other(login(), "sbatch -N2 --wrap");
  ASSERT_EQ(other.Run("reach serve :: 5001; echo $SLURM_JOB_ID"), "128");
  JobShell other_far = StepOf(other, 1);
  EXPECT_EQ(other_far.Run(Try("10.1.0.1", 5001)), kReached);
  EXPECT_EQ(other_far.Run(Try("10.1.0.1")), kRefused);
  EXPECT_EQ(far.Run(Try("10.1.0.1", 5001)), kRefused);
  EXPECT_EQ(far.Run(Try("10.1.0.1")), kReached);

  // The script's server outlives its slurmstepd, and is guarded until it ends.
  AsRoot(node(0), "kill -9 $(pgrep -f '^slurmstepd: .1.batch')");
  EXPECT_EQ(Output(login(), Try("10.1.0.1")), kRefused);
  EXPECT_OK(login().Run({"scancel", "1", "128"}).status());
  AsRoot(node(0), "kill -9 $(pgrep -u user1) || true");
  ExpectNothingLeft();
}

TEST_F(JobFirewallTest, ANodeThatCannotGuardAJobFailsItWithTheCauseAndStaysInService) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1}));
  AsRoot(node(0), "mount -t tmpfs hidden /sys/fs/cgroup");
  const std::string cause = "cannot guard the job: cgroup v2 is mounted at neither";
  EXPECT_EQ(login().Shell("sbatch --wait -o out --wrap 'echo it ran'").exit_code, 1);
  EXPECT_THAT(Output(login(), "cat out"), HasSubstr(cause));
  EXPECT_THAT(Output(login(), "cat out"), Not(HasSubstr("it ran")));
  const Result step = login().Run({"srun", "echo", "it ran"});
  EXPECT_FALSE(step.ok());
  EXPECT_EQ(step.out, "");
  EXPECT_THAT(step.err, HasSubstr(cause));
  EXPECT_THAT(Output(node(0), "wireupctl doctor", kRoot), HasSubstr("mounted at neither"));

  AsRoot(node(0), "umount /sys/fs/cgroup");
  ExpectNothingLeft();
  EXPECT_EQ(Output(login(), "srun printenv WIREUP_NETWORK"), "isolated");
  EXPECT_THAT(AsRoot(node(0), "wireupctl doctor"), HasSubstr("a stranger is refused"));
}

TEST_F(JobFirewallTest, AnExternStepThatCannotBeGuardedEndsItsJob) {
  ASSERT_NO_FATAL_FAILURE(Start({.nodes = 1, .slurm_conf = {"PrologFlags=Contain"}}));
  AsRoot(node(0), "mount -t tmpfs hidden /sys/fs/cgroup");
  const Process salloc = login().Start({"salloc", "sleep", "999"});
  EXPECT_TRUE(salloc.WaitForOutput("cannot guard the job: cgroup v2")) << salloc.err();
  EXPECT_OK(cluster_->WaitUntilIdle());
}

TEST_F(JobFirewallTest, AStepFailsIfASiteFirewallKeepsItsNodesFromGreeting) {
  ASSERT_NO_FATAL_FAILURE(Start());
  AsRoot(node(1), R"(nft 'table inet site { chain in { type filter hook input priority 0;
    udp dport 299 drop; }; }')");
  const Result result = login().Run({"srun", "-N2", "true"});
  EXPECT_FALSE(result.ok());
  EXPECT_THAT(result.err, ContainsRegex("no answer from nid0000. on UDP port 299"));
  ExpectNothingLeft();
}

}  // namespace
}  // namespace wireup::cluster
