#include "common/hostlist.h"

#include "absl/strings/str_join.h"
#include "testing/status_matchers.h"

namespace wireup {
namespace {

using ::testing::SizeIs;

std::string Expanded(absl::string_view list) {
  const absl::StatusOr<std::vector<std::string>> hosts = ExpandHostlist(list);
  return hosts.ok() ? absl::StrJoin(*hosts, " ") : hosts.status().ToString();
}

TEST(HostlistTest, ExpandsInOrderAndKeepsTheLowerBoundsWidth) {
  EXPECT_EQ(Expanded(""), "");
  EXPECT_EQ(Expanded("n[08-11]"), "n08 n09 n10 n11");
  EXPECT_EQ(Expanded("n[8-011]"), "n8 n9 n10 n11");
  EXPECT_EQ(Expanded("n[001-2]"), "n001 n002");
  EXPECT_EQ(Expanded("n[3,1,3]"), "n3 n1 n3");
  EXPECT_EQ(Expanded(" a,,b\tc "), "a b c");
  EXPECT_EQ(Expanded("[1-3]"), "1 2 3");
  EXPECT_EQ(Expanded("r[1-2]n[01-02]"), "r1n01 r1n02 r2n01 r2n02");
  EXPECT_EQ(Expanded("n[1-2][3-4]"), "n13 n14 n23 n24");
  EXPECT_EQ(Expanded("n[1-2]-ib"), "n1-ib n2-ib");
  EXPECT_EQ(Expanded("n[18446744073709551615]"), "n18446744073709551615");
}

TEST(HostlistTest, RefusesWhatIsMalformed) {
  for (const char* list :
       {"n[0-65536]", "n[2-1]", "n[]", "n[1,]", "n[-1]", "n[1--2]", "n[a-c]", "n[[1-2]]", "n[1-2",
        "n1]", "n[1-]", "n[+1]", "n[1, 2]", "n[18446744073709551616]", "good,n["}) {
    EXPECT_THAT(ExpandHostlist(list), HasCode(absl::StatusCode::kInvalidArgument)) << list;
  }
  EXPECT_THAT(ExpandHostlist(std::string(63, 'n') + "[9-10]"), FailsWith("longer than 64 bytes"));
}

TEST(HostlistTest, StopsAtTheCapBeforeMakingTheNames) {
  EXPECT_THAT(ExpandHostlist("n[0-65535,65536-70000]"), IsOkAndHolds(SizeIs(70001)));
  EXPECT_THAT(ExpandHostlist("a,n[1-2]", 3), IsOkAndHolds(SizeIs(3)));
  EXPECT_THAT(ExpandHostlist("n[1-3],a", 3), FailsWith("more than 3 names"));
  EXPECT_THAT(ExpandHostlist("[0-65535][0-65535][0-65535][0-65535][0-65535]", SIZE_MAX),
              HasCode(absl::StatusCode::kOutOfRange));
}

TEST(HostlistTest, PrintsSortsAndRemovesRepeats) {
  const struct {
    const char *list, *ranged, *sorted, *unique;
  } cases[] = {
      {"n1,n2 n3\tn5", "n[1-3,5]", "n[1-3,5]", "n[1-3,5]"},
      {"n[5]", "n5", "n5", "n5"},
      {"n9,n10", "n[9-10]", "n[9-10]", "n[9-10]"},
      {"n09,n10", "n[09-10]", "n[09-10]", "n[09-10]"},
      {"n9,n010", "n[9,010]", "n[9,010]", "n[9,010]"},
      {"n1,n01,n001", "n[1,01,001]", "n[1,01,001]", "n[1,01,001]"},
      {"n3,n1,n2,n1", "n[3,1-2,1]", "n[1,1-3]", "n[1-3]"},
      {"n[1-5],n[3-7]", "n[1-5,3-7]", "n[1-3,3-4,4-5,5-7]", "n[1-7]"},
      {"n1,m1,n2", "n1,m1,n2", "m1,n[1-2]", "m1,n[1-2]"},
      {"r10n1,r2n1", "r10n1,r2n1", "r2n1,r10n1", "r2n1,r10n1"},
      {"b1,a10,a2,a,B1", "b1,a[10,2],a,B1", "B1,a,a[2,10],b1", "B1,a,a[2,10],b1"},
      {"n[1-2]x[3-4]", "n1x[3-4],n2x[3-4]", "n1x[3-4],n2x[3-4]", "n1x[3-4],n2x[3-4]"},
  };
  for (const auto& expected : cases) {
    ASSERT_OK_AND_ASSIGN(std::vector<std::string> hosts, ExpandHostlist(expected.list));
    EXPECT_EQ(RangedHostlist(hosts), expected.ranged);
    SortHosts(hosts);
    EXPECT_EQ(RangedHostlist(hosts), expected.sorted);
    UniqHosts(hosts);
    EXPECT_EQ(RangedHostlist(hosts), expected.unique);
  }
}

TEST(HostlistTest, PrintsNoRangeTooLongToReadBack) {
  ASSERT_OK_AND_ASSIGN(const auto hosts, ExpandHostlist("n[0-9,10-65540]"));
  EXPECT_EQ(RangedHostlist(hosts), "n[0-65535,65536-65540]");
}

}  // namespace
}  // namespace wireup
