#include "common/key_value.h"

#include "absl/strings/str_join.h"
#include "common/settings.h"
#include "testing/status_matchers.h"
#include "testing/temp_directory.h"

namespace wireup {
namespace {

// The pairs as "A<x> B<y>; C<z>", or the error.
std::string Summary(const absl::StatusOr<std::vector<KeyValueLine>>& lines) {
  if (!lines.ok()) return std::string(lines.status().message());
  return absl::StrJoin(*lines, "; ", [](std::string* text, const KeyValueLine& line) {
    *text += absl::StrJoin(line, " ", [](std::string* out, const KeyValue& pair) {
      absl::StrAppend(out, pair.key, "<", pair.value, ">");
    });
  });
}

std::string Parsed(absl::string_view text, const KeyValueOptions& options = {}) {
  return Summary(ParseKeyValueText(text, "f", options));
}

TEST(KeyValueTest, ReadsValuesAsSlurmDoes) {
  EXPECT_EQ(Parsed(""), "");
  EXPECT_EQ(Parsed("  a = x # why\n\n# B=1\n"), "a<x>");
  EXPECT_EQ(Parsed("A=\"x y\"\nA=\"\"\nA=b=c\nA+=1"), "A<x y>; A<>; A<b=c>; A<1>");
  EXPECT_EQ(Parsed("A=x\\#y\nA=x\\\\y\nA=x\\\\#y"), "A<x#y>; A<x\\y>; A<x\\>");
  EXPECT_EQ(Parsed("A=x\\\ny\nB=x\\  # goes on\ny"), "A<xy>; B<xy>");
  EXPECT_EQ(Parsed("A=\"x\"y"), "A<\"x\"y>");
}

TEST(KeyValueTest, ReadsFilesSavedOnOtherSystems) {
  EXPECT_EQ(Parsed("\xef\xbb\xbf"
                   "A=x\\\r\ny\r\n\r\nB=2\rC=3"),
            "A<xy>; B<2>; C<3>");
  EXPECT_EQ(Parsed("\u00a0X\u00a0=\u00a01\u00a0\n"), "X<1>");
  EXPECT_THAT(Parsed(absl::string_view("\xff\xfe"
                                       "A\0=\0",
                                       6)),
              testing::HasSubstr("not UTF-16"));
}

TEST(KeyValueTest, RefusesMoreThanAMillionSettingsEvenWhenLenient) {
  std::string text;
  for (int i = 0; i < 1'000'001; ++i) text += "A=1 ";
  EXPECT_EQ(Parsed(text, {.lenient = true}),
            "f:1: the configuration has more than 1000000 settings");
}

TEST(KeyValueTest, ErrorsNameTheLine) {
  EXPECT_EQ(Parsed("B=1\\\n2\nA="), "f:3: A=: the value is missing");
  EXPECT_EQ(Parsed("A"), "f:1: expected Key=Value, not \"A\"");
  EXPECT_EQ(Parsed("A=x B=y"), "f:1: unexpected \"B=y\" after the value of A");
  EXPECT_EQ(Parsed("A=\"x#y\""), "f:1: A=\"x: the quote is not closed");
  for (const char* text : {"A='x y'", "A=x\\ y", "A=x\\\n  y", " Include f2", "=1"}) {
    EXPECT_FALSE(ParseKeyValueText(text, "f").ok()) << text;
  }
}

TEST(KeyValueTest, ARecordTakesTheRestOfItsLine) {
  ASSERT_OK_AND_ASSIGN(const auto lines, ParseKeyValueText("A=1\nnodename=n1 A=2 a=3\nB=4", "f",
                                                           {.record_keys = {"NodeName"}}));
  EXPECT_EQ(Summary(lines), "A<1>; nodename<n1> A<2> a<3>; B<4>");
  EXPECT_EQ(FindKey(lines, "a")->value, "1");
  EXPECT_EQ(FindKey(lines[1], "A")->value, "3");
  EXPECT_EQ(FindKey(lines, "C"), nullptr);
}

TEST(KeyValueTest, ALenientReadKeepsWhatItCan) {
  EXPECT_EQ(Parsed("A=1 B=2 junk\n???\nInclude /no/such/file\nC=\nD=4", {.lenient = true}),
            "A<1> B<2>; C<>; D<4>");
}

TEST(KeyValueTest, IncludesStartFromTheIncludingFile) {
  const TempDirectory directory;
  directory.Write("sub/blue.conf", "B=2\ninclude c.conf");
  directory.Write("sub/c.conf", "C=3");
  EXPECT_EQ(
      Summary(ReadKeyValueFile(directory.Write("a", "ClusterName=Blue\nInclude sub/%c.conf\nD=4"))),
      "ClusterName<Blue>; B<2>; C<3>; D<4>");
}

TEST(KeyValueTest, RefusesIncludesThatAreMissingOrEndless) {
  const TempDirectory directory;
  EXPECT_THAT(ReadKeyValueFile(directory.Path("none")), HasCode(absl::StatusCode::kNotFound));
  EXPECT_THAT(ReadKeyValueFile(directory.Write("a", "Include none")),
              HasCode(absl::StatusCode::kInvalidArgument));
  EXPECT_THAT(ReadKeyValueFile(directory.Write("a", "Include a")), FailsWith("includes itself"));
  EXPECT_THAT(ReadKeyValueFile(directory.Write("a", "Include ./a")), FailsWith("16 levels"));
  EXPECT_THAT(ReadKeyValueFile(directory.Write("a", "Include %c")), FailsWith("ClusterName"));
}

TEST(KeyValueTest, ConvertsNumbersAndBooleans) {
  const auto number = [](const char* text) { return KeyValue{.value = text}.AsUnsigned(1, 4096); };
  EXPECT_THAT(number("10"), IsOkAndHolds(10U));
  EXPECT_THAT(number("0x1F"), IsOkAndHolds(31U));
  EXPECT_THAT(number("010"), IsOkAndHolds(8U));
  EXPECT_THAT(number("2K"), IsOkAndHolds(2048U));
  EXPECT_THAT(number("Unlimited"), IsOkAndHolds(4096U));
  for (const char* bad : {"0", "-1", "5k", "08", "0x", "1.5", "", "18446744073709551617"}) {
    EXPECT_THAT(number(bad), FailsWith("expected a number from 1 to 4096")) << bad;
  }
  EXPECT_THAT(KeyValue{.value = "UP"}.AsBool(), IsOkAndHolds(true));
  EXPECT_THAT(KeyValue{.value = "0"}.AsBool(), IsOkAndHolds(false));
  EXPECT_THAT(KeyValue{.value = "maybe"}.AsBool(), FailsWith("yes or no"));
}

TEST(SettingsTest, GivesValuesAndDefaultsAndLeavesOtherPrefixesAlone) {
  ASSERT_OK_AND_ASSIGN(const Settings settings,
                       Settings::Parse("pmicount=3\nPmiCount=4\nPmiMode=FAST\nPmiPorts=10-20\n"
                                       "PmiPort=7\nPmiHome=/a\nPmiOn=no\nAriesAnything=1"));
  SettingsReader reader(settings, "Pmi");
  EXPECT_EQ(reader.Unsigned("PmiCount", 1, 1, 9), 4U);
  EXPECT_EQ(reader.Choice("PmiMode", "slow", {"slow", "fast"}), "fast");
  EXPECT_EQ(reader.Range("PmiPorts", 1, 99), (NumberRange{10, 20}));
  EXPECT_EQ(reader.Range("PmiPort", 1, 99), (NumberRange{7, 7}));
  EXPECT_EQ(reader.AbsolutePath("PmiHome", "/"), "/a");
  EXPECT_FALSE(reader.Bool("PmiOn", true));
  EXPECT_EQ(reader.String("PmiUnset", "usual"), "usual");
  EXPECT_OK(reader.Finish());
}

absl::Status ReadPmiSettings(const Settings& settings) {
  SettingsReader reader(settings, "Pmi");
  reader.Unsigned("PmiCount", 1, 1, 9);
  reader.Range("PmiPorts", 1, 99);
  reader.AbsolutePath("PmiHome", "/");
  reader.Choice("PmiMode", "slow", {"slow", "fast"});
  return reader.Finish();
}

absl::Status ReadPmiSettings(absl::string_view text) {
  ASSIGN_OR_RETURN(const Settings settings, Settings::Parse(text));
  return ReadPmiSettings(settings);
}

TEST(SettingsTest, BadValuesAndUnknownKeysNameFileAndLine) {
  EXPECT_THAT(ReadPmiSettings("\nPmiCount=10"),
              FailsWith("wireup.conf:2: PmiCount=10: expected a number from 1 to 9"));
  EXPECT_THAT(ReadPmiSettings("PmiPorts=20-10"), FailsWith("FIRST-LAST"));
  EXPECT_THAT(ReadPmiSettings("PmiHome=a"), FailsWith("absolute path"));
  EXPECT_THAT(ReadPmiSettings("PmiMode=x"), FailsWith("one of slow, fast"));
  for (const char* key : {"PmiCuont", "PimCount", "Count", "pmi_count", "PmiCountOfThings"}) {
    EXPECT_THAT(ReadPmiSettings(absl::StrCat(key, "=1")),
                FailsWith(absl::StrCat("wireup.conf:1: ", key,
                                       "=1: unknown key; the nearest is PmiCount")));
  }
  EXPECT_OK(ReadPmiSettings("CncuCount=1"));
}

TEST(SettingsTest, AKeyThatLacksPartOfItsPrefixIsUnknown) {
  ASSERT_OK_AND_ASSIGN(const Settings settings, Settings::Parse("FirewallAllowOpen=no"));
  SettingsReader reader(settings, "JobFirewall");
  reader.Bool("JobFirewallAllowOpen", true);
  EXPECT_TRUE(reader.InDoubt("JobFirewallAllowOpen"));
  EXPECT_THAT(reader.Finish(), FailsWith("unknown key; the nearest is JobFirewallAllowOpen"));
}

TEST(SettingsTest, TheFileIsOptionalButMustBeReadable) {
  const TempDirectory directory;
  EXPECT_OK(Settings::Load(directory.Path("wireup.conf")));
  EXPECT_FALSE(Settings::Load(directory.path()).ok());
}

class TolerantSettingsTest : public ::testing::Test {
 protected:
  Settings Load(absl::string_view text) {
    problems_.clear();
    return Settings::LoadTolerantly(
        directory_.Write("wireup.conf", text),
        {.node_name = "n7", .host_name = "h7", .on_problem = [this](const absl::Status& problem) {
           problems_.emplace_back(problem.message());
         }});
  }

  bool AllowsOpen(absl::string_view text) {
    const Settings settings = Load(text);
    SettingsReader reader(settings, "Aries");
    reader.Unsigned("AriesPort", 1, 1, 9);
    return reader.Bool("AriesAllowOpen", true) && !reader.InDoubt("AriesAllowOpen");
  }

  TempDirectory directory_;
  std::vector<std::string> problems_;
};

TEST_F(TolerantSettingsTest, ReportsEachBadLineAndUsesTheRest) {
  const Settings settings =
      Load("PmiCount=3\nno pair\nPmiCount=4 5\nPimMode=fast\nPmiPorts=x\nInclude absent\n");
  EXPECT_EQ(SettingsReader(settings, "Pmi").Unsigned("PmiCount", 1, 1, 9), 3U);
  EXPECT_OK(ReadPmiSettings(settings));
  using ::testing::HasSubstr;
  EXPECT_THAT(problems_, ::testing::UnorderedElementsAre(
                             HasSubstr(":2: expected Key=Value"), HasSubstr(":3: unexpected \"5\""),
                             HasSubstr(":4: PimMode=fast: unknown key; the nearest is PmiMode"),
                             HasSubstr(":5: PmiPorts=x"), HasSubstr("absent")));
}

TEST_F(TolerantSettingsTest, RefusesThreeMillionLinesWithOneMessage) {
  std::string text;
  for (int i = 0; i < 3'000'000; ++i) text += "AriesPort=1\n";
  EXPECT_FALSE(AllowsOpen(text));
  EXPECT_THAT(problems_,
              testing::ElementsAre(testing::EndsWith("wireup.conf: the settings exceed 1 MiB")));
}

TEST_F(TolerantSettingsTest, IncludedFilesCountTowardsTheLimit) {
  directory_.Write("half", std::string(600'000, '#'));
  Load("Include half\nInclude half\n");
  EXPECT_THAT(problems_, testing::ElementsAre(testing::EndsWith("the settings exceed 1 MiB")));
}

TEST_F(TolerantSettingsTest, ASafetySettingNeverFailsOpen) {
  for (const char* text : {"AriesAllowOpen=nope", "AriesAlowOpen=no", "AreisAllowOpen=no",
                           "AllowOpen=no", "AriesOpen=no", "AriesAllowOpen no", "AriesAllowOpen=",
                           "Include absent", "AriesAllowOpen=yes\nAriesAllowOpen=nno"}) {
    EXPECT_FALSE(AllowsOpen(text)) << text;
  }
  EXPECT_FALSE(AllowsOpen(absl::string_view("A\0r\0i\0e\0s\0", 10)));
  for (const char* text : {"", "AriesPort=many", "PmiTypo=1", "AriesAllowOpen=yes\nAriesProt=1"}) {
    EXPECT_TRUE(AllowsOpen(text)) << text;
  }
}

TEST_F(TolerantSettingsTest, ExpandsTheNodesNamesInPaths) {
  const Settings settings = Load("PmiHome=/scratch/%n/%h");
  EXPECT_EQ(SettingsReader(settings, "Pmi").AbsolutePath("PmiHome", "/"), "/scratch/n7/h7");
}

TEST_F(TolerantSettingsTest, TakesLinesFromCommentsInSlurmConf) {
  directory_.Write("slurm.conf",
                   "ClusterName=x\n#@wireup.conf PmiCount=2\r\n #@Wireup.conf\tPmiOther=3\n"
                   "#@federation.conf NodeName=a\n# wireup.conf PmiOther=4\n#@wireup.conf bad\n");
  const Settings settings = Load("PmiCount=5");
  SettingsReader reader(settings, "Pmi");
  EXPECT_EQ(reader.Unsigned("PmiCount", 1, 1, 9), 5U);
  EXPECT_EQ(reader.Unsigned("PmiOther", 1, 1, 9), 3U);
  EXPECT_THAT(problems_, ::testing::ElementsAre(::testing::HasSubstr("/slurm.conf:6: expected")));
  EXPECT_THAT(ReadSiteFile(directory_.Path("federation.conf")), IsOkAndHolds(::testing::SizeIs(1)));
  EXPECT_TRUE(absl::IsNotFound(ReadSiteFile(directory_.Path("other.conf")).status()));
}

}  // namespace
}  // namespace wireup
