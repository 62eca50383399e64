// The linux backend, on the real kernel.

#include "testing/e2e/federation/fixture.h"

namespace wireup::cluster {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

constexpr char kServe[] =
    "exec window serve $(grep \"^$SLURM_PROCID sni0\" $FEDERATION_TABLE | "
    "cut -d\" \" -f3,4)";

// Whether `user` on `host` gets `text` echoed by port 20000 of `address`.
bool Echoes(const Host& host, User user, const std::string& protocol, const std::string& address,
            const std::string& text, bool expected, const std::string& from_port = "0") {
  const char* patience = expected ? "30000" : "200";
  return host.Run({"window", protocol, address, "20000", text, patience, from_port}, {.user = user})
      .ok();
}

// Another user takes the idle window of a step on `near` and `far`.
void ExpectThatASquatterGetsNothing(const Host& near, const Host& far, const std::string& address) {
  const Process squatter = near.Start({"window", "serve", address, "20000"}, {.user = kOtherUser});
  ASSERT_TRUE(squatter.WaitForOutput("serving"));
  EXPECT_FALSE(Echoes(far, kUser, "tcp", address, "secret", false));
  for (const Host* sender : {&near, &far}) {
    EXPECT_FALSE(Echoes(*sender, kUser, "udp", address, "secret", false));
    EXPECT_FALSE(Echoes(*sender, kUser, "udp", address, std::string(9000, 's'), false));
  }
  EXPECT_EQ(squatter.out(), "serving\n");
}

class LinuxTest : public FederationTest<LinuxTest> {
 public:
  static Options Configuration() {
    return {.nodes = 3,
            .files = {{"federation.conf",
                       "NodeName=nid[00001-00003] AdapterName=sni0 Windows=4\n"
                       "NodeName=nid[00001-00002] AdapterName=sni1 Windows=4 Interface=eth1\n"
                       "NodeName=nid00003 AdapterName=sni1 Windows=4 Address=10.2.0.3\n"}},
            .second_interface = true};
  }

 protected:
  // The tasks run on the nodes 2, 1, 3, 2, 1, 2, 2.
  static constexpr char kUneven[] =
      "-m arbitrary -n7 -w nid00002,nid00001,nid00003,nid00002,nid00001,nid00002,nid00002";

  // Rules and files of the driver's.
  static std::string Remains(const Host& host) {
    return host
        .Shell(
            "nft list tables | grep federation; find /run/wireup -path '*/federation/*' ! -type d "
            "! -name lock -o -name '*.claim'",
            {.user = kRoot})
        .out;
  }
};

TEST_F(LinuxTest, TheTableFollowsSlurmsLayout) {
  const Result result = Srun("-N2 -n3 -m cyclic -w nid00001,nid00002",
                             "[ $SLURM_PROCID = 1 ] || exit 0; cat $FEDERATION_TABLE; "
                             "[ ! -w $FEDERATION_TABLE ] && [ $FEDERATION_KEY -gt 0 ]");
  EXPECT_OK(result.status());
  EXPECT_EQ(result.out,
            "0 sni0 10.1.0.1 20000\n0 sni1 10.2.0.1 24096\n"
            "1 sni0 10.1.0.2 20000\n1 sni1 10.2.0.2 24096\n"
            "2 sni0 10.1.0.1 20001\n2 sni1 10.2.0.1 24097\n");
}

TEST_F(LinuxTest, UnevenRanksExchangeDatagramsOverOneAndTwoAdapters) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
      {"sn_single", {"sni0"}}, {"sni1", {"sni1"}}, {"us,sn_all,bulk_xfer", {"sni0", "sni1"}}};
  for (const auto& [network, adapters] : cases) {
    std::vector<std::string> expected;
    for (int rank = 0; rank < 7; ++rank) {
      for (const std::string& name : adapters) {
        expected.push_back(absl::StrCat(rank, " heard 7 on ", name));
      }
    }
    const Result result = Srun(absl::StrCat(kUneven, " --network=", network), "window exchange");
    EXPECT_EQ(result.SortedLines(), expected) << result;
  }
  EXPECT_THAT(
      Srun(NewJob("-N3 --exclusive") + "-N3 -n7 -m cyclic", "window exchange").SortedLines(),
      SizeIs(14));
  login().Run({"scancel", "--me"});
  ASSERT_OK(cluster_->WaitUntilIdle());
  for (int i = 0; i < 3; ++i) EXPECT_EQ(Remains(node(i)), "");
}

TEST_F(LinuxTest, OnlyTheJobsUserReachesAWindow) {
  const std::string address = node(0).Ipv4Address();
  const std::vector<std::pair<const Host*, User>> outsiders = {{&node(0), kOtherUser},
                                                               {&node(1), kOtherUser},
                                                               {&node(2), kOtherUser},
                                                               {&login(), kOtherUser}};
  const auto expect_outsiders = [&](bool get_through) {
    for (const char* protocol : {"udp", "tcp"}) {
      for (const auto& [host, user] : outsiders) {
        EXPECT_EQ(Echoes(*host, user, protocol, address, "outsider", get_through), get_through)
            << protocol << " of " << user.name << " on " << host->name();
      }
      EXPECT_EQ(Echoes(node(1), kOtherUser, protocol, address, "outsider", get_through, "20000"),
                get_through);
      EXPECT_EQ(Echoes(node(0), kOtherUser, protocol, "127.0.0.1", "outsider", get_through),
                get_through);
    }
  };
  {
    // The same server is open to all in a step without windows.
    Process open = Start("-w nid00001 --network=ip", "exec window serve 0.0.0.0 20000");
    ASSERT_TRUE(open.WaitForOutput("serving")) << open.err();
    expect_outsiders(true);
    open.Signal(SIGTERM);
    open.Wait();
    ASSERT_OK(cluster_->WaitUntilIdle());
  }
  const Process step = Start("-N2 -w nid00001,nid00002",
                             "[ $SLURM_PROCID = 0 ] && exec window serve 0.0.0.0 20000; "
                             "echo idle; sleep 600");
  ASSERT_TRUE(step.WaitForOutput("serving") && step.WaitForOutput("idle")) << step.err();
  expect_outsiders(false);
  EXPECT_TRUE(Echoes(node(1), kUser, "tcp", address, "peer", true));
  EXPECT_TRUE(Echoes(login(), kUser, "tcp", address, "owner", true));
  EXPECT_TRUE(Echoes(node(1), kUser, "udp", address, std::string(9000, 'p'), true));
  EXPECT_TRUE(Echoes(node(0), kUser, "udp", address, "last", true));
  ASSERT_TRUE(step.WaitForOutput("got last"));
  EXPECT_THAT(step.out(), Not(HasSubstr("outsider")));
}

TEST_F(LinuxTest, AnotherUserWhoBindsAnIdleWindowGetsNothing) {
  const Process step = Hold("-N2 -w nid00001,nid00002");
  ASSERT_TRUE(step.WaitForOutput("holding")) << step.err();
  ExpectThatASquatterGetsNothing(node(0), node(1), node(0).Ipv4Address());
}

TEST_F(LinuxTest, AnotherUserCannotSendFromTheWindowOfATaskThatHasEnded) {
  const Process step = Start("-N2 -w nid00001,nid00002",
                             absl::StrCat("[ $SLURM_PROCID = 0 ] && ", kServe, "; echo ended"));
  ASSERT_TRUE(step.WaitForOutput("serving") && step.WaitForOutput("ended")) << step.err();
  ASSERT_TRUE(WaitUntil([] { return Remains(node(1)).empty(); }));
  EXPECT_TRUE(Echoes(node(1), kUser, "udp", "10.1.0.1", "first", true, "20000"));
  for (const char* protocol : {"udp", "tcp"}) {
    EXPECT_FALSE(Echoes(node(1), kOtherUser, protocol, "10.1.0.1", "outsider", false, "20000"));
  }
  EXPECT_TRUE(Echoes(node(1), kUser, "udp", "10.1.0.1", "last", true));
  ASSERT_TRUE(step.WaitForOutput("got last"));
  EXPECT_THAT(step.out(), Not(HasSubstr("outsider")));
}

TEST_F(LinuxTest, UnloadingEndsWhatStillHoldsAWindowAndTheNextStepCanBindIt) {
  Process step = Hold("-w nid00001");
  ASSERT_TRUE(step.WaitForOutput("holding")) << step.err();
  Process holder = node(0).Start({"window", "serve", "10.1.0.1", "20000"});
  Process bystander = node(0).Start({"window", "serve", "10.1.0.1", "20001"});
  Process service = node(0).Start({"window", "serve", "10.2.0.1", "24096"}, {.user = kRoot});
  for (const Process* server : {&holder, &bystander, &service})
    ASSERT_TRUE(server->WaitForOutput("serving"));
  EXPECT_TRUE(Echoes(node(0), kUser, "tcp", "10.1.0.1", "leaves a connection", true));
  step.CloseInput();
  EXPECT_OK(step.Wait().status());
  EXPECT_EQ(holder.Wait().exit_code, 128 + SIGKILL);

  ASSERT_OK(cluster_->WaitUntilIdle());
  EXPECT_TRUE(bystander.running() && service.running());
  const Process next = Start("-w nid00001", kServe);
  EXPECT_TRUE(next.WaitForOutput("serving")) << next.err();
}

TEST_F(LinuxTest, ASparePortReplacesAWindowThatAnotherProgramHolds) {
  const Process other =
      node(0).Start({"window", "serve", "0.0.0.0", "20001"}, {.user = kOtherUser});
  ASSERT_TRUE(other.WaitForOutput("serving"));
  // No task sends before the first node has loaded its table.
  const Result result = Srun(
      "-N2 -n6 --ntasks-per-node=3 -w nid00001,nid00002",
      "touch up.$SLURMD_NODENAME; until [ -e up.nid00001 ]; do sleep 0.1; done; window exchange");
  EXPECT_THAT(result.SortedLines(),
              ::testing::AllOf(SizeIs(12), ::testing::Each(HasSubstr("heard 6"))))
      << result;
  EXPECT_TRUE(WaitForLog(node(0), "holds port 20001, so port 24095 takes its place"));
  ASSERT_OK(cluster_->WaitUntilIdle());

  const Process step = Start("-N2 -n4 --ntasks-per-node=2 -w nid00001,nid00002",
                             absl::StrCat("[ $SLURM_PROCID = 1 ] && ", kServe, "; sleep 600"));
  ASSERT_TRUE(step.WaitForOutput("serving")) << step.err();
  EXPECT_OK(node(1).Run({"window", "tcp", "10.1.0.1", "20001", "stream", "30000"}).status());
  EXPECT_OK(node(1)
                .Run({"window", "udp", "10.1.0.1", "20001", std::string(9000, 'p'), "30000"})
                .status());
  EXPECT_TRUE(step.WaitForOutput("got stream"));
  login().Run({"scancel", "--me"});
  ASSERT_OK(cluster_->WaitUntilIdle());
  EXPECT_EQ(Remains(node(0)), "");
  EXPECT_TRUE(other.running());
  EXPECT_EQ(other.out(), "serving\n");
}

TEST_F(LinuxTest, AWindowStaysGuardedAcrossAFlushAndANewService) {
  const Process step = Start("-w nid00001 --network=sni0", kServe);
  ASSERT_TRUE(step.WaitForOutput("serving")) << step.err();
  ASSERT_OK(node(0).Shell("nft flush ruleset", {.user = kRoot}).status());
  EXPECT_FALSE(Echoes(node(0), kOtherUser, "tcp", "10.1.0.1", "outsider", false));
  ASSERT_OK(cluster_->StartGuard(node(0)));
  EXPECT_FALSE(Echoes(node(0), kOtherUser, "tcp", "10.1.0.1", "outsider", false));
  EXPECT_TRUE(Echoes(node(0), kUser, "tcp", "10.1.0.1", "owner", true));
}

TEST_F(LinuxTest, TheNextStepSweepsUpAfterAKilledSlurmstepd) {
  {
    const Process step = Start("-w nid00001", kServe);
    ASSERT_TRUE(step.WaitForOutput("serving")) << step.err();
    for (const ProcessInfo& manager : node(0).Processes("slurmstepd")) {
      ASSERT_OK(node(0).Kill(manager.pid, SIGKILL));
    }
    login().Run({"scancel", "--me"});
    ASSERT_OK(cluster_->WaitUntilIdle());
  }
  EXPECT_THAT(Remains(node(0)), HasSubstr("windows.20000.claim"));
  EXPECT_EQ(Srun("-w nid00001 --network=sn_single", "window exchange").out, "0 heard 1 on sni0\n");
  ASSERT_OK(cluster_->WaitUntilIdle());
  EXPECT_EQ(Remains(node(0)), "");
  EXPECT_THAT(node(0).Processes("window"), IsEmpty());
}

TEST_F(LinuxTest, AStepWaitsForWindowsUnlessItCanNeverFit) {
  const std::string job = NewJob("-w nid00001 -n8");
  const Result refused = Srun(job + "-n5", "echo ran");
  EXPECT_FALSE(refused.ok());
  EXPECT_EQ(refused.out, "");
  EXPECT_THAT(refused.err, HasSubstr("5 tasks on node nid00001, whose sni0 has only 4 windows"));
  EXPECT_EQ(Srun(job + "-n5 --network=ip", "echo -n ${FEDERATION_KEY-x}").out, "xxxxx");

  Process first = Hold(job + "-n3");
  ASSERT_TRUE(first.WaitForOutput("holding")) << first.err();
  Process second = Start(job + "-n2", "echo ran");
  ASSERT_TRUE(WaitForLog(login(), "too few windows are free on sni0 of node nid00001"));
  EXPECT_EQ(second.out(), "");
  if (cluster_->slurm_version() >= "25.11") {
    EXPECT_THAT(second.Wait().err, HasSubstr("cannot make a step wait for the network"));
    return;
  }
  first.CloseInput();
  // Left to itself, srun would not ask again for a minute.
  EXPECT_EQ(second.Wait(absl::Seconds(55)).out, "ran\nran\n");
}

TEST_F(LinuxTest, ANodeThatIsNotAsDeclaredSaysSo) {
  ASSERT_OK(node(2).Shell("ip link set eth1 down", {.user = kRoot}).status());
  const Result result = Srun("-w nid00003", "echo ran");
  ASSERT_OK(node(2).Shell("ip link set eth1 up", {.user = kRoot}).status());
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err,
              HasSubstr("sni1 is not as declared: no interface that is up has 10.2.0.3"));
  EXPECT_EQ(Remains(node(2)), "");
}

TEST_F(LinuxTest, ACleanStartOfSlurmdFreesEveryWindow) {
  ASSERT_OK(Srun("-w nid00002", "true").status());
  // As if slurmstepd had died between loading a table and noting it.
  ASSERT_OK(node(1)
                .Shell("ln -s 9 /run/wireup/federation/nid00002/port.24097 && "
                       "nft add table inet wireup_federation_24097",
                       {.user = kRoot})
                .status());
  ASSERT_OK(cluster_->WaitUntilIdle());
  cluster_->StopDaemon(node(1));
  ASSERT_OK(cluster_->StartDaemon(node(1), {"-c"}));
  EXPECT_TRUE(WaitUntil([] { return Remains(node(1)).empty(); })) << Remains(node(1));
}

TEST_F(LinuxTest, WireupctlShowsTheFilesOfARunningStep) {
  const Process step = Hold("-w nid00002");
  ASSERT_TRUE(step.WaitForOutput("holding")) << step.err();
  const RunOptions root = {.user = kRoot};
  EXPECT_THAT(login().Shell("wireupctl show /mnt/state/federation/step.*", root).out,
              HasSubstr("nid00002"));
  EXPECT_THAT(node(1).Shell("wireupctl show --json /run/wireup/federation/*/*.lease", root).out,
              HasSubstr("federation-lease"));
  const Result doctor = node(1).Run({"wireupctl", "doctor"}, root);
  EXPECT_OK(doctor.status());
  EXPECT_THAT(doctor.out, HasSubstr("linux"));
}

// One node is declared in slurm.conf, as configless Slurm needs, and the other on a bad line.
class BadSettingsTest : public FederationTest<BadSettingsTest> {
 public:
  static Options Configuration() {
    return {.slurm_conf = {"#@federation.conf NodeName=nid00001 AdapterName=sni0 Windows=1",
                           "MpiParams=ports=20000-20100", "PreemptMode=GANG"},
            .files = {{"federation.conf", "NodeName=nid00002 AdapterName=sni0 Windwos=4\n"},
                      {"wireup.conf", "FederationFirstPort=low\nPimFenceWarning=30\n"}}};
  }
};

TEST_F(BadSettingsTest, OnlyTheStepsThatNeedABadLineFail) {
  ASSERT_OK(login().Run({"scontrol", "reconfigure"}, {.user = kRoot}).status());
  EXPECT_EQ(Srun("-w nid00001", "window exchange").out, "0 heard 1 on sni0\n");
  EXPECT_THAT(Srun("-w nid00002", "true").err, HasSubstr("federation.conf:1: Windwos=4"));
  EXPECT_THAT(cluster_->Log(login()), HasSubstr("wireup.conf:1: FederationFirstPort=low"));
  EXPECT_THAT(node(0).Run({"wireupctl", "doctor"}).out, HasSubstr("Windwos"));
}

TEST_F(BadSettingsTest, TheDoctorFindsOverlappingPortsAndTooFewWindowsForSuspendedJobs) {
  ASSERT_OK(cluster_->WriteConfig("federation.conf", ""));
  const Result doctor = node(0).Run({"wireupctl", "doctor"}, {.user = kRoot});
  EXPECT_THAT(doctor.out, HasSubstr("overlap the driver's 20000-20000"));
  EXPECT_THAT(doctor.out, HasSubstr("a suspended job keeps its share"));
}

class Ipv6Test : public FederationTest<Ipv6Test> {
 public:
  static Options Configuration() {
    return {.files = {{"federation.conf", "NodeName=nid[00001-00002] AdapterName=sni0 Windows=4"}},
            .second_interface = true,
            .addresses = Addresses::kIpv6};
  }
};

TEST_F(Ipv6Test, WindowsWorkAndAreGuarded) {
  EXPECT_THAT(Srun("-N2 -n3 -m cyclic", "window exchange").SortedLines(),
              ElementsAre("0 heard 3 on sni0", "1 heard 3 on sni0", "2 heard 3 on sni0"));
  ASSERT_OK(cluster_->WaitUntilIdle());
  const Process step =
      Start("-N2", absl::StrCat("[ $SLURM_PROCID = 1 ] && ", kServe, "; echo idle; sleep 600"));
  ASSERT_TRUE(step.WaitForOutput("serving") && step.WaitForOutput("idle")) << step.err();
  const std::string address = node(1).Ipv6Address();
  EXPECT_TRUE(Echoes(node(0), kUser, "udp", address, std::string(9000, 'p'), true));
  EXPECT_FALSE(Echoes(node(0), kOtherUser, "udp", address, "outsider", false));
  EXPECT_FALSE(Echoes(login(), kOtherUser, "tcp", address, "outsider", false));
  ExpectThatASquatterGetsNothing(node(0), node(1), node(0).Ipv6Address());
}

TEST_F(Ipv6Test, TheLinesFromDiscoverDeclareTheCluster) {
  EXPECT_THAT(node(0).Run({"wireupctl", "discover"}).out,
              ::testing::MatchesRegex("NodeName=nid00001 AdapterName=sni0 Windows=[0-9]+ "
                                      "Interface=eth0 Address=fd00:1::1\n"));
  std::string lines;
  for (int i = 0; i < 2; ++i) lines += node(i).Run({"wireupctl", "discover", "eth1", "eth0"}).out;
  ASSERT_OK(cluster_->WriteConfig("federation.conf", lines));
  ASSERT_OK(login().Run({"scontrol", "reconfigure"}, {.user = kRoot}).status());
  const Result result = Srun("-N2", "window exchange && grep -o \"1 sni0.*\" $FEDERATION_TABLE");
  EXPECT_OK(result.status());
  EXPECT_THAT(result.out, HasSubstr("1 heard 2 on sni1"));
  EXPECT_THAT(result.out, HasSubstr("1 sni0 fd00:2::2 20000"));
}

class ContainerTest : public FederationTest<ContainerTest> {
 public:
  static Options Configuration() {
    return {.plugins = {kFederationPlugin, "slurm_plugins/job_container_cncu.so"},
            .slurm_conf = {"JobContainerType=job_container/cncu", "PrologFlags=Contain",
                           "SchedulerType=sched/backfill", "SchedulerParameters=bf_interval=1"},
            .files = {{"federation.conf", "NodeName=nid[00001-00002] AdapterName=sni0 Windows=4"}}};
  }
};

TEST_F(ContainerTest, TheTableIsReadableInsideTheJobsContainer) {
  for (int i = 0; i < 2; ++i) ASSERT_OK(node(i).WriteFile("/tmp/outside", ""));
  EXPECT_THAT(Srun("-N2", "[ ! -e /tmp/outside ] && window exchange").SortedLines(),
              ElementsAre("0 heard 2 on sni0", "1 heard 2 on sni0"));
}

TEST_F(ContainerTest, EachComponentOfAHeterogeneousStepHasItsOwnTable) {
  const std::string own_line = "grep ^$SLURM_PROCID $FEDERATION_TABLE";
  const Result result = login().Run({"srun", "-w", "nid00001", "-n2", "bash", "-c", own_line, ":",
                                     "-w", "nid00002", "-n1", "bash", "-c", own_line});
  EXPECT_THAT(result.SortedLines(), ElementsAre("0 sni0 10.1.0.1 20000", "1 sni0 10.1.0.1 20001",
                                                "2 sni0 10.1.0.2 20000"))
      << result;
}

}  // namespace
}  // namespace wireup::cluster
