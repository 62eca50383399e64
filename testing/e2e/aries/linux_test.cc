// The linux backend from a step's start to its end, and through failures.

#include "absl/strings/numbers.h"
#include "testing/e2e/aries/fixture.h"

namespace wireup::cluster {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

constexpr char kCookie[] = "echo $CRAY_COOKIES";

class LinuxTest : public ClusterTest {
 protected:
  absl::Status CreateWith(const std::string& settings, Options options = AriesCluster()) {
    options.files["wireup.conf"] = settings;
    return Create(std::move(options));
  }

  Process Serve(const std::string& options) {
    Process server = Start(options, "exec probe serve 7000", {.keep_input_open = true});
    EXPECT_TRUE(server.WaitForOutput("serving")) << server.err();
    return server;
  }

  // All of a node that the backend touches.
  static std::string Footprint(const Host& host) {
    return host
        .Shell(
            "ip -br link | cut -d@ -f1; ip route; ip rule; nft list ruleset; ss -Hlun;"
            "grep . /proc/sys/net/ipv4/conf/*/forwarding; ls /run/wireup-aries",
            {.user = kRoot})
        .out;
  }

  static bool ReturnsTo(const Host& host, const std::string& footprint) {
    return WaitUntil([&] { return Footprint(host) == footprint; });
  }
};

TEST_F(LinuxTest, MpiProgramsRunUnchanged) {
  Options options = AriesCluster();
  options.plugins.emplace_back("slurm_plugins/mpi_pmi2.so");
  options.programs.emplace_back("testing/programs/mpi_hello");
  ASSERT_OK(Create(options));
  const Result result = Srun("-N2 -n4 --mpi=pmi2",
                             "[ $WIREUP_NETWORK = isolated ] && [ $WIREUP_VERSION ] && mpi_hello");
  EXPECT_OK(result.status());
  EXPECT_THAT(result.SortedLines(), AllOf(SizeIs(4), Each(HasSubstr("size=4"))));
}

TEST_F(LinuxTest, ASpawnedChildReachesItsParent) {
  Options options = AriesCluster();
  options.plugins.emplace_back("slurm_plugins/mpi_pmi2.so");
  options.programs.emplace_back("testing/e2e/pmi/pmi_client.sh");
  ASSERT_OK(Create(options));
  ASSERT_OK(login().WriteFile("/mnt/shared/parent", R"sh(
    exec 9> >(exec probe serve 7000 >~/server)
    until grep -qs serving ~/server; do sleep 0.05; done
    init
    add 1 host=nid00002 -- pmi_client.sh 2 'init; fence; publish verdict $node-$WIREUP_NETWORK-$(probe tcp nid00001 7000); finalize'
    spawn >/dev/null
    until lookup verdict; do sleep 0.05; done
    finalize)sh"));
  const Result result = login().Shell(
      "salloc -Q -N2 -n4 srun -N1 -n1 -w nid00001 --mpi=pmi2 pmi_client.sh 2 '. "
      "/mnt/shared/parent'");
  EXPECT_EQ(result.out, "nid00002-isolated-reached\n") << result;
}

TEST_F(LinuxTest, PmixClientsReachTheirServerOnTheNodesLoopback) {
  Options options = AriesCluster();
  options.programs.emplace_back("testing/programs/exchange_pmix");
  ASSERT_OK(Create(options));
  if (!absl::StrContains(Trimmed(login().Shell("srun --mpi=list")), "pmix")) {
    GTEST_SKIP() << "this Slurm was built without its own mpi/pmix";
  }
  const Result result =
      Srun("-N2 -n4 --mpi=pmix", "[ $WIREUP_NETWORK = isolated ] && exec exchange_pmix");
  EXPECT_OK(result.status());
  EXPECT_THAT(result.SortedLines(), AllOf(SizeIs(4), Each(HasSubstr("checked=2"))));
}

TEST_F(LinuxTest, TheComponentsOfAHeterogeneousJobShareANetwork) {
  ASSERT_OK(Create(AriesCluster()));
  const Result result = login().Shell(R"sh(salloc -Q -w nid00001 : -w nid00002 bash -c '
    mkfifo input; srun --overlap --het-group=0 probe serve 7000 <input >server & exec 9>input
    until grep -qs serving server; do sleep 0.05; done
    srun --het-group=1 probe tcp nid00001 7000
    srun --overlap --het-group=0,1 probe udp nid00001 7000
    exec 9>&-; wait')sh");
  EXPECT_THAT(result.SortedLines(), ElementsAre("reached", "reached", "reached")) << result;
}

TEST_F(LinuxTest, NamesAndNodeAddressesMayDiffer) {
  Options options = AriesCluster();
  options.nodes = 2;
  options.second_interface = true;
  options.slurm_conf.emplace_back("NodeName=nid[00001-00002] NodeAddr=10.2.0.[1-2] CPUs=8");
  ASSERT_OK(Create(options));
  const std::string job = NewJob("-N2");
  Process server = Serve(job + "-N1 -n1 -w nid00001");
  EXPECT_THAT(Srun(job + "-N2", "probe tcp nid00001 7000; probe tcp 10.2.0.1 7000").SortedLines(),
              AllOf(SizeIs(4), Each("reached")));
}

TEST_F(LinuxTest, ANodeMayCallItselfByALoopbackAddress) {
  Options options = AriesCluster();
  options.start_slurm = false;
  ASSERT_OK(Create(options));
  ASSERT_OK(node(0)
                .Shell("sed 's/^10.1.0.1\\b/127.0.1.1/' /etc/hosts >/tmp/hosts && "
                       "mount --bind /tmp/hosts /etc/hosts",
                       {.user = kRoot})
                .status());
  ASSERT_OK(cluster_->StartSlurm());
  const std::string job = NewJob("-N2");
  Process server = Serve(job + "-N1 -n1 -w nid00001");
  EXPECT_THAT(Srun(job + "-N2", "probe tcp nid00001 7000").SortedLines(),
              ElementsAre("reached", "reached"));
}

TEST_F(LinuxTest, WithBothKindsOfAddressTheJobUsesIpv4) {
  Options options = AriesCluster();
  options.addresses = Addresses::kBoth;
  ASSERT_OK(Create(options));
  const std::string job = NewJob("-N2");
  Process server = Serve(job + "-N1 -n1 -w nid00001");
  EXPECT_THAT(Srun(job + "-N2", "probe tcp nid00001 7000; sinfo -h -o %D").SortedLines(),
              ElementsAre("3", "3", "reached", "reached"));
}

TEST_F(LinuxTest, ServicesOnTheJobsOwnNodesAreReachedIfListed) {
  ASSERT_OK(CreateWith("\xef\xbb\xbf\r\nariesHOSTports = 5053,27000-27009\r\n"));
  Process listed = node(0).Start({"probe", "serve", "27001"}, {.keep_input_open = true});
  Process display = node(0).Start({"probe", "serve", "6010"}, {.keep_input_open = true});
  ASSERT_TRUE(listed.WaitForOutput("serving") && display.WaitForOutput("serving"));
  EXPECT_EQ(Srun("-N2", "probe tcp nid00001 27001").out, "reached\nreached\n");
  EXPECT_EQ(Srun("-w nid00001", "probe tcp localhost 6010").out, "shut out\n");
  EXPECT_EQ(Srun("-w nid00001 --export=ALL,DISPLAY=localhost:10.0", "probe tcp localhost 6010").out,
            "reached\n");
}

TEST_F(LinuxTest, AStepMayOptOutUnlessThatIsForbidden) {
  ASSERT_OK(Create(AriesCluster()));
  Process server = Serve("-w nid00001 --network=OPEN");
  EXPECT_EQ(login().Shell("probe tcp nid00001 7000", {.user = kOtherUser}).out, "reached\n");
  EXPECT_EQ(Srun("--network=open", "srun --overlap printenv WIREUP_NETWORK").out, "open\n");
  EXPECT_EQ(login().Shell("salloc -Q --network=open srun printenv WIREUP_NETWORK").out, "open\n");
  EXPECT_EQ(Srun("--network=reopen", "echo $WIREUP_NETWORK").out, "isolated\n");

  ASSERT_OK(cluster_->WriteConfig("wireup.conf", "AriesAllowOpen=no\n"));
  const Result refused = Srun("--network=open", "echo ran");
  EXPECT_FALSE(refused.ok());
  EXPECT_THAT(refused.out, IsEmpty());
  EXPECT_THAT(refused.err, HasSubstr("--network=open is forbidden here"));
}

TEST_F(LinuxTest, RootsStepWithoutAnAllocationIsOpen) {
  ASSERT_OK(CreateWith("AriesAllowOpen=no"));
  EXPECT_EQ(Srun("--no-allocate -w nid00001",
                 "echo $WIREUP_NETWORK $CRAY_NUM_COOKIES [${CRAY_COOKIES-unset}]", kRoot)
                .out,
            "open 0 []\n");
}

// The plugin takes a share of the CPUs that are online, so the test says that there are eight.
class RateTest : public LinuxTest {
 protected:
  void Prepare(Options options) {
    ASSERT_OK(CreateWith("AriesLinkMegabits=100", std::move(options)));
    for (const int index : {0, 1}) {
      ASSERT_OK(node(index)
                    .Shell("echo 0-7 >/tmp/online && "
                           "mount --bind /tmp/online /sys/devices/system/cpu/online",
                           {.user = kRoot})
                    .status());
    }
  }

  static constexpr char kRates[] = "tc qdisc | grep -oP \"rate \\K\\S+\"";
};

TEST_F(RateTest, TheSharesOfAJobsStepsAddUpToItsLimit) {
  ASSERT_NO_FATAL_FAILURE(Prepare(AriesCluster()));
  const std::string job = NewJob("-N2 -n2 -c4");
  const std::string step = job + "--exact -N1 -n1 -w nid00001 ";
  Process server = Serve(job + "-N1 -n1 -w nid00002");
  double megabits = 0;
  const Result stream = Srun(step + "-c2", "probe stream nid00002 7000 1");
  ASSERT_TRUE(absl::SimpleAtod(stream.out, &megabits)) << stream;
  EXPECT_LT(megabits, 27);

  Process first = Hold(step + "-c2", absl::StrCat(kRates, "; echo holding; read; ", kRates));
  EXPECT_EQ(Srun(step + "-c1", kRates).out, "38Mbit\n38Mbit\n");
  EXPECT_EQ(End(first).out, "25Mbit\n25Mbit\nholding\n25Mbit\n25Mbit\nholding\n");
}

TEST_F(RateTest, ExclusiveUseLiftsTheLimit) {
  Options options = AriesCluster();
  options.slurm_conf.emplace_back("LaunchParameters=cray_net_exclusive");
  ASSERT_NO_FATAL_FAILURE(Prepare(options));
  EXPECT_EQ(Srun("-w nid00001", absl::StrCat(kRates, "; echo $WIREUP_NETWORK")).out, "isolated\n");
}

TEST_F(LinuxTest, LeasesSurviveAKilledController) {
  ASSERT_OK(CreateWith("AriesNetworkIds=10-11"));
  const std::string job = NewJob("-N2");
  Process server = Serve(job + "-N1 -n1 -w nid00001 -J long-lived");
  ASSERT_TRUE(WaitUntilSaved("long-lived"));
  ASSERT_OK(cluster_->RestartDaemon(login(), SIGKILL));
  // Slurm puts no step on a node that it has yet to hear from.
  ASSERT_OK(cluster_->RestartDaemon(node(1)));
  ASSERT_TRUE(
      WaitUntil([&] { return login().Shell("sinfo -h -n nid00002 -o %t").out == "mix\n"; }));

  const Result later =
      Srun(job + "-N1 -n1 -w nid00002", "echo $CRAY_COOKIES; probe tcp nid00001 7000");
  EXPECT_EQ(later.out, "wireup1.10\nreached\n") << later;
  for (int i = 0; i < 2; ++i) EXPECT_EQ(Srun("", kCookie, kOtherUser).out, "wireup1.11\n");

  Process second = Hold("", ":", kOtherUser);
  Process third = Start("", kCookie, {.user = kOtherUser});
  ASSERT_TRUE(WaitForLog(login(), "all 2 AriesNetworkIds are in use"));
  EXPECT_THAT(third.out(), IsEmpty());
  if (cluster_->slurm_version() >= "25.11") {
    EXPECT_THAT(third.Wait().err, HasSubstr("cannot make a step wait for the network"));
    return;
  }
  End(second);
  // Left to itself, srun would not ask again for a minute.
  EXPECT_EQ(third.Wait(absl::Seconds(55)).out, "wireup1.11\n");
}

TEST_F(LinuxTest, TheIdOfAStepThatSlurmForgotIsNotReused) {
  ASSERT_OK(Create(AriesCluster()));
  Process forgotten = Hold("-w nid00001", kCookie);
  cluster_->StopDaemon(login(), SIGKILL);
  ASSERT_OK(
      login().Shell(absl::StrCat("rm -f ", kStateDir, "/job_state*"), {.user = kRoot}).status());
  ASSERT_OK(cluster_->StartDaemon(login()));
  EXPECT_THAT(forgotten.out(), HasSubstr("wireup1.1\n"));
  EXPECT_EQ(Srun("-w nid00003", kCookie, kOtherUser).out, "wireup1.1025\n");
}

TEST_F(LinuxTest, ABackupControllerTakesOverTheLeases) {
  Options options = AriesCluster();
  options.backup_controller = true;
  ASSERT_OK(Create(options));
  const std::string job = NewJob("-N2");
  Process server = Serve(job + "-N1 -n1 -w nid00001");
  ASSERT_OK(login().Run({"scontrol", "takeover"}, {.user = kRoot}).status());
  EXPECT_EQ(Srun(job + "-N1 -n1 -w nid00002", "probe tcp nid00001 7000").out, "reached\n");
}

TEST_F(LinuxTest, ALaunchThatCannotBeIsolatedFailsWithTheCauseAndLeavesNothing) {
  ASSERT_OK(Create(AriesCluster()));
  Process squatter =
      node(0).Start({"probe", "serve", "289"}, {.user = kRoot, .keep_input_open = true});
  ASSERT_TRUE(squatter.WaitForOutput("serving"));
  const std::string before = Footprint(node(0));
  const Result result = Srun("-N2", "echo ran on $HOSTNAME; sleep 600");
  EXPECT_FALSE(result.ok() || result.timed_out);
  EXPECT_THAT(result.out, Not(HasSubstr("nid00001")));
  EXPECT_THAT(result.err, AllOf(HasSubstr("on nid00001: cannot isolate the step"),
                                HasSubstr("Address already in use")));
  EXPECT_TRUE(ReturnsTo(node(0), before)) << Footprint(node(0));

  End(squatter);
  EXPECT_EQ(Srun("-w nid00001", "echo $WIREUP_NETWORK").out, "isolated\n");
}

TEST_F(LinuxTest, BadSettingsStopNothingAndNeverAllowAnOpenStep) {
  ASSERT_OK(CreateWith("AriesAlowOpen=no\nAriesLinkMegabits=fast\nPimFenceWarning=30\n"));
  ASSERT_OK(login().Run({"scontrol", "reconfigure"}, {.user = kRoot}).status());
  EXPECT_EQ(Srun("-N3", "echo $WIREUP_NETWORK").out, "isolated\nisolated\nisolated\n");
  for (const Host* host : {&login(), &node(0)}) {
    EXPECT_THAT(cluster_->Log(*host), HasSubstr("the nearest is AriesAllowOpen"));
  }
  EXPECT_THAT(Srun("--network=open", "true").err, HasSubstr("--network=open is forbidden"));
  EXPECT_OK(cluster_->WaitUntilIdle());
}

TEST_F(LinuxTest, SlurmctldRefusesAnOpenStepForNodesThatLackTheSetting) {
  ASSERT_OK(CreateWith("AriesAllowOpen=no"));
  ASSERT_OK(node(0)
                .Shell("touch /tmp/empty && "
                       "mount --bind /tmp/empty /mnt/etc/wireup.conf",
                       {.user = kRoot})
                .status());
  for (const std::string word : {"open", "publish=8888"}) {
    const Result result = Srun("-w nid00001 --network=" + word, "echo ran");
    EXPECT_THAT(result.out, IsEmpty());
    EXPECT_THAT(result.err, AllOf(HasSubstr("slurmctld refused"), HasSubstr("is forbidden")));
  }
}

TEST_F(LinuxTest, OnePortCanBePublished) {
  ASSERT_OK(Create(AriesCluster()));
  Process server =
      Start("-w nid00001 --network=publish=7000,7002",
            "sleep 600 | probe serve 7001 & exec probe serve 7000", {.keep_input_open = true});
  ASSERT_TRUE(WaitUntil([&] {
    return server.out() == "serving on nid00001\nserving on nid00001\n";
  })) << server.err();
  for (const Host* host : {&login(), &node(0)}) {
    EXPECT_EQ(host->Shell("for port in 7000 7001 7002; do probe tcp nid00001 $port; done").out,
              "reached\nshut out\nshut out\n");
  }
  EXPECT_OK(login().Shell("probe stream nid00001 7000 0.1").status());
  EXPECT_THAT(Srun("-w nid00001 --network=publish=7000", "true").err,
              HasSubstr("cannot publish port 7000: Address already in use"));
  EXPECT_THAT(Srun("--network=publish=22", "true").err, HasSubstr("ports from 1024 to 65535"));
  ASSERT_OK(login().Run({"scancel", "--me"}).status());
  ASSERT_OK(cluster_->WaitUntilIdle());
  EXPECT_OK(Srun("-w nid00001 --network=publish=7000", "true").status());
}

TEST_F(LinuxTest, MpiexecRunsInABatchScriptAndOpenMpisMpirunSaysWhyItCannot) {
  Options options = AriesCluster();
  options.programs.insert(options.programs.end(),
                          {"testing/programs/mpi_hello", "testing/programs/openmpi_hello"});
  ASSERT_OK(Create(options));
  const auto batch = [&](const std::string& command) {
    return login().Shell("sbatch -Q --wait -N2 -o out --wrap '" + command + "'; cat out");
  };
  const Result mpich = batch("mpiexec.mpich -n 2 sh -c \"printenv WIREUP_NETWORK; mpi_hello\"");
  EXPECT_THAT(mpich.SortedLines(),
              ElementsAre("isolated", "isolated", HasSubstr("size=2"), HasSubstr("size=2")))
      << mpich;
  const Result open_mpi = batch("mpirun.openmpi -n 2 openmpi_hello");
  EXPECT_THAT(open_mpi.out,
              AllOf(HasSubstr("could not reach its mpirun"), HasSubstr("switch/job_firewall")))
      << open_mpi;
}

TEST_F(LinuxTest, ATaskSeesItsOwnInterfacesAndTheNodesTuning) {
  ASSERT_OK(Create(AriesCluster()));
  ASSERT_OK(
      node(0).Shell("echo 77 >/proc/sys/net/ipv4/tcp_keepalive_time", {.user = kRoot}).status());
  EXPECT_EQ(
      Srun("-w nid00001",
           "cat /sys/class/net/eth0/mtu /proc/sys/net/ipv4/tcp_keepalive_time; ls /sys/class/net")
          .out,
      "1450\n77\neth0\nlo\nwireup-exit\n");
}

TEST_F(LinuxTest, QuestionsForSystemdsDnsStubGoToTheServerBehindIt) {
  ASSERT_OK(Create(AriesCluster()));
  Process server =
      login().Start({"probe", "serve", "53"}, {.user = kRoot, .keep_input_open = true});
  ASSERT_TRUE(server.WaitForOutput("serving"));
  ASSERT_OK(node(0).WriteFile(
      "/run/systemd/resolve/resolv.conf",
      "# Comment\nnameserver fd00::1\nnameserver " + login().Ipv4Address() + "\n"));
  EXPECT_EQ(Srun("-w nid00001", "probe udp 127.0.0.53 53; probe tcp 127.0.0.53 53").out,
            "reached\nreached\n");
}

TEST_F(LinuxTest, TasksReachSlurmdbdOnANodeOfTheirJob) {
  Options options = AriesCluster();
  options.slurm_conf.emplace_back("AccountingStoragePort=7819");
  ASSERT_OK(Create(options));
  Process slurmdbd = node(0).Start({"probe", "serve", "7819"}, {.keep_input_open = true});
  ASSERT_TRUE(slurmdbd.WaitForOutput("serving"));
  EXPECT_EQ(Srun("-N2", "probe tcp nid00001 7819").out, "reached\nreached\n");
}

TEST_F(LinuxTest, TasksReachEachOtherByNodeHostname) {
  Options options = AriesCluster();
  options.nodes = 2;
  options.second_interface = true;
  options.start_slurm = false;
  options.slurm_conf.insert(
      options.slurm_conf.end(),
      {"NodeName=nid00001 NodeHostname=nid00001-eth1 NodeAddr=10.1.0.1 CPUs=8",
       "NodeName=nid00002 NodeHostname=nid00002-eth1 NodeAddr=10.1.0.2 CPUs=8"});
  ASSERT_OK(Create(options));
  ASSERT_OK(cluster_->StartDaemon(login()));
  for (const int i : {0, 1}) ASSERT_OK(cluster_->StartDaemon(node(i), {"-N", node(i).name()}));
  const std::string job = NewJob("-N2");
  Process server = Serve(job + "-N1 -n1 -w nid00001");
  EXPECT_EQ(Srun(job + "-N2", "probe tcp nid00001-eth1 7000").out, "reached\nreached\n");
}

TEST_F(LinuxTest, ComponentsFindEachOthersDynamicNodes) {
  Options options = AriesCluster();
  options.nodes = 2;
  options.start_slurm = false;
  options.slurm_conf.insert(options.slurm_conf.end(),
                            {"NodeName=nid00001 CPUs=8", "MaxNodeCount=4", "TreeWidth=65533"});
  ASSERT_OK(Create(options));
  ASSERT_OK(cluster_->StartDaemon(login()));
  ASSERT_OK(cluster_->StartDaemon(node(0)));
  ASSERT_OK(cluster_->StartDaemon(node(1), {"-Z"}));
  ASSERT_TRUE(WaitUntil([&] { return login().Shell("sinfo -h -t idle -o %D").out == "2\n"; }));
  const Result result = login().Shell(R"sh(salloc -Q -w nid00001 : -w nid00002 bash -c '
    mkfifo input; srun --het-group=1 probe serve 7000 <input >server & exec 9>input
    until grep -qs serving server; do sleep 0.05; done
    srun --het-group=0 probe tcp 10.1.0.2 7000
    exec 9>&-; wait')sh");
  EXPECT_EQ(result.out, "reached\n") << result;
}

TEST_F(LinuxTest, AStalledLookUpDelaysNoOtherStep) {
  ASSERT_OK(Create(AriesCluster()));
  // The first node loses the third's name, and then asks a name server that never answers.
  ASSERT_OK(node(0)
                .Shell(R"sh(grep -v nid00003 /etc/hosts >/tmp/hosts
      echo 'hosts: files dns' | cat /etc/nsswitch.conf - | grep -vx 'hosts: files' >/tmp/nsswitch.conf
      printf 'nameserver 10.1.0.201\noptions timeout:30 attempts:5\n' >/tmp/resolv.conf
      for file in hosts nsswitch.conf resolv.conf; do mount --bind /tmp/$file /etc/$file || exit; done)sh",
                       {.user = kRoot})
                .status());
  Process server =
      login().Start({"probe", "serve", "53"}, {.user = kRoot, .keep_input_open = true});
  ASSERT_TRUE(server.WaitForOutput("serving"));
  Process stalled = Start(NewJob("-w nid00001,nid00003") + "-N1 -n1 -w nid00001", "true");
  ASSERT_TRUE(server.WaitForOutput("got "));
  EXPECT_EQ(Srun("-w nid00001", "echo $WIREUP_NETWORK", kOtherUser).out, "isolated\n");
  EXPECT_TRUE(stalled.running());
}

TEST_F(LinuxTest, ANodeWithoutAnAddressFailsOnlyItsOwnSteps) {
  Options options = AriesCluster();
  options.start_slurm = false;
  ASSERT_OK(Create(options));
  ASSERT_OK(
      node(0)
          .Shell("grep -v nid00003 /etc/hosts >/tmp/hosts && mount --bind /tmp/hosts /etc/hosts",
                 {.user = kRoot})
          .status());
  ASSERT_OK(cluster_->StartSlurm());
  const std::string job = NewJob("-N3");
  EXPECT_EQ(Srun(job + "-N1 -n1 -w nid00001", "echo $WIREUP_NETWORK").out, "isolated\n");
  EXPECT_TRUE(WaitForLog(node(0), "goes without a node: cannot find the address of node nid00003"));
}

TEST_F(LinuxTest, ForwardingEndsWithTheLastJobThoughTheStateFileWasMovedAway) {
  ASSERT_OK(Create(AriesCluster()));
  const std::string before = Footprint(node(0));
  Process step = Hold("-w nid00001");
  ASSERT_OK(node(0).Shell("mv /run/wireup-aries/node-* /tmp", {.user = kRoot}).status());
  // By the file, this job is the node's only one.
  ASSERT_OK(Srun("-w nid00001", "true", kOtherUser).status());
  ASSERT_TRUE(WaitForLog(node(0), "[2.0] done with "));
  EXPECT_THAT(Footprint(node(0)), HasSubstr("iifname @borrowed drop"));
  ASSERT_OK(node(0).Shell("mv /run/wireup-aries/node-*[0-9] /tmp", {.user = kRoot}).status());
  EXPECT_OK(End(step).status());
  EXPECT_TRUE(ReturnsTo(node(0), before)) << Footprint(node(0));
}

TEST_F(LinuxTest, ADamagedStateFileFailsTheLaunchAndIsKept) {
  ASSERT_OK(Create(AriesCluster()));
  const std::string file = "/run/wireup-aries/node-$(stat -Lc %i /proc/self/ns/net)";
  ASSERT_OK(node(0)
                .Shell("mkdir -p /run/wireup-aries && echo damaged >" + file, {.user = kRoot})
                .status());
  const Result result = Srun("-w nid00001", "echo ran");
  EXPECT_THAT(result.out, IsEmpty());
  EXPECT_THAT(result.err, HasSubstr("cannot isolate the step: /run/wireup-aries/node-"));
  EXPECT_EQ(node(0).Shell("cat " + file, {.user = kRoot}).out, "damaged\n");
}

TEST_F(LinuxTest, NodesWithoutIpv4AreRefused) {
  Options options = AriesCluster();
  options.addresses = Addresses::kIpv6;
  options.programs.emplace_back("slurm_plugins/wireupctl/wireupctl");
  ASSERT_OK(Create(options));
  EXPECT_THAT(node(0).Shell("wireupctl doctor", {.user = kRoot}).out,
              HasSubstr("FAULT  an IPv4 address: this node has only IPv6"));
  const Result result = Srun("", "echo ran");
  EXPECT_THAT(result.out, IsEmpty());
  EXPECT_THAT(result.err, HasSubstr("isolation needs IPv4; switch/job_firewall"));
}

TEST_F(LinuxTest, ASlurmctldWithoutOurPluginNeverMakesAStepRunOpen) {
  Options options = AriesCluster();
  options.login_plugins.emplace();
  options.slurm_conf = {"SwitchType=switch/cray_aries"};  // Slurm's own crashes with DebugFlags.
  options.start_slurm = false;
  ASSERT_OK(Create(options));
  if (cluster_->slurm_version() >= "24.05") {
    GTEST_SKIP() << "this Slurm has no switch/cray_aries of its own to fall back on";
  }
  ASSERT_OK(cluster_->StartSlurm());
  const Result result = Srun("", "echo ran");
  EXPECT_THAT(result.out, IsEmpty());
  // On Slurm 23.11, slurmd already fails to read the request.
  EXPECT_THAT(result.err,
              HasSubstr(cluster_->slurm_version() < "23.11" ? "it must run the same plugin"
                                                            : "launch failed"));
}

TEST_F(LinuxTest, NothingStaysOnANodeEvenIfAProcessEscapes) {
  ASSERT_OK(Create(AriesCluster()));
  const std::string before = Footprint(node(0));
  Process other = Hold("-w nid00001", ":", kOtherUser);
  EXPECT_OK(Srun("-N2", "setsid -f sleep 600 <&- >&- 2>&-").status());
  EXPECT_THAT(Footprint(node(0)), HasSubstr("wujob1"));
  EXPECT_OK(End(other).status());
  EXPECT_TRUE(ReturnsTo(node(0), before)) << Footprint(node(0));
}

TEST_F(LinuxTest, WhatAKilledSlurmstepdLeftIsSweptUp) {
  ASSERT_OK(Create(AriesCluster()));
  for (const int index : {0, 1}) {
    const std::string before = Footprint(node(index));
    const std::string here = "-w " + node(index).name();
    // Its task outlives it, and keeps the namespace alive.
    Process victim = Hold(here, "setsid -f sleep 600 <&- >&- 2>&-");
    ASSERT_OK(node(index).Kill(node(index).Processes("slurmstepd").at(0).pid, SIGKILL));
    ASSERT_TRUE(WaitUntil([&] { return node(index).Processes("slurmstepd").empty(); }));
    ASSERT_THAT(Footprint(node(index)), HasSubstr("wujob"));
    ASSERT_OK(index == 0 ? Srun(here, "true", kOtherUser).status()
                         : cluster_->RestartDaemon(node(index)));
    EXPECT_TRUE(ReturnsTo(node(index), before)) << Footprint(node(index));
    EXPECT_TRUE(WaitForLog(node(index), "sweeping up after step"));
  }
}

TEST_F(LinuxTest, ManyStepsComeAndGoAtOnce) {
  ASSERT_OK(Create(AriesCluster()));
  const std::string before = Footprint(node(0));
  const std::string job = NewJob("-N2");
  const Result result =
      login().Shell(absl::StrCat("for i in {1..6}; do srun ", job,
                                 "-N2 sinfo -h -o %D & srun -N2 sinfo -h -o %D & done; wait"));
  EXPECT_THAT(result.SortedLines(), AllOf(SizeIs(24), Each("3"))) << result;
  EXPECT_TRUE(ReturnsTo(node(0), before)) << Footprint(node(0));
}

TEST_F(LinuxTest, ThePageCacheIsDroppedOnlyOnRequest) {
  ASSERT_OK(Create(AriesCluster()));
  ASSERT_OK(DivertDropCaches(node(0)));
  EXPECT_OK(Srun("-w nid00001", "true").status());
  ASSERT_OK(cluster_->WaitUntilIdle());
  EXPECT_THAT(node(0).ReadFile("/tmp/drop_caches"), IsEmpty());
  ASSERT_OK(cluster_->WriteConfig("wireup.conf", "AriesDropPageCache=yes\n"));
  EXPECT_OK(Srun("-w nid00001", "true").status());
  EXPECT_TRUE(WaitUntil([&] { return node(0).ReadFile("/tmp/drop_caches") == "3"; }));
}

TEST_F(LinuxTest, WireupctlDiagnosesTheNodeAndShowsItsState) {
  Options options = AriesCluster();
  options.programs.emplace_back("slurm_plugins/wireupctl/wireupctl");
  ASSERT_OK(Create(options));
  const Result doctor = node(0).Shell("wireupctl doctor", {.user = kRoot});
  EXPECT_OK(doctor.status());
  EXPECT_THAT(doctor.out, HasSubstr("VXLAN"));
  Process step = Hold("-N2");
  ASSERT_TRUE(step.WaitForOutput("holding\nholding")) << step.err();
  const Result shown =
      node(0).Shell(absl::StrCat("wireupctl show /run/wireup-aries/*[0-9]; wireupctl show ",
                                 kStateDir, "/wireup_aries_ids"),
                    {.user = kRoot});
  EXPECT_THAT(shown.out, AllOf(HasSubstr("nid[00001-00002]"), HasSubstr("1025"))) << shown;

  ASSERT_OK(node(1)
                .Shell("echo 80 >/proc/sys/net/ipv4/ip_unprivileged_port_start", {.user = kRoot})
                .status());
  EXPECT_THAT(node(1).Shell("wireupctl doctor", {.user = kRoot}).out,
              HasSubstr("ip_unprivileged_port_start=1024"));
  EXPECT_THAT(Srun("-w nid00002", "true").err, HasSubstr("ip_unprivileged_port_start=1024"));
}

TEST_F(LinuxTest, StepsAreIsolatedWithEnableStepmgr) {
  Options options = AriesCluster();
  options.slurm_conf.insert(options.slurm_conf.end(),
                            {"SlurmctldParameters=enable_stepmgr", "PrologFlags=Contain"});
  ASSERT_OK(Create(options));
  const std::string job = NewJob("-N2");
  Process server = Serve(job + "-N1 -n1 -w nid00001");
  EXPECT_EQ(Srun(job + "-N1 -n1 -w nid00002", "probe tcp nid00001 7000").out, "reached\n");
  // Earlier releases have no step managers, so there is nothing to report.
  EXPECT_EQ(absl::StrContains(cluster_->Log(login()), "slurmctld manages all steps"),
            cluster_->slurm_version() >= "24.05");
}

}  // namespace
}  // namespace wireup::cluster
