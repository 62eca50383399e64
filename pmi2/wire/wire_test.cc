#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "pmi2/wire/decode_all.h"
#include "pmi2/wire/process_mapping.h"

namespace wireup::pmi {
namespace {

using ::testing::HasSubstr;

// Decodes `input` cut into pieces of several sizes, which must all agree.
std::string Decode(Protocol protocol, const std::string& input) {
  std::string whole = DecodeAll(protocol, input, input.size());
  for (const size_t size : {1, 2, 3, 7, 1000}) EXPECT_EQ(DecodeAll(protocol, input, size), whole);
  return whole;
}

std::string Pmi1(const std::string& input) { return Decode(Protocol::kPmi1, input); }
std::string Pmi2(const std::string& input) { return Decode(Protocol::kPmi2, input); }
std::string Frame(const std::string& body) { return absl::StrFormat("%-6d%s", body.size(), body); }

TEST(Pmi1DecoderTest, SplitsLinesIntoFields) {
  EXPECT_EQ(Pmi1("cmd=get  kvsname=1.0 stray key=a=b \ncmd=barrier_in\ncmd=unfinished"),
            "[cmd=get][kvsname=1.0][key=a=b]\n[cmd=barrier_in]\n");
}

TEST(Pmi1DecoderTest, ValuesAndMessagesRunToTheEndOfTheLine) {
  EXPECT_EQ(Pmi1("cmd=put key=k value= a;b key=c é -  \n"),
            "[cmd=put][key=k][value= a;b key=c é -  ]\n");
  EXPECT_EQ(Pmi1("cmd=abort exitcode=1 error_msg=out of x\n"),
            "[cmd=abort][exitcode=1][error_msg=out of x]\n");
}

TEST(Pmi1DecoderTest, ASpawnBlockIsOneRequest) {
  EXPECT_EQ(Pmi1("mcmd=spawn\nexecname=a b\narg1=endcmd\nendcmd\ncmd=finalize\n"),
            "[mcmd=spawn][execname=a b][arg1=endcmd]\n[cmd=finalize]\n");
}

TEST(Pmi1DecoderTest, RefusesJunkWithoutWaitingForANewline) {
  EXPECT_THAT(Pmi1("GET /"), HasSubstr("does not start with"));
}

TEST(Pmi1DecoderTest, TakesALineUpToTheLimit) {
  std::string line = "cmd=x value=";
  line.resize(kMaxRequestBytes - 1, 'v');
  EXPECT_THAT(Pmi1(line + "\n"), HasSubstr("v]\n"));
  EXPECT_EQ(Pmi1(line + "v\n"), "a request longer than 256 KiB");
}

TEST(Pmi1DecoderTest, BoundsTheNumberOfFields) {
  std::string line = "cmd=x";
  for (size_t i = 0; i < kMaxRequestFields; ++i) line += " =";
  EXPECT_EQ(Pmi1(line + "\n"), "a request with more than 16384 fields");
}

TEST(Pmi2DecoderTest, AcceptsPaddingOnEitherSide) {
  EXPECT_EQ(Pmi2("14    cmd=kvs-fence;    14cmd=kvs-fence;"), "[cmd=kvs-fence]\n[cmd=kvs-fence]\n");
}

TEST(Pmi2DecoderTest, UndoublesSemicolons) {
  EXPECT_EQ(Pmi2(Frame("cmd=p;a=;b=;;x;;;c=y=z \n;")), "[cmd=p][a=][b=;x;][c=y=z \n]\n");
}

TEST(Pmi2DecoderTest, DropsSixBytesOfJunkEvenOnceTheyLookLikeAField) {
  EXPECT_EQ(Pmi2(Frame("cmd=a;k=v;\x01\x02;;=\xff") + Frame("cmd=b;;ju=k;") + Frame("cmd=c;")),
            "[cmd=a][k=v]\n[cmd=b]\n[cmd=c]\n");
}

TEST(Pmi2DecoderTest, ARepeatedInitIsALine) {
  EXPECT_EQ(Pmi2(Frame("cmd=a;") + "cmd=init pmi_version=2\n"),
            "[cmd=a]\n[cmd=init][pmi_version=2]\n");
}

TEST(Pmi2DecoderTest, RefusesBadLengthsBeforeTheBodyArrives) {
  EXPECT_EQ(Pmi2("twelve"), "a frame whose length is \"twelve\"");
  EXPECT_EQ(Pmi2("-5    "), "a frame whose length is \"-5    \"");
  EXPECT_EQ(Pmi2("262145"), "a request longer than 256 KiB");
}

TEST(Pmi2DecoderTest, RefusesBadBodies) {
  for (const char* body : {"", "key=value;", "cmd=no-end", "cmd=a;bare word;", "cmd=a;;"}) {
    EXPECT_THAT(Pmi2(Frame(body)), HasSubstr("a frame that is not")) << body;
  }
}

TEST(ReplyTest, Pmi1HasACodeAndNoSpacesInItsMessage) {
  const Request request = {.protocol = Protocol::kPmi1, .command = "get"};
  EXPECT_EQ(Reply(request, "get_result").Add("value", "a b").Finish(),
            "cmd=get_result rc=0 value=a b\n");
  EXPECT_EQ(Reply(request, "get_result").Fail(ReplyCode::kInvalidKey, "no such\nkey").Finish(),
            "cmd=get_result rc=4 msg=no_such,key\n");
}

TEST(ReplyTest, Pmi2EchoesTheThreadAndDoublesSemicolons) {
  const Request request = {Protocol::kPmi2, "kvs-get", {{"thrid", "0x7f"}}};
  EXPECT_EQ(Reply(request, "").Add("value", "a;").Finish(),
            Frame("cmd=kvs-get-response;thrid=0x7f;rc=0;value=a;;;"));
}

TEST(ProcessMappingTest, DescribesTheUsualLayouts) {
  EXPECT_EQ(ProcessMapping({0, 0, 0, 1, 1, 1}, 99), "(vector,(0,2,3))");
  EXPECT_EQ(ProcessMapping({0, 1, 2, 0, 1, 2}, 99), "(vector,(0,3,1),(0,3,1))");
  EXPECT_EQ(ProcessMapping({0, 0, 0, 1, 1, 1, 2}, 99), "(vector,(0,2,3),(2,1,1))");
  EXPECT_EQ(ProcessMapping({0, 1, 2, 0, 1}, 99), "(vector,(0,3,1),(0,2,1))");
  EXPECT_EQ(ProcessMapping({0, 0, 1, 1, 0, 0, 1, 1}, 99), "(vector,(0,2,2),(0,2,2))");
  EXPECT_EQ(ProcessMapping({7, 3, 3, 7}, 99), "(vector,(0,1,1),(1,1,2),(0,1,1))");
}

TEST(ProcessMappingTest, IsShortenedOrWithheldButNeverCut) {
  std::vector<int> cyclic(256);
  for (size_t rank = 0; rank < cyclic.size(); ++rank) cyclic[rank] = static_cast<int>(rank % 2);
  EXPECT_EQ(ProcessMapping(cyclic, kMaxPmi2MappingBytes), "(vector,(0,2,1))");
  EXPECT_FALSE(WholeMappingFits(cyclic, kMaxPmi2MappingBytes));
  EXPECT_TRUE(WholeMappingFits({7, 5, 3}, 16));
  EXPECT_EQ(ProcessMapping({0, 0, 1}, 24), "(vector,(0,1,2),(1,1,1))");
  EXPECT_EQ(ProcessMapping({0, 0, 1}, 23), std::nullopt);
}

// Deals ranks to nodes as MPICH does.
std::vector<int> Deal(const std::string& mapping, size_t size) {
  std::vector<int> numbers;
  for (const absl::string_view word :
       absl::StrSplit(mapping, absl::ByAnyChar("(vector,)"), absl::SkipEmpty())) {
    numbers.push_back(std::stoi(std::string(word)));
  }
  std::vector<int> nodes;
  for (size_t i = 0; nodes.size() < size; i = (i + 3) % numbers.size()) {
    for (int n = 0; n < numbers[i + 1]; ++n) {
      nodes.insert(nodes.end(), numbers[i + 2], numbers[i] + n);
    }
  }
  nodes.resize(size);
  return nodes;
}

TEST(ProcessMappingTest, DecodesToTheRealPlacement) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<int> nodes = {0};
    const size_t period = 1 + random() % 12;
    const size_t size = period + random() % 200;
    for (int used = 1; nodes.size() < period; used = std::max(used, nodes.back() + 1)) {
      nodes.push_back(static_cast<int>(random() % (used + 1)));
    }
    while (nodes.size() < size) nodes.push_back(nodes[nodes.size() - period]);
    const std::string mapping = ProcessMapping(nodes, 200).value_or("(vector,(9,1,1))");
    EXPECT_EQ(Deal(mapping, size), nodes) << mapping;
  }
}

}  // namespace
}  // namespace wireup::pmi
