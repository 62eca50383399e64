#include "drivers/job_firewall/guard.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/file.h"
#include "drivers/job_firewall/describe.h"
#include "drivers/job_firewall/greetings.h"
#include "drivers/job_firewall/new_guard.h"
#include "drivers/job_firewall/rules.h"
#include "testing/status_matchers.h"

namespace wireup::job_firewall {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

std::string Opened(absl::string_view network, const Options& options = {}) {
  const absl::StatusOr<Openings> openings = ParseNetwork(network, options);
  if (!openings.ok()) return std::string(openings.status().message());
  return openings->all ? "all" : FormatRanges(openings->ports);
}

TEST(NetworkOptionTest, NamesPortsInAnyCaseAndSkipsOtherPluginsWords) {
  EXPECT_EQ(Opened(""), "");
  EXPECT_EQ(Opened("no_vni,opened,,80"), "");
  EXPECT_EQ(Opened("sn_all, OPEN"), "all");
  EXPECT_EQ(Opened("publish=8888,Publish=8000-8003,8002-8005,22,ip,23"), "22,8000-8005,8888");
}

TEST(NetworkOptionTest, RefusesWhatIsNoPort) {
  for (const char* word : {"publish", "publish=", "publish=0", "publish=65536", "publish=9-8",
                           "publish=http", "publish=80 } accept", "publish=80,8x"}) {
    EXPECT_THAT(Opened(word), HasSubstr("names no port")) << word;
  }
  std::string many = "publish=1";
  for (int port = 3; port < 600; port += 2) absl::StrAppend(&many, ",", port);
  EXPECT_THAT(Opened(many), HasSubstr("more than 256 ranges"));
}

TEST(NetworkOptionTest, ASiteForbidsEitherWord) {
  EXPECT_THAT(Opened("open", {.allow_open = false}), HasSubstr("JobFirewallAllowOpen"));
  EXPECT_THAT(Opened("publish=1-65535", {.allow_open = false}), HasSubstr("JobFirewallAllowOpen"));
  EXPECT_EQ(Opened("publish=80", {.allow_open = false}), "80");
  EXPECT_THAT(Opened("publish=80", {.allow_publish = false}), HasSubstr("JobFirewallAllowPublish"));
}

TEST(CgroupTest, TakesSlurmsGroupOfTheJobOrNamesOneBelowSlurmstepds) {
  const std::string scope = "/system.slice/slurmstepd.scope";
  EXPECT_EQ(JobCgroup(scope + "/job_7/step_batch/slurm", 7, "n1"), scope + "/job_7");
  EXPECT_EQ(JobCgroup(scope + "/s5K1KKYAYG5D00/step_0/slurm", 7, "n1"), scope + "/s5K1KKYAYG5D00");
  EXPECT_EQ(JobCgroup(scope + "/system", 7, "n1"), scope + "/system/wireup_job_7_n1");
  EXPECT_EQ(JobCgroup("/", 7, "n1"), "/wireup_job_7_n1");
  EXPECT_EQ(JobCgroup("/a/wireup_job_7_n1", 7, "n1"), "/a/wireup_job_7_n1");
}

TEST(CgroupTest, AJobHasOneNameOnAllItsNodes) {
  EXPECT_EQ(JobOfCgroup("/a/n1_slurmstepd.scope/job_7/step_extern/user/task_special"), "job_7");
  EXPECT_EQ(JobOfSlurmstepd("/a/n2_slurmstepd.scope/job_7/step_0/slurm", 7), "job_7");
  EXPECT_EQ(JobOfCgroup("/a/wireup_job_7_n_1"), "7");
  EXPECT_EQ(JobOfSlurmstepd("/a", 7), "7");
  EXPECT_EQ(JobOfCgroup("/user.slice/user-1000.slice"), "");
  EXPECT_EQ(JobOfCgroup(""), "");
}

TEST(RecordTest, Version1OpensWholeAndALaterOneIsRefused) {
  ASSERT_OK_AND_ASSIGN(const std::string bytes,
                       ReadFile("drivers/job_firewall/testdata/version_1.guard", 4096));
  proto::Guard record;
  ASSERT_OK(ParseState(bytes, kGuardFormat, record));
  ASSERT_OK_AND_ASSIGN(const Guard guard, FromRecord(record));
  EXPECT_EQ(EncodeState(kGuardFormat, ToRecord(guard).SerializeAsString()), bytes);
  ASSERT_OK_AND_ASSIGN(const Report report, DescribeRecord(bytes));
  EXPECT_THAT(ReportAsText(report), HasSubstr("8000-8003,8888"));
  EXPECT_THAT(ReportAsText(report), HasSubstr("10.1.0.2,fd00:2::2"));

  EXPECT_THAT(DescribeRecord(EncodeState({kGuardFormat.kind, 2}, record.SerializeAsString())),
              HasCode(absl::StatusCode::kFailedPrecondition));
  record.mutable_peers(0)->add_addresses("0.0.0.0/0 } accept");
  EXPECT_FALSE(FromRecord(record).ok());
}

TEST(TagTest, JobsOnANodeGetDifferentTagsUpToTheLimit) {
  Guards guards;
  std::set<uint32_t> tags;
  for (uint32_t i = 1; i <= kMaxRemoteTag; ++i) {
    const uint32_t job_id = i * kMaxRemoteTag;
    ASSERT_OK(Merge({.job_id = job_id, .peers = {{"b", {}}}}, guards));
    tags.insert(guards.at(job_id).tag);
  }
  EXPECT_EQ(tags.size(), kMaxRemoteTag);
  EXPECT_EQ(*tags.rbegin(), kMaxRemoteTag);
  EXPECT_THAT(Merge({.job_id = 1, .peers = {{"b", {}}}}, guards), FailsWith("already guards 127"));
  ASSERT_OK(Merge({.job_id = 1}, guards));
  EXPECT_GT(guards.at(1).tag, kMaxRemoteTag);
}

TEST(TagTest, ARequeuedJobKeepsItsGroupsAndDropsItsOldNodes) {
  Guards guards;
  ASSERT_OK(Merge({.job_id = 5, .uid = 1, .groups = {{.id = 9}}}, guards));
  ASSERT_OK(Merge({.job_id = 5, .uid = 1, .peers = {{"b", {}}}}, guards));
  ASSERT_OK(Merge({.job_id = 5, .uid = 1, .peers = {{"c", {}}}}, guards));
  EXPECT_LE(guards.at(5).tag, kMaxRemoteTag);
  EXPECT_EQ(guards.at(5).groups.size(), 1);
  EXPECT_FALSE(guards.at(5).peers.contains("b"));
  EXPECT_THAT(Merge({.job_id = 5, .uid = 2}, guards), FailsWith("another user's job 5"));
}

// Two nodes, 0 and 1, and the datagrams on their way to each.
class GreetingsTest : public testing::Test {
 protected:
  static net::IpAddress Address(int node) { return net::IpAddress::FromIpv4(0x0a000001 + node); }
  static ThisNode Self(int node) {
    return {.name = absl::StrCat(node),
            .addresses = {Address(node), net::IpAddress::FromIpv4(0xac110001)}};
  }

  void Begin(int node, uint32_t job_id, uint32_t tag) {
    guards_[node][job_id] = {
        .job_id = job_id, .tag = tag, .peers = {{Self(1 - node).name, {}}}, .nonce = ++nonce_};
    Greet(node, job_id);
  }

  Peer& PeerOf(int node, uint32_t job_id) { return guards_[node].at(job_id).peers.begin()->second; }

  void Greet(int node, uint32_t job_id) {
    wire_.emplace_back(1 - node,
                       GreetingFor(Self(node), guards_[node].at(job_id), PeerOf(node, job_id)));
  }

  void Deliver(size_t index = 0) {
    const auto [node, greeting] = wire_[index];
    wire_.erase(wire_.begin() + static_cast<int>(index));
    if (auto answer = Hear(Self(node), greeting, guards_[node], changed_)) {
      wire_.emplace_back(1 - node, *answer);
    }
  }

  int DeliverAll() {
    int count = 0;
    for (; !wire_.empty() && count < 1000; ++count) Deliver();
    EXPECT_THAT(wire_, IsEmpty());
    return count;
  }

  std::array<Guards, 2> guards_;
  std::vector<std::pair<int, proto::Greeting>> wire_;
  std::set<uint32_t> changed_;
  uint64_t nonce_ = 0;
};

TEST_F(GreetingsTest, ANodeIsBelievedOnlyOnceItGuardsTheJob) {
  Begin(0, 1, 10);
  EXPECT_EQ(DeliverAll(), 2);
  EXPECT_TRUE(PeerOf(0, 1).settled());
  EXPECT_THAT(GuardScript({}, guards_[0].at(1)), Not(HasSubstr("10.0.0.2")));

  Begin(1, 1, 20);
  EXPECT_EQ(DeliverAll(), 4);
  EXPECT_EQ(PeerOf(0, 1).tag, 20);
  EXPECT_EQ(PeerOf(1, 1).tag, 10);
  // Both have the other address, so it proves nothing.
  EXPECT_THAT(PeerOf(0, 1).addresses, ElementsAre(Address(1)));
  EXPECT_THAT(GuardScript({}, guards_[0].at(1)), HasSubstr("10.0.0.2 : goto tag_20"));
}

TEST_F(GreetingsTest, AGreetingWithoutTheNonceChangesNothing) {
  Begin(0, 1, 10);
  Begin(1, 1, 20);
  DeliverAll();
  changed_.clear();
  proto::Greeting forged = GreetingFor(Self(1), guards_[1].at(1), PeerOf(1, 1));
  forged.add_addresses("10.9.9.9");
  forged.set_nonce(998);
  forged.set_echo(999);
  wire_.emplace_back(0, forged);
  DeliverAll();
  EXPECT_THAT(changed_, IsEmpty());
  EXPECT_TRUE(PeerOf(0, 1).settled());
}

TEST_F(GreetingsTest, APeerStopsSendingATagBeforeItIsBelievedForTheTagsNextJob) {
  Begin(0, 1, 10);
  Begin(1, 1, 20);
  DeliverAll();
  guards_[1].erase(1);
  Begin(0, 2, 11);
  Begin(1, 2, 20);
  while (PeerOf(1, 2).addresses.empty()) Deliver();
  EXPECT_THAT(PeerOf(0, 1).addresses, IsEmpty());
}

TEST_F(GreetingsTest, SettlesWhateverIsLostOrReordered) {
  for (uint32_t seed = 1; seed <= 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    guards_ = {};
    Begin(0, 1, 10);
    for (uint32_t i = random() % 3; i > 0 && !wire_.empty(); --i) Deliver();
    Begin(1, 1, 20);
    for (int round = 0; round < 500 && !(PeerOf(0, 1).settled() && PeerOf(1, 1).settled());
         ++round) {
      const int node = static_cast<int>(random() % 2);
      if (wire_.empty() && !PeerOf(node, 1).settled()) Greet(node, 1);
      if (wire_.empty()) continue;
      if (random() % 3 == 0) {
        wire_.pop_back();
      } else {
        Deliver(random() % wire_.size());
      }
      // The later node starts its tasks when it is settled, so both must know each other by then.
      if (PeerOf(1, 1).settled()) {
        ASSERT_EQ(PeerOf(0, 1).tag, 20);
        ASSERT_EQ(PeerOf(1, 1).tag, 10);
      }
    }
    DeliverAll();
    ASSERT_TRUE(PeerOf(0, 1).settled() && PeerOf(1, 1).settled());
  }
}

}  // namespace
}  // namespace wireup::job_firewall
