#include "slurm_plugins/wireupctl/firewall.h"

#include <gtest/gtest.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "common/status.h"
#include "drivers/net/interfaces.h"
#include "drivers/net/nftables.h"
#include "testing/status_matchers.h"

namespace wireup::wireupctl {
namespace {

using enum FirewallVerdict::Kind;

// The rules go through the kernel, in a network namespace of their own.
FirewallVerdict::Kind Judge(const char* policy, const char* rules, const char* protocol = "tcp") {
  std::string listing;
  const UniqueFd network = net::NewNamespace().value();
  EXPECT_OK(net::InNamespace(network.get(), [&] {
    RETURN_IF_ERROR(net::ApplyNftables(absl::StrCat(
        "table inet site { set open { type inet_service; }\n"
        "chain web { tcp dport 80 accept; }\nchain high { th dport 1024-65535 accept; }\n"
        "chain in { type filter hook input priority 0; policy ",
        policy, "; iif lo accept; ct state vmap { established : accept, invalid : drop }\n", rules,
        "\n}\n}")));
    ASSIGN_OR_RETURN(listing, net::ListNftablesAsJson("ruleset"));
    return absl::OkStatus();
  }));
  return JudgeFirewall(listing, protocol, {60001, 60100}).kind;
}

TEST(FirewallTest, FindsRulesThatAdmit) {
  EXPECT_EQ(Judge("accept", "tcp dport 23 drop"), kAdmits);
  EXPECT_EQ(Judge("drop", "tcp dport { 22, 60000-61000 } accept"), kAdmits);
  EXPECT_EQ(Judge("drop", "meta l4proto tcp accept"), kAdmits);
  EXPECT_EQ(Judge("drop", "jump web; jump high"), kAdmits);
  EXPECT_EQ(Judge("drop", "meta l4proto { tcp, udp } accept", "udp"), kAdmits);
}

TEST(FirewallTest, FindsRulesThatBlock) {
  EXPECT_EQ(Judge("drop", "tcp dport { 22, 6818 } accept"), kBlocks);
  EXPECT_EQ(Judge("drop", "udp dport 60001-60100 accept"), kBlocks);
  EXPECT_EQ(Judge("drop", "goto web; jump high"), kBlocks);
  EXPECT_EQ(Judge("accept", "reject with icmpx admin-prohibited"), kBlocks);
  EXPECT_EQ(Judge("accept", "udp dport 60001 counter drop", "udp"), kBlocks);
  EXPECT_EQ(Judge("drop", "meta l4proto tcp accept", "udp"), kBlocks);
}

TEST(FirewallTest, DoesNotGuessWhereItDependsOnTheCaller) {
  EXPECT_EQ(Judge("drop", "ip saddr 10.0.0.0/8 accept"), kDepends);
  EXPECT_EQ(Judge("drop", "tcp dport @open accept"), kDepends);
}

}  // namespace
}  // namespace wireup::wireupctl
