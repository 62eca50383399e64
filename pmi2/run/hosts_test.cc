#include "pmi2/run/hosts.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "pmi2/run/text_file.h"

namespace wireup::pmi2run {
namespace {

using ::testing::HasSubstr;

// Each host's name, slots and CPUs, or the error.
std::string Show(const absl::StatusOr<Hosts>& hosts) {
  if (!hosts.ok()) return std::string(hosts.status().message());
  return absl::StrJoin(*hosts, " ", [](std::string* text, const Host& host) {
    absl::StrAppend(text, host.name, "/", host.slots, host.cpus.empty() ? "" : "/", host.cpus);
  });
}

TEST(HostFileTest, ReadsAlikeHoweverItWasSaved) {
  for (const char* text :
       {"a:2\nb slots=4\nn1\nn2", "a:2,b:4,n[1,2]",
        "\xEF\xBB\xBF# nodes\r\n\r\n a : 2 \r\nb\tSLOTS = 4 max_slots=9 # big\r\nn[1-2]\r\n",
        "a\xC2\xA0"
        "cpu=2\rb:4\rn1 n2\r"}) {
    EXPECT_EQ(Show(ParseHostFile(text, "f")), "a/2 b/4 n1/0 n2/0") << text;
  }
}

TEST(HostFileTest, AMistakeIsNamedWithItsLine) {
  EXPECT_EQ(Show(ParseHostFile("a\r\nb binding=user:0\n", "f")),
            "f:2: cannot honour \"binding=user:0\"");
  EXPECT_EQ(Show(ParseHostFile("# none\n", "f")), "f names no host");
  EXPECT_THAT(Show(ParseHostFile("a:0", "f")), HasSubstr("not a number of slots"));
  EXPECT_EQ(Show(ParseHostFile({"\xFF\xFEn\0", 4}, "f")), "f is not plain text: save it as UTF-8");
}

TEST(HostFileTest, IsRefusedBeyondItsLimits) {
  EXPECT_EQ(Show(ParseHostFile(std::string((1 << 20) + 1, 'a'), "f")),
            "f:1: the line is longer than 1 MiB");
  EXPECT_THAT(Show(ParseHostFile("n[1-2000][1-2000]", "f")), HasSubstr("more than 1048576"));
  EXPECT_EQ(ReadText("/dev/zero", 2).status().message(), "/dev/zero is larger than 2 MiB");
}

TEST(RankFileTest, ReadsAlikeHoweverItWasSaved) {
  for (const char* text :
       {"rank 0=a slot=1:0-2\nrank 1=b slot=0,3",
        "\xEF\xBB\xBFRank 1 = b\tSlot = 0,3 # last\r\n\r\nRANK 0=A slot=1:0-2\r\n",
        "rank 0=a slot=1 : 0-2\rrank 1=b slot=0, 3\r"}) {
    EXPECT_EQ(Show(ParseRankFile(text, "f")), "a/1/1:0-2 b/1/0,3") << text;
  }
}

TEST(RankFileTest, NamesEachRankOnce) {
  EXPECT_EQ(Show(ParseRankFile("rank 0=a\nrank 2=a", "f")), "f has no line for rank 1");
  EXPECT_EQ(Show(ParseRankFile("rank 0=a\nrank 0=b", "f")), "f:2: rank 0 has a line already");
  EXPECT_EQ(Show(ParseRankFile("rank 1048576=a", "f")), "f:1: a job has at most 1048576 ranks");
  EXPECT_THAT(Show(ParseRankFile("a slots=2", "f")), HasSubstr("expected rank N=HOST slot=CPUS"));
}

}  // namespace
}  // namespace wireup::pmi2run
