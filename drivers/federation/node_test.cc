// A node's side of the driver, on the stand-in for libntbl. What the linux backend asks of the
// kernel is tested in testing/e2e/federation.

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "common/file.h"
#include "drivers/federation/describe.h"
#include "drivers/federation/diagnose.h"
#include "drivers/federation/driver.h"
#include "drivers/federation/linux/interfaces.h"
#include "testing/captured_log.h"
#include "testing/fake_clock.h"
#include "testing/standins/ntbl/hardware.h"
#include "testing/status_matchers.h"
#include "testing/temp_directory.h"

namespace wireup::federation {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::SizeIs;
namespace standin = ntbl_standin;

constexpr char kDeclaration[] =
    "NodeName=n[1-2] AdapterName=sni[0-1] WindowIds=16-23 Lid=10,20,11,21 NetworkId=1,2";

// This is n1. It runs the tasks 0 and 2 of three.
class NodeTest : public ::testing::Test {
 protected:
  void SetUp() override {
    setenv(standin::kDirectoryVariable, hardware_.directory().c_str(), 1);
    hardware_.Add("sni0", 10, 1, 16, 8);
    hardware_.Add("sni1", 20, 2, 16, 8);
    host_.configuration_directory = host_.state_directory = directory_.path();
    host_.settings = Settings::Parse("FederationDirectory=" + directory_.Path("run")).value();
    host_.node_name = "n1";
    Declare(kDeclaration);
    ASSERT_OK_AND_ASSIGN(controller_, driver_->StartController(host_, true));
  }

  void Declare(absl::string_view text) { directory_.Write("federation.conf", text); }

  std::string Allocate(const std::string& network = "") {
    return controller_->Allocate({.network = network, .layout = launch_.layout}).value();
  }

  absl::StatusOr<std::unique_ptr<SwitchStep>> Start(const std::string& job_info) {
    ++launch_.step_id;
    return driver_->StartStep(host_, launch_, job_info);
  }

  std::vector<std::string> Files() { return ListDirectory(directory_.Path("run/n1")).value(); }
  int64_t SecondsSlept() { return absl::ToInt64Seconds(clock_.Monotonic()); }

  CapturedLog log_;
  TempDirectory directory_;
  standin::Hardware hardware_{directory_.Path("hardware")};
  FakeClock clock_;
  std::unique_ptr<SwitchDriver> driver_ = NewFederationDriver(clock_);
  SwitchHost host_;
  NodeStep launch_ = {.uid = 1000, .manager_pid = 99, .layout = {{"n1", "n2"}, {{0, 2}, {1}}}};
  std::unique_ptr<SwitchController> controller_;
};

TEST_F(NodeTest, LoadsEachWholeTableAndUnloadsItsOwnWindows) {
  ASSERT_OK_AND_ASSIGN(const auto step, Start(Allocate()));
  const std::string step_text = " uid=1000 key=1 \"slurm federation driver key=1\" ";
  EXPECT_THAT(hardware_.Calls("load"),
              ElementsAre("load_table sni0 network=1" + step_text + "0:10:16 1:11:16 2:10:17",
                          "load_table sni1 network=2" + step_text + "0:20:16 1:21:16 2:20:17"));
  Environment environment = step->TaskEnvironment();
  EXPECT_EQ(environment["FEDERATION_KEY"], "1");
  EXPECT_THAT(ReadFile(environment["FEDERATION_TABLE"], 4096),
              IsOkAndHolds("0 sni0 10 16\n0 sni1 20 16\n1 sni0 11 16\n1 sni1 21 16\n"
                           "2 sni0 10 17\n2 sni1 20 17\n"));
  const std::string lease = ReadFile(directory_.Path("run/n1/0.1.1.lease"), 4096).value();
  EXPECT_THAT(ReportAsText(DescribeState(lease).value()), HasSubstr("backend: vendor"));

  ASSERT_OK(step->Finish());
  EXPECT_THAT(hardware_.Calls("unload"), SizeIs(4));
  EXPECT_THAT(hardware_.Calls("clean"), IsEmpty());
  EXPECT_THAT(hardware_.Keys("sni1"), IsEmpty());
  EXPECT_THAT(Files(), ElementsAre("lock"));
  EXPECT_EQ(SecondsSlept(), 0);
}

TEST_F(NodeTest, AStepWithoutWindowsNeedsNothing) {
  const std::string job_info = Allocate("ip");
  EXPECT_EQ(job_info, driver_->EmptyJobInfo());
  Declare("");
  ASSERT_OK_AND_ASSIGN(const auto step, Start(job_info));
  EXPECT_THAT(step->TaskEnvironment(), IsEmpty());
  EXPECT_OK(step->Finish());
  EXPECT_THAT(hardware_.Calls(), IsEmpty());
}

TEST_F(NodeTest, SkipsExactlyOneJobInfoAndRefusesEveryTruncation) {
  const std::string job_info = Allocate();
  const std::string followed = job_info + "rest";
  PackReader reader(followed);
  driver_->SkipJobInfo(reader);
  EXPECT_EQ(reader.remaining(), 4);
  for (size_t size = 0; size < job_info.size(); ++size) {
    EXPECT_THAT(Start(job_info.substr(0, size)), HasCode(absl::StatusCode::kDataLoss)) << size;
  }
}

TEST_F(NodeTest, PollsAgainWhenTheQueryItselfFails) {
  hardware_.Fail("query_window", "sni0", standin::kEio, 14);
  EXPECT_OK(Start(Allocate()));
  EXPECT_EQ(SecondsSlept(), 14);
  hardware_.Fail("query_window", "sni0", 99);
  EXPECT_THAT(Start(Allocate()), FailsWith("ntbl_query_window on sni0: unknown status 99"));
}

TEST_F(NodeTest, GivesUpOnAnotherStepsWindowsAndLeavesThemAlone) {
  hardware_.SetWindow("sni1", 16, {standin::kActive, 77});
  hardware_.SetWindow("sni1", 17, {standin::kLoaded, 77});
  EXPECT_THAT(Start(Allocate()), FailsWith("window 16 of sni1: it is in ACTIVE_STATE"));
  EXPECT_THAT(hardware_.Calls("query_window sni1 window=16"), SizeIs(15));
  EXPECT_THAT(hardware_.Calls("query_window sni1 window=17"), SizeIs(2));
  EXPECT_EQ(SecondsSlept(), 17);
  EXPECT_THAT(hardware_.Keys("sni0"), IsEmpty());
  EXPECT_THAT(hardware_.Keys("sni1"), ElementsAre(Pair(16, 77), Pair(17, 77)));
}

TEST_F(NodeTest, UnloadsTheFirstTableWhenTheSecondFails) {
  hardware_.Fail("load_table", "sni1", standin::kEio);
  EXPECT_THAT(Start(Allocate()), FailsWith("ntbl_load_table on sni1: EIO"));
  EXPECT_THAT(hardware_.Calls("unload"), ElementsAre("unload_window sni0 key=1 window=16",
                                                     "unload_window sni0 key=1 window=17"));
  EXPECT_THAT(Files(), ElementsAre("lock"));
}

TEST_F(NodeTest, ChecksEachAdapterForRoomForBulkTransfer) {
  for (int i = 0; i < 3; ++i) hardware_.SetWindow("sni1", 30 + i, {standin::kLoaded, 70 + i, true});
  ASSERT_OK_AND_ASSIGN(const auto fourth, Start(Allocate("bulk_xfer")));
  EXPECT_THAT(hardware_.Calls("load_table_rdma"), SizeIs(2));
  EXPECT_THAT(Start(Allocate("bulk_xfer")), FailsWith("4 steps already use bulk transfer on sni1"));
  hardware_.Fail("load_table_rdma", "sni0", standin::kNoRdma);
  EXPECT_THAT(Start(Allocate("bulk_xfer")), FailsWith("NO_RDMA_AVAIL"));
  hardware_.Fail("rdma_jobs", "sni0", standin::kEio);
  EXPECT_THAT(Start(Allocate("bulk_xfer")), FailsWith("ntbl_rdma_jobs on sni0: EIO"));
}

TEST_F(NodeTest, CleansAWindowThatIsStillInUse) {
  ASSERT_OK_AND_ASSIGN(const auto step, Start(Allocate()));
  hardware_.SetWindow("sni0", 17, {standin::kActive, 1});
  EXPECT_OK(step->Finish());
  EXPECT_THAT(hardware_.Calls("clean"), ElementsAre("clean_window sni0 window=17"));
  EXPECT_EQ(SecondsSlept(), 0);
}

TEST_F(NodeTest, TriesEveryWindowAndLeavesThoseThatResistToTheNextStep) {
  const std::string job_info = Allocate();
  ASSERT_OK_AND_ASSIGN(auto step, Start(job_info));
  hardware_.Fail("unload_window", "sni0", standin::kEio, 17);
  hardware_.Fail("clean_window", "sni0", standin::kEio, 17);
  EXPECT_THAT(step->Finish(), FailsWith("cannot unload: window 16 of sni0"));
  EXPECT_THAT(hardware_.Calls("clean_window sni0 window=16"), SizeIs(15));
  EXPECT_THAT(hardware_.Calls("clean_window sni0 window=17"), SizeIs(2));
  EXPECT_EQ(SecondsSlept(), 17);
  EXPECT_THAT(hardware_.Keys("sni1"), IsEmpty());

  step.reset();
  ASSERT_OK(controller_->Release(job_info));
  EXPECT_OK(Start(Allocate()));
  EXPECT_THAT(hardware_.Keys("sni0"), ElementsAre(Pair(16, 2), Pair(17, 2)));
}

TEST_F(NodeTest, SweepsUpAfterADeadProcessButNotAfterALiveOne) {
  ASSERT_OK_AND_ASSIGN(const auto alive, Start(Allocate()));
  ASSERT_OK(Start(Allocate()));
  ASSERT_OK(driver_->StartNode(host_, /*clean=*/false));
  EXPECT_THAT(hardware_.Keys("sni0"), ElementsAre(Pair(16, 1), Pair(17, 1)));
  EXPECT_THAT(Files(), ElementsAre("0.1.1.lease", "0.1.1.lock", "0.1.1.table", "lock"));
}

TEST_F(NodeTest, ASweepSparesAWindowThatALiveStepHasLoadedSince) {
  const std::string job_info = Allocate();
  ASSERT_OK_AND_ASSIGN(auto first, Start(job_info));
  ASSERT_OK(controller_->Release(job_info));
  hardware_.Add("sni0", 10, 1, 16, 8);
  ASSERT_OK_AND_ASSIGN(const auto second, Start(Allocate("sni0")));
  first.reset();
  ASSERT_OK(driver_->StartNode(host_, /*clean=*/false));
  EXPECT_THAT(hardware_.Keys("sni0"), ElementsAre(Pair(16, 2), Pair(17, 2)));
  EXPECT_THAT(hardware_.Keys("sni1"), IsEmpty());
}

TEST_F(NodeTest, NothingIsLoadedBeforeItIsRecorded) {
  ASSERT_OK(MakeDirectories(directory_.Path("run/n1/0.1.1.lease.new")));
  EXPECT_THAT(Start(Allocate()), FailsWith("cannot save"));
  EXPECT_THAT(hardware_.Calls("load"), IsEmpty());
}

TEST_F(NodeTest, AStepWithoutWindowsSweepsToo) {
  ASSERT_OK(Start(Allocate()));
  ASSERT_OK(Start(Allocate("ip")));
  EXPECT_THAT(hardware_.Keys("sni0"), IsEmpty());
  EXPECT_THAT(Files(), ElementsAre("lock"));
}

TEST_F(NodeTest, ALiveStepsDamagedRecordIsReportedAndStopsNoSweep) {
  ASSERT_OK_AND_ASSIGN(const auto alive, Start(Allocate()));
  ASSERT_OK(Start(Allocate()));
  const std::string damaged = directory_.Write("run/n1/0.1.1.lease", "damaged");
  ASSERT_OK(driver_->StartNode(host_, /*clean=*/false));
  EXPECT_THAT(log_.text(), HasSubstr(damaged));
  EXPECT_THAT(hardware_.Keys("sni0"), ElementsAre(Pair(16, 1), Pair(17, 1)));
}

TEST_F(NodeTest, ACleanStartCleansTheConfiguredAdaptersDespiteErrors) {
  Declare("AdapterName=gone,ib0");
  hardware_.Add("ib0", 1, 1, 0, 2);
  hardware_.SetWindow("ib0", 0, {standin::kDisabled});
  hardware_.SetWindow("ib0", 1, {standin::kActive, 5});
  hardware_.SetWindow("sni0", 16, {standin::kActive, 5});
  EXPECT_OK(driver_->StartNode(host_, /*clean=*/true));
  EXPECT_THAT(hardware_.Keys("ib0"), ElementsAre(Pair(0, 0)));
  EXPECT_THAT(hardware_.Keys("sni0"), SizeIs(1));
}

TEST_F(NodeTest, ChecksTheDeclarationAgainstTheHardwareBeforeAnyLoad) {
  const std::string job_info = Allocate();
  hardware_.Add("sni1", 99, 2, 16, 8);
  EXPECT_THAT(Start(job_info), FailsWith("sni1 is declared with Lid=20 but has 99"));
  hardware_.Add("sni1", 20, 9, 16, 8);
  EXPECT_THAT(Start(job_info), FailsWith("NetworkId=2 but has 9"));
  hardware_.Add("sni1", 20, 2, 16, 1);
  EXPECT_THAT(Start(job_info), FailsWith("sni1 has no window 17"));
  ASSERT_OK(RemoveFile(hardware_.directory() + "/adapter.sni1"));
  EXPECT_THAT(Start(job_info), FailsWith("on sni1: EADAPTER"));
  EXPECT_THAT(hardware_.Calls("load"), IsEmpty());
}

TEST_F(NodeTest, ChecksTheTableAgainstItsOwnConfigurationAndTasks) {
  const std::string job_info = Allocate();
  Declare("AdapterName=sni0");
  EXPECT_THAT(Start(job_info), FailsWith("whether it has an adapter sni1"));
  Declare("AdapterName=sni1,sni0");
  EXPECT_THAT(Start(job_info), FailsWith("the order of its adapters"));
  Declare("NodeName=n1 AdapterName=sni[0-1] WindowIds=16");
  EXPECT_THAT(Start(job_info), FailsWith("disagree about window 17 of sni0"));
  Declare("AdapterName=sni[0-1]");
  launch_.layout.task_ids[0] = {0};
  EXPECT_THAT(Start(job_info), FailsWith("other tasks than those launched on n1"));
  launch_.layout.task_ids[0] = {2, 0};
  EXPECT_OK(Start(job_info));
}

TEST_F(NodeTest, RefusesALibraryOfAnotherVersion) {
  hardware_.Fail("version", "", 1);
  EXPECT_THAT(driver_->StartNode(host_, true), FailsWith("libntbl has version"));
  EXPECT_THAT(Start(Allocate()), FailsWith("libntbl has version"));
  const Diagnosis diagnosis = Diagnose(host_.settings, directory_.path()).value();
  EXPECT_EQ(diagnosis.backend, "vendor");
  EXPECT_THAT(diagnosis.checks.at(0).result, FailsWith("libntbl has version"));
}

TEST_F(NodeTest, PutsTheUmaskBack) {
  const mode_t before = umask(027);
  EXPECT_OK(driver_->StartNode(host_, /*clean=*/true));
  EXPECT_OK(Start(Allocate()).value()->Finish());
  hardware_.Fail("load_table", "sni1", standin::kEio);
  EXPECT_FALSE(Start(Allocate()).ok());
  EXPECT_EQ(umask(before), 027);
}

TEST_F(NodeTest, DiscoveryLeavesOutWindowsThatCannotBeUsed) {
  hardware_.SetWindow("sni0", 17, {standin::kDisabled});
  hardware_.SetWindow("sni0", 18, {standin::kBusy});
  hardware_.SetWindow("sni0", 19, {standin::kActive, 3});
  const std::string first = "NodeName=n1 AdapterName=sni0 WindowIds=16,19-23 Lid=10 NetworkId=1\n";
  EXPECT_THAT(
      Discover({}, "n1", "n1", {}),
      IsOkAndHolds(first + "NodeName=n1 AdapterName=sni1 WindowIds=16-23 Lid=20 NetworkId=2\n"));
  ASSERT_OK(RemoveFile(hardware_.directory() + "/adapter.sni1"));
  EXPECT_THAT(Discover({}, "n1", "n1", {}), IsOkAndHolds(first));
  EXPECT_THAT(Discover({}, "n1", "n1", {"sni1"}), FailsWith("EADAPTER"));
}

TEST_F(NodeTest, AStatusListOfTheWrongLengthIsAnError) {
  for (const int surplus : {-1, 1}) {
    standin::Adapter adapter = hardware_.Get("sni0").value();
    adapter.surplus_states = surplus;
    hardware_.Set("sni0", adapter);
    EXPECT_THAT(Discover({}, "n1", "n1", {}), FailsWith("has 8 windows, but reports the states"));
  }
}

proto::StepNode NodeAt(const char* slurm_address, const char* interface, const char* address = "") {
  proto::StepNode node;
  node.set_slurm_address(slurm_address);
  node.add_endpoints()->set_interface(interface);
  node.mutable_endpoints(0)->set_address(address);
  return node;
}

// Where `self` takes `peer` to be.
absl::StatusOr<std::string> Locate(const proto::StepNode& self, const proto::StepNode& peer) {
  const auto on = [](const char* name, const char* address, uint8_t prefix_length) {
    return Interface{name, net::IpAddress::Parse(address).value(), prefix_length, name};
  };
  const std::vector<Interface> interfaces = {on("lo", "127.0.0.1", 8), on("eth0", "10.1.0.5", 24),
                                             on("eth1", "fd00::5", 16), on("eth1", "10.2.0.5", 16),
                                             on("eth2", "10.3.0.9", 24)};
  ASSIGN_OR_RETURN(const Interface own, FindInterface(interfaces, self, 0));
  ASSIGN_OR_RETURN(const net::IpAddress address, PeerAddress(own, self, peer, 0));
  return own.label + " " + address.text();
}

TEST(InterfacesTest, FindsPeersByTheirSlurmOrDeclaredAddress) {
  const proto::StepNode peer = NodeAt("10.9.9.9", "");
  EXPECT_THAT(Locate(NodeAt("10.1.0.5", ""), peer), IsOkAndHolds("eth0 10.9.9.9"));
  EXPECT_THAT(Locate(NodeAt("127.0.1.1", ""), peer), IsOkAndHolds("lo 10.9.9.9"));
  EXPECT_THAT(Locate(NodeAt("", "", "fd00::5"), NodeAt("", "", "fd00::6")),
              IsOkAndHolds("eth1 fd00::6"));
  EXPECT_THAT(Locate(NodeAt("10.1.0.6", ""), peer), FailsWith("no interface that is up has"));
  EXPECT_THAT(Locate(NodeAt("", "eth0", "10.2.0.5"), peer), FailsWith("is on eth1, not on eth0"));
  EXPECT_THAT(Locate(NodeAt("", "", "fd00::5"), peer), FailsWith("either IPv4 or IPv6"));
  EXPECT_THAT(Locate(NodeAt("10.1.0.5", ""), NodeAt("", "", "1.2.3.4 }")),
              FailsWith("not an IP address"));
}

TEST(InterfacesTest, AnInterfaceAloneServesWhereAddressesEndAlike) {
  EXPECT_THAT(Locate(NodeAt("10.1.0.5", "eth0"), NodeAt("10.9.9.9", "eth0")),
              IsOkAndHolds("eth0 10.9.9.9"));
  EXPECT_THAT(Locate(NodeAt("10.1.0.5", "eth1"), NodeAt("10.1.3.7", "eth1")),
              IsOkAndHolds("eth1 10.2.3.7"));
  EXPECT_THAT(Locate(NodeAt("10.1.0.5", "eth1"), NodeAt("10.9.0.5", "eth1")),
              FailsWith("in another network"));
  EXPECT_THAT(Locate(NodeAt("10.1.0.5", "eth2"), NodeAt("10.1.0.6", "eth2")),
              FailsWith("must be declared with Address"));
  EXPECT_THAT(Locate(NodeAt("10.1.0.5", "eth3"), NodeAt("10.1.0.6", "eth3")),
              FailsWith("no interface eth3"));
}

}  // namespace
}  // namespace wireup::federation
