// The driver's encodings and arithmetic.

#include "common/file.h"
#include "drivers/aries/describe.h"
#include "drivers/aries/job_info.h"
#include "drivers/aries/linux/network_ids.h"
#include "drivers/aries/node.h"
#include "drivers/aries/options.h"
#include "drivers/aries/vendor/placement.h"
#include "testing/hex.h"
#include "testing/status_matchers.h"
#include "testing/temp_directory.h"

namespace wireup::aries {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;
using ::testing::Not;
using ::testing::Pair;
using ::testing::SizeIs;

std::string ExampleBytes() {
  return Hex(
      "cafecafe"
      "00000002"
      "00000002000000053132333400000000053536373800"
      "000000020000000700000008"
      "00000003000003e8");
}

std::string ExampleWith(size_t offset, absl::string_view hex) {
  const std::string bytes = Hex(hex);
  return ExampleBytes().replace(offset, bytes.size(), bytes);
}

TEST(JobInfoTest, HasTheBytesOfSlurmsOwnDriver) {
  const StepCookies info = {.cookies = {.values = {"1234", "5678"}, .ids = {7, 8}},
                            .apid = Apid(1000, 3)};
  ASSERT_THAT(ExampleBytes(), SizeIs(50));
  EXPECT_THAT(DecodeJobInfo(ExampleBytes()), IsOkAndHolds(info));
  EXPECT_EQ(EncodeJobInfo(info), ExampleBytes());
}

TEST(JobInfoTest, MayHaveNoCookiesOrBeAbsent) {
  const std::string bare = EncodeJobInfo(StepCookies{.apid = 5});
  EXPECT_THAT(bare, SizeIs(24));
  EXPECT_THAT(DecodeJobInfo(bare), IsOkAndHolds(StepCookies{.apid = 5}));
  EXPECT_EQ(EncodeJobInfo(std::nullopt), "\xde\xaf\xde\xaf");
  EXPECT_THAT(DecodeJobInfo("\xde\xaf\xde\xaf"), IsOkAndHolds(std::nullopt));
}

TEST(JobInfoTest, RefusesAnUnknownMagic) {
  EXPECT_THAT(DecodeJobInfo(ExampleWith(0, "cafebabe")), FailsWith("unknown magic 0xcafebabe"));
}

TEST(JobInfoTest, RefusesWrongCountsAndEveryTruncation) {
  EXPECT_THAT(DecodeJobInfo(ExampleWith(4, "00000003")), FailsWith("do not match their count"));
  EXPECT_THAT(DecodeJobInfo(ExampleWith(30, "00000001")), FailsWith("the ids do not match"));
  for (size_t size = 0; size < ExampleBytes().size(); ++size) {
    EXPECT_THAT(DecodeJobInfo(ExampleBytes().substr(0, size)), FailsWith("bad job info")) << size;
  }
  EXPECT_THAT(DecodeJobInfo(ExampleBytes() + "x"), FailsWith("bad job info"));
}

TEST(JobInfoTest, RefusesHugeCountsAndUnusableCookies) {
  EXPECT_THAT(DecodeJobInfo(ExampleWith(4, "ffffffffffffffff")), FailsWith("more than 16 cookies"));
  EXPECT_THAT(DecodeJobInfo(ExampleWith(12, "ffffffff")), FailsWith("bad job info"));
  const std::string null_cookie = ExampleBytes().replace(12, 9, std::string(4, '\0'));
  EXPECT_THAT(DecodeJobInfo(null_cookie), FailsWith("a cookie is empty"));
  const std::string unterminated = ExampleWith(20, "35");
  EXPECT_THAT(DecodeJobInfo(unterminated), FailsWith("bad job info"));
  EXPECT_THAT(DecodeJobInfo(ExampleWith(17, "2c")), FailsWith("comma"));
}

TEST(IdentifiersTest, ApidsJoinJobAndStep) {
  EXPECT_EQ(Apid(1000, 3), 12884902888);
  EXPECT_EQ(LegacyApid(Apid(1000, 3)), 30000001000);
  EXPECT_EQ(LegacyApid(Apid(1000, 0)), std::nullopt);
}

TEST(IdentifiersTest, ALegacyApidNeverWraps) {
  EXPECT_EQ(LegacyApid(Apid(1, 1844674407)), 18446744070000000001U);
  EXPECT_EQ(LegacyApid(Apid(1, 1844674408)), std::nullopt);
}

TEST(IdentifiersTest, RefusesNidsThatClashOrOverflow) {
  EXPECT_THAT(Nids({"nid00012", "r3n9", "n2147483647"}),
              IsOkAndHolds(ElementsAre(12, 3, 2147483647)));
  EXPECT_THAT(Nids({"r1n5", "r1n6"}), FailsWith("r1n5 and r1n6 would both have nid 1"));
  EXPECT_THAT(Nids({"n2147483648"}), FailsWith("holds no nid"));
  EXPECT_THAT(Nids({"login"}), FailsWith("holds no nid"));
}

absl::StatusOr<Options> Read(absl::string_view text, absl::string_view launch_parameters = "") {
  ASSIGN_OR_RETURN(const Settings settings, Settings::Parse(text));
  return ReadOptions(settings, launch_parameters);
}

TEST(OptionsTest, ABadValueNamesItsKey) {
  for (const std::string line :
       {"AriesBackend=other", "AriesTunnelPort=1024", "AriesNetworkIds=0-5", "AriesHostPorts=9-3",
        "AriesHostPorts=65535", "AriesSpoolDirectory=relative", "AriesIaaVariable=A-B"}) {
    EXPECT_THAT(Read(line), FailsWith(line.substr(0, line.find('='))));
  }
}

TEST(OptionsTest, LaunchParametersAreWholeWords) {
  ASSERT_OK_AND_ASSIGN(Options options, Read("", "xcray_net_exclusive,lustre_no_flush2"));
  EXPECT_FALSE(options.exclusive);
  EXPECT_TRUE(options.flush_lustre);
  ASSERT_OK_AND_ASSIGN(options, Read("", "other,Cray_Net_Exclusive,lustre_no_flush"));
  EXPECT_TRUE(options.exclusive);
  EXPECT_FALSE(options.flush_lustre);
}

class ShareTest : public ::testing::Test {
 protected:
  absl::StatusOr<int> Cpu(absl::string_view online, const NodeStep& step) {
    return CpuPercent(step, {.paths = {.online_cpus = directory_.Write("online", online)}});
  }
  absl::StatusOr<int> Memory(absl::string_view meminfo, uint64_t megabytes) {
    return MemoryPercent({.memory_megabytes = megabytes},
                         {.paths = {.meminfo = directory_.Write("meminfo", meminfo)}});
  }

  TempDirectory directory_;
};

TEST_F(ShareTest, CpusAreRoundedAndClamped) {
  EXPECT_THAT(Cpu("0-7\n", {.cpus = 1}), IsOkAndHolds(13));
  EXPECT_THAT(Cpu("0-3,8\n", {.cpus = 1}), IsOkAndHolds(20));
  EXPECT_THAT(Cpu("0-999\n", {.cpus = 1}), IsOkAndHolds(1));
  EXPECT_THAT(Cpu("0-7\n", {.cpus = 9}), IsOkAndHolds(100));
}

TEST_F(ShareTest, WithoutACountOfCpusTheTasksAreCounted) {
  NodeStep step = {.layout = {.task_ids = {{0, 1}}}};
  EXPECT_THAT(Cpu("0-7", step), IsOkAndHolds(25));
  step.cpus_per_task = 3;
  EXPECT_THAT(Cpu("0-7", step), IsOkAndHolds(75));
  EXPECT_THAT(Cpu("0-7", {}), FailsWith("no CPUs"));
}

TEST_F(ShareTest, MemoryIsRoundedDown) {
  EXPECT_THAT(Memory("MemFree: 1 kB\nMemTotal:   8388608 kB\n", 1024), IsOkAndHolds(12));
  EXPECT_THAT(Memory("MemTotal: 8388608 kB\n", 1), IsOkAndHolds(1));
  EXPECT_THAT(Memory("MemTotal: 8388608 kB\n", 0), IsOkAndHolds(25));
  EXPECT_THAT(Memory("MemTotal: 0 kB\n", 1), FailsWith("no MemTotal"));
  EXPECT_THAT(Memory("MemFree: 1 kB\n", 1), FailsWith("no MemTotal"));
}

TEST_F(ShareTest, LargeMemoriesDoNotOverflow) {
  EXPECT_THAT(Memory("MemTotal: 8589934592 kB\n", 2 << 20), IsOkAndHolds(25));
  for (const uint64_t megabytes : {uint64_t{1} << 32, uint64_t{1} << 62, UINT64_MAX}) {
    EXPECT_THAT(Memory("MemTotal: 102400 kB\n", megabytes), IsOkAndHolds(100));
  }
}

TEST_F(ShareTest, ARangeMayHoldOneCpuAndAnUnreadableFileIsAnError) {
  EXPECT_THAT(CountCpus("3-3\n"), IsOkAndHolds(1));
  EXPECT_THAT(CountCpus("\n"), FailsWith("online CPUs"));
  const Options options = {
      .paths = {.online_cpus = directory_.path(), .meminfo = directory_.path()}};
  EXPECT_THAT(CpuPercent({.cpus = 1}, options), FailsWith(directory_.path()));
  EXPECT_THAT(MemoryPercent({.cpus = 1}, options), FailsWith(directory_.path()));
}

TEST(EnvironmentTest, TheControlPortIsTheFirstReservedOne) {
  for (const char* ports : {"12000", "12000-12003", "12000,12005", "12000,12003-12004"}) {
    EXPECT_THAT(CrayEnvironment({.environment = {{"SLURM_STEP_RESV_PORTS", ports}}}, {}),
                Contains(Pair("PMI_CONTROL_PORT", "12000")));
  }
  EXPECT_THAT(CrayEnvironment({}, {}), Not(Contains(Key("PMI_CONTROL_PORT"))));
}

TEST(EnvironmentTest, NoCookiesAreAnEmptyList) {
  EXPECT_THAT(CrayEnvironment({}, {}), Contains(Pair("CRAY_COOKIES", "")));
  EXPECT_THAT(CrayEnvironment({}, {}), Contains(Pair("CRAY_NUM_COOKIES", "0")));
}

TEST(EnvironmentTest, SaysWhetherTasksAreInOrder) {
  EXPECT_THAT(CrayEnvironment({.layout = {.task_ids = {{0, 1}, {2, 3}}}}, {}),
              Contains(Pair("PMI_CRAY_NO_SMP_ORDER", "0")));
  EXPECT_THAT(CrayEnvironment({.layout = {.task_ids = {{1}, {0, 2}}}}, {}),
              Contains(Pair("PMI_CRAY_NO_SMP_ORDER", "1")));
}

TEST(CookieTest, CarriesTheChoiceOfNetworkThroughJobInfo) {
  for (const NetworkChoice& choice :
       {NetworkChoice{}, NetworkChoice{.network_id = kMaxNetworkId},
        NetworkChoice{.network_id = 7, .heterogeneous_nodes = {"a1", "a3", "b.example"}},
        NetworkChoice{.network_id = 7,
                      .heterogeneous_nodes = {"a1"},
                      .addresses = {{"a1", "192.0.2.1"}},
                      .published_ports = {{8000, 8003}, {9000, 9000}}}}) {
    EXPECT_OK(CheckCookies(CookiesFor(choice)));
    EXPECT_THAT(ReadNetworkChoice(CookiesFor(choice)), IsOkAndHolds(choice));
  }
}

TEST(CookieTest, ReadsThePortsToPublish) {
  EXPECT_THAT(PublishedPorts("us,8000"), IsOkAndHolds(SizeIs(0)));
  EXPECT_THAT(PublishedPorts("us, PUBLISH=8888,9000-9003,blade,7"),
              IsOkAndHolds(ElementsAre(NumberRange{8888, 8888}, NumberRange{9000, 9003})));
  for (const char* text : {"publish", "publish=", "publish=x"}) {
    EXPECT_THAT(PublishedPorts(text), FailsWith("names no port")) << text;
  }
  EXPECT_THAT(PublishedPorts("pubish=8888"), FailsWith("the nearest is publish"));
  for (const char* text : {"publish=1023", "publish=2000-2064"}) {
    EXPECT_THAT(PublishedPorts(text), FailsWith("1 to 64 ports")) << text;
  }
}

TEST(CookieTest, NothingElseIsTakenForAnOpenStep) {
  EXPECT_THAT(ReadNetworkChoice({}), FailsWith("the same plugin"));
  EXPECT_THAT(ReadNetworkChoice({.values = {"1234"}}), FailsWith("the same plugin"));
  for (const char* value : {"wireup1.", "wireup1.0", "wireup1.16777216", "wireup1.opened"}) {
    EXPECT_THAT(ReadNetworkChoice({.values = {value}}), FailsWith("bad network id"));
  }
}

class NetworkIdsTest : public ::testing::Test {
 protected:
  absl::Status Open(NumberRange range, bool recover = true) {
    ASSIGN_OR_RETURN(ids_, OpenNetworkIds(directory_.path(), {.network_ids = range}, recover));
    return absl::OkStatus();
  }
  absl::StatusOr<uint32_t> Lease() {
    ASSIGN_OR_RETURN(const Cookies cookies, ids_->Lease({}, 0));
    return cookies.ids.at(0);
  }

  TempDirectory directory_;
  std::unique_ptr<CookieSource> ids_;
};

TEST_F(NetworkIdsTest, PassesOverLiveIdsAndWaitsWhenAllAre) {
  ASSERT_OK(Open({.first = 10, .last = 12}));
  ids_->Adopt({11, 99});
  EXPECT_THAT(Lease(), IsOkAndHolds(10));
  EXPECT_THAT(Lease(), IsOkAndHolds(12));
  EXPECT_THAT(Lease(), HasCode(absl::StatusCode::kUnavailable));
  ASSERT_OK(ids_->Release({11}));
  EXPECT_THAT(Lease(), IsOkAndHolds(11));
}

TEST_F(NetworkIdsTest, ARestartGoesOnBeyondAllThatWasHandedOut) {
  uint32_t last = 0;
  for (const int leases : {1, 1024, 1025, 1}) {
    ASSERT_OK(Open(Options().network_ids));
    for (int i = 0; i < leases; ++i) {
      ASSERT_OK_AND_ASSIGN(const uint32_t id, Lease());
      ASSERT_GT(id, std::exchange(last, id));
    }
  }
  ASSERT_OK_AND_ASSIGN(const std::string file, ReadFile(directory_.Path(kIdFileName), 1024));
  ASSERT_OK_AND_ASSIGN(const Report report, DescribeState(file));
  EXPECT_THAT(ReportAsText(report), HasSubstr(absl::StrCat(last + 1024)));
}

// The files in testdata were written by the first release, during its first step.
TEST_F(NetworkIdsTest, OpensTheFilesOfTheFirstRelease) {
  ASSERT_OK_AND_ASSIGN(const auto ids, ReadFile("drivers/aries/testdata/wireup_aries_ids", 4096));
  directory_.Write(kIdFileName, ids);
  ASSERT_OK(Open(Options().network_ids));
  EXPECT_THAT(Lease(), IsOkAndHolds(1025));

  ASSERT_OK_AND_ASSIGN(const auto node, ReadFile("drivers/aries/testdata/node", 4096));
  ASSERT_OK_AND_ASSIGN(const Report report, DescribeState(node));
  for (const char* part : {"nid[00001-00002]", "eth0"})
    EXPECT_THAT(ReportAsText(report), HasSubstr(part));
}

TEST_F(NetworkIdsTest, ADamagedFileIsReportedAndKept) {
  const std::string path = directory_.Write(kIdFileName, "damaged");
  EXPECT_THAT(Open({.first = 1, .last = 9}), FailsWith(path));
  EXPECT_THAT(ReadFile(path, 100), IsOkAndHolds("damaged"));
  EXPECT_OK(Open({.first = 1, .last = 9}, /*recover=*/false));
  EXPECT_THAT(ReadFile(path + ".damaged", 100), IsOkAndHolds("damaged"));
}

}  // namespace
}  // namespace wireup::aries
