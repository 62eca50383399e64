// Runs the scripts on the real kernel, in a network namespace of its own.

#include "drivers/job_firewall/rules.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "drivers/net/nftables.h"
#include "testing/status_matchers.h"

namespace wireup::job_firewall {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

net::IpAddress Address(uint32_t number) {
  return *net::IpAddress::Parse(absl::StrCat(number % 2 == 0 ? "10.0.0." : "fd00::", number + 1));
}

std::string ListChains() {
  std::string text;
  for (const char* chain : {"job_1_sends", "job_1_receives"}) {
    const auto listing =
        net::ListNftables(absl::StrCat("chain ", kTableFamily, " ", kTableName, " ", chain));
    EXPECT_OK(listing.status());
    text += listing.value_or("");
  }
  return text;
}

void ChangeAtRandom(std::minstd_rand& random, Guard& guard) {
  const auto number = static_cast<uint32_t>(random() % 4);
  switch (random() % 6) {
    case 0:
    case 1:
      guard.peers[absl::StrCat(number)] = {.tag = 1 + static_cast<uint32_t>(random() % 3),
                                           .addresses = {Address(number)}};
      break;
    case 2:
      guard.peers.clear();
      break;
    case 3:
      guard.launchers.push_back(Address(number));
      break;
    case 4:
      guard.step_openings[1] = {.all = number == 0, .ports = {{8000, 8000 + number}}};
      break;
    default:
      guard.step_openings.clear();
  }
}

TEST(RulesTest, AnUpdateLeavesTheSameRulesAsWritingThemAfresh) {
  ASSERT_EQ(unshare(CLONE_NEWNET), 0);
  const Site site = {.greeting_port = 299};
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  net::NftablesSession nftables;
  Guard guard = {.job_id = 1, .tag = 1};
  ASSERT_OK(nftables.Apply(TableScript(site, /*keep_counters=*/false) + GuardScript(site, guard)));
  for (int change = 0; change < 40; ++change) {
    const Guard written = guard;
    ChangeAtRandom(random, guard);
    const std::string update = GuardScript(site, guard, &written);
    SCOPED_TRACE(update);
    ASSERT_OK(nftables.Apply(update));
    const std::string updated = ListChains();
    ASSERT_OK(
        nftables.Apply(TableScript(site, /*keep_counters=*/false) + GuardScript(site, guard)));
    ASSERT_EQ(updated, ListChains());
  }
}

TEST(RulesTest, TheFirstPeerAndALauncherOnlyAddToAJobsChains) {
  const Guard written = {.job_id = 1, .tag = 1};
  Guard guard = written;
  guard.peers["other"] = {.tag = 2, .addresses = {Address(0)}};
  guard.launchers = {Address(2)};
  EXPECT_THAT(GuardScript({}, guard, &written),
              AllOf(HasSubstr("10.0.0.1 : goto tag_2"), HasSubstr("daddr 10.0.0.3"),
                    Not(HasSubstr("flush chain inet wireup_job_firewall job_"))));
  EXPECT_EQ(GuardScript({}, guard, &guard), "");
}

}  // namespace
}  // namespace wireup::job_firewall
