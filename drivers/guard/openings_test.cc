#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "common/file.h"
#include "drivers/guard/options.h"
#include "testing/status_matchers.h"
#include "testing/temp_directory.h"

namespace wireup::guard {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Opened(absl::string_view network, const Options& options = {}) {
  const absl::StatusOr<Openings> openings = ParseNetwork(network, options);
  if (!openings.ok()) return std::string(openings.status().message());
  return openings->all ? "all" : FormatRanges(openings->ports);
}

TEST(NetworkOptionTest, NamesPortsInAnyCaseAndSkipsOtherPluginsWords) {
  EXPECT_EQ(Opened(""), "");
  EXPECT_EQ(Opened("no_vni,opened,sn_all,job_vni,tcs=1,,80"), "");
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

TEST(NetworkOptionTest, NamesTheNearestWordToAMistypedOne) {
  EXPECT_THAT(Opened("pubish=8888"), HasSubstr("\"pubish\"; the nearest is publish"));
  EXPECT_THAT(Opened("no_vni,Opne"), HasSubstr("the nearest is open"));
}

Options Tolerantly(const std::string& text) {
  const TempDirectory directory;
  EXPECT_OK(ReplaceFile(directory.Path("wireup.conf"), text));
  return ReadOptions(Settings::LoadTolerantly(directory.Path("wireup.conf"))).value();
}

TEST(OptionsTest, TheDefaultsAdmitTheUserAndEnforce) {
  const Options options = Tolerantly("PmiFanout=4\n");
  EXPECT_FALSE(options.turned_on);
  EXPECT_FALSE(options.admit_only_job);
  EXPECT_TRUE(options.enforce && options.allow_open && options.allow_publish);
}

TEST(OptionsTest, ReadsAFileAsPeopleSaveIt) {
  const Options options = Tolerantly(
      "\xef\xbb\xbfjobfirewall=YES\r\n\r\nJOBFIREWALLADMIT=Job\r\nJobFirewallTrustedUsers=ood,"
      "33\r\n");
  EXPECT_TRUE(options.turned_on && options.admit_only_job && options.allow_open);
  EXPECT_THAT(options.trusted_users, ElementsAre("ood", "33"));
}

TEST(OptionsTest, AMistakeGivesTheSafeValue) {
  EXPECT_FALSE(Tolerantly("FirewallAllowOpen=no").allow_open);
  EXPECT_TRUE(Tolerantly("JobFirewallAdmit=jobs").admit_only_job);
  EXPECT_TRUE(Tolerantly("JobFirewallEnforce=nope").enforce);
  EXPECT_TRUE(Tolerantly("JobFirewall=yess").turned_on);
}

}  // namespace
}  // namespace wireup::guard
