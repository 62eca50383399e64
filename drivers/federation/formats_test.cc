#include <string>
#include <vector>

#include "common/state_file.h"
#include "drivers/federation/adapter_config.h"
#include "drivers/federation/allocation_files.h"
#include "drivers/federation/describe.h"
#include "drivers/federation/network_option.h"
#include "drivers/federation/options.h"
#include "drivers/federation/records.h"
#include "drivers/federation/window_allocator.h"
#include "testing/federation_examples.h"
#include "testing/status_matchers.h"

namespace wireup::federation {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

absl::StatusOr<NodeInfo> ReadNode(absl::string_view bytes) {
  PackReader reader(bytes);
  return UnpackNodeInfo(reader);
}

absl::StatusOr<StepTables> ReadJob(absl::string_view bytes) {
  PackReader reader(bytes);
  return UnpackStepTables(reader, 64);
}

absl::StatusOr<std::string> Write(const NodeInfo& node) {
  PackWriter writer;
  RETURN_IF_ERROR(PackNodeInfo(node, writer));
  return std::move(writer).Finish();
}

absl::StatusOr<std::string> Write(const StepTables& job) {
  PackWriter writer;
  RETURN_IF_ERROR(PackStepTables(job, 64, writer));
  return std::move(writer).Finish();
}

std::string Patched(std::string bytes, size_t offset, absl::string_view hex) {
  const std::string patch = Hex(hex);
  return bytes.replace(offset, patch.size(), patch);
}

NodeInfo ExampleNode() {
  return {"n1", {{"sni0", 10, 1, 1 << 24, 1 << 20, 1 << 26, {{16, 10, 7}, {17, 9, 0}}}}};
}

TEST(RecordsTest, NodeInfoHasTheOldBytes) {
  EXPECT_EQ(ExampleNodeInfo().size(), 77);
  EXPECT_THAT(Write(ExampleNode()), IsOkAndHolds(ExampleNodeInfo()));
  EXPECT_THAT(ReadNode(ExampleNodeInfo()), IsOkAndHolds(ExampleNode()));
}

TEST(RecordsTest, JobInfoHasTheOldBytes) {
  const StepTables job = {.key = 7,
                          .description = "slurm federation driver key=7",
                          .tables = {{"sni0", {{0, 10, 16}, {1, 11, 16}}}}};
  EXPECT_EQ(ExampleJobInfo().size(), 106);
  EXPECT_THAT(Write(job), IsOkAndHolds(ExampleJobInfo()));
  EXPECT_THAT(ReadJob(ExampleJobInfo()), IsOkAndHolds(job));
  EXPECT_THAT(Write(StepTables()),
              IsOkAndHolds(Hex("c00cc00e ffff 00000040") + std::string(71, '\0')));
}

TEST(RecordsTest, FedStateHasTheOldBytes) {
  const FedState state = {{ExampleNode()}, 8};
  PackWriter writer;
  ASSERT_OK(PackFedState(state, writer));
  EXPECT_EQ(writer.bytes(), ExampleFedState());
  EXPECT_THAT(ParseFedState(ExampleFedState()), IsOkAndHolds(state));
}

TEST(RecordsTest, EveryTruncationIsAnError) {
  for (size_t size = 0; size < ExampleJobInfo().size(); ++size) {
    EXPECT_FALSE(ReadJob(ExampleJobInfo().substr(0, size)).ok()) << size;
    EXPECT_EQ(ReadNode(ExampleNodeInfo().substr(0, size)).ok(), size >= 77) << size;
    EXPECT_EQ(ParseFedState(ExampleFedState().substr(0, size)).ok(), size >= 87) << size;
  }
}

TEST(RecordsTest, RefusesBadMagicNamesAndCounts) {
  EXPECT_THAT(ReadNode(ExampleJobInfo()), FailsWith("bad magic"));
  EXPECT_THAT(ReadJob(ExampleNodeInfo()), FailsWith("bad magic"));
  EXPECT_THAT(ParseFedState(Patched(ExampleFedState(), 0, "00")), FailsWith("bad magic"));
  EXPECT_THAT(ReadNode(Patched(ExampleNodeInfo(), 28, "00000003")), FailsWith("3 adapters"));
  EXPECT_FALSE(ReadNode(Patched(ExampleNodeInfo(), 57, "ffffffff")).ok());
  EXPECT_THAT(ReadNode(Patched(ExampleNodeInfo(), 8, "00")), FailsWith("name is empty"));
  EXPECT_THAT(ReadNode(Patched(ExampleNodeInfo(), 40, "31")), FailsWith("not terminated"));
  EXPECT_THAT(ReadJob(Patched(ExampleJobInfo(), 6, "00000041")), FailsWith("65 bytes instead"));
  EXPECT_THAT(ReadJob(Patched(ExampleJobInfo(), 79, "ffff")), FailsWith("65535 tables"));
  EXPECT_FALSE(ReadJob(Patched(ExampleJobInfo(), 81, "7fffffff")).ok());
  EXPECT_FALSE(ParseFedState(Patched(ExampleFedState(), 4, "ffffffff")).ok());
}

TEST(RecordsTest, RefusesToPackWhatDoesNotFit) {
  EXPECT_OK(Write(NodeInfo{.name = std::string(19, 'n')}));
  EXPECT_THAT(Write(NodeInfo{.name = std::string(20, 'n')}), FailsWith("longer than 19"));
  EXPECT_THAT(Write(NodeInfo()), FailsWith("empty"));
  EXPECT_THAT(Write(StepTables{.description = std::string(64, 'd')}), FailsWith("longer than 63"));
}

TEST(RecordsTest, MemorySaturates) {
  NodeInfo node = ExampleNode();
  node.adapters[0].free_memory = uint64_t{4} << 30;
  EXPECT_EQ(ReadNode(Write(node).value())->adapters[0].free_memory, UINT32_MAX);
}

TEST(RecordsTest, NamesEveryStatus) {
  EXPECT_EQ(StatusName(0), "SUCCESS");
  EXPECT_EQ(StatusName(14), "NO_RDMA_AVAIL");
  EXPECT_EQ(StatusName(15), "unknown status 15");
  EXPECT_EQ(StatusName(-1), "unknown status -1");
}

TEST(NetworkOptionTest, ReadsWholeWordsInAnyCase) {
  using enum NetworkOption::Adapters;
  const auto parse = [](absl::string_view text) { return ParseNetworkOption(text, {"ib0"}); };
  EXPECT_EQ(parse("").adapters, kAll);
  EXPECT_EQ(parse("us,pipe").adapters, kAll);
  EXPECT_EQ(parse("sn_all,IP").adapters, kNone);
  EXPECT_EQ(parse("sn_single,sn_all").adapters, kAll);
  EXPECT_EQ(parse("sni1, Sn_Single").adapters, kFirst);
  EXPECT_EQ(parse("SNI1").name, "sni1");
  EXPECT_EQ(parse("sni10").name, "sni10");
  EXPECT_EQ(parse("us,ib0").name, "ib0");
  EXPECT_TRUE(parse("us,Bulk_Xfer").bulk_transfer);
  EXPECT_FALSE(parse("no_bulk_xfer").bulk_transfer);
}

// One line for each adapter of each node.
absl::StatusOr<std::vector<std::string>> Declared(absl::string_view text) {
  ASSIGN_OR_RETURN(const AdapterConfig config, AdapterConfig::Parse(text));
  ASSIGN_OR_RETURN(const std::vector<Node> nodes, config.Nodes());
  std::vector<std::string> lines;
  for (const Node& node : nodes) {
    for (const Adapter& adapter : node.adapters) {
      lines.push_back(AdapterConfigLine(node.name, adapter));
    }
  }
  return lines;
}

TEST(AdapterConfigTest, OneLineIsEnoughHoweverItIsSaved) {
  for (const char* text : {
           "NodeName=nid[00001-00002] AdapterName=sni0 Windows=4",
           "\xef\xbb\xbf# Adapters\r\n\r\nNodeName=nid[00001-00002] AdapterName=sni0 Windows=4\r\n",
           "  nodename = nid[00001-00002]\tADAPTERNAME=SNI0  windows=\"4\"  # two nodes\n\n",
           "Windows=4 AdapterName=sni0 \\\r\n  NodeName=nid00001,nid00002\r\n",
       }) {
    EXPECT_THAT(Declared(text),
                IsOkAndHolds(ElementsAre("NodeName=nid00001 AdapterName=sni0 Windows=4 Lid=1",
                                         "NodeName=nid00002 AdapterName=sni0 Windows=4 Lid=2")))
        << text;
  }
}

TEST(AdapterConfigTest, SpreadsListsOverNodesAndAdapters) {
  EXPECT_THAT(
      Declared("NodeName=a,b AdapterName=sni[0-1] WindowIds=16-17,20 Lid=10-13 NetworkId=1,2\n"
               "NodeName=c AdapterName=sni0 Windows=1 NetworkId=1\n"
               "NodeName=c AdapterName=ib0 Windows=1 Interface=eth1 Address=FD00:0::1\n"),
      IsOkAndHolds(
          ElementsAre("NodeName=a AdapterName=sni0 WindowIds=16-17,20 Lid=10 NetworkId=1",
                      "NodeName=a AdapterName=sni1 WindowIds=16-17,20 Lid=11 NetworkId=2",
                      "NodeName=b AdapterName=sni0 WindowIds=16-17,20 Lid=12 NetworkId=1",
                      "NodeName=b AdapterName=sni1 WindowIds=16-17,20 Lid=13 NetworkId=2",
                      "NodeName=c AdapterName=sni0 Windows=1 Lid=1 NetworkId=1",
                      "NodeName=c AdapterName=ib0 Windows=1 Interface=eth1 Address=fd00::1")));
}

TEST(AdapterConfigTest, ChosenLidsAvoidDeclaredOnes) {
  EXPECT_THAT(Declared("NodeName=a AdapterName=x Windows=1\n"
                       "NodeName=b AdapterName=x Windows=1 Lid=1"),
              IsOkAndHolds(ElementsAre(HasSubstr("Lid=2"), HasSubstr("Lid=1"))));
}

TEST(AdapterConfigTest, TheOldFormNamesTheAdaptersOfNodesWithoutALine) {
  ASSERT_OK_AND_ASSIGN(const AdapterConfig config,
                       AdapterConfig::Parse("AdapterName=old\nAdapterName=sni[0-1]\n"
                                            "NodeName=a AdapterName=ib0 Windows=1"));
  EXPECT_THAT(config.LocalAdapters(), IsOkAndHolds(ElementsAre("sni0", "sni1")));
  EXPECT_EQ(config.AdaptersOf("a")->at(0).name, "ib0");
  EXPECT_EQ(config.AdaptersOf("b")->at(1).name, "sni1");
}

TEST(AdapterConfigTest, ErrorsNameTheLineAndTheCause) {
  const std::string node = "NodeName=n[1-2] AdapterName=sni0 ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"# nothing", "no line has an AdapterName"},
      {"AdapterName=sni[0-2]", "federation.conf:1: AdapterName=sni[0-2]"},
      {"AdapterName=sni10", "one to four letters"},
      {"AdapterName=a,A", "named twice"},
      {"AdapterName=sni0 Windows=4", "needs a NodeName"},
      {"\nNodeName=n1 Windows=4", "federation.conf:2: NodeName=n1: the line needs an AdapterName"},
      {node, "either Windows or WindowIds"},
      {node + "Windows=0", "Windows=0"},
      {node + "Windows=4097", "Windows=4097"},
      {node + "Windows=4 Windows=5", "twice"},
      {node + "Window=4", "unknown key"},
      {node + "WindowIds=65536", "0 to 65535"},
      {node + "Windows=4 Lid=1", "expected 2 values"},
      {node + "Windows=4 Lid=1,1", "already has lid 1"},
      {node + "Windows=4 Address=a,b", "not an IP address"},
      {node + "Windows=4 Address=10.0.0.1,10.0.0.1", "already has address 10.0.0.1"},
      {node + "Windows=4\n" + node + "Windows=4", "n1 already has sni0"},
      {node + "Windows=4\nNodeName=n1 AdapterName=a,b Windows=1", "already has two"},
      {"NodeName=n[0-65535] AdapterName=a Windows=1", "65535"},
  };
  for (const auto& [text, cause] : cases) EXPECT_THAT(Declared(text), FailsWith(cause)) << text;
}

TEST(OptionsTest, TheVendorBackendIsTheDefaultWhereItIsBuiltIn) {
  EXPECT_EQ(ReadOptions({}, true)->backend, "vendor");
  EXPECT_EQ(ReadOptions({}, false)->backend, "linux");
  EXPECT_THAT(ReadOptions(*Settings::Parse("FederationBackend=Vendor"), false),
              FailsWith("lacks the vendor's libraries"));
  EXPECT_THAT(ReadOptions(*Settings::Parse("FederationFirstPort=57345"), false),
              FailsWith("57344"));
}

TEST(DescribeTest, ShowsTheOldFormats) {
  EXPECT_THAT(ReportAsText(DescribeState(ExampleFedState()).value()), HasSubstr("key_counter: 8"));
  EXPECT_THAT(ReportAsText(DescribeState(ExampleNodeInfo()).value()), HasSubstr("UNLOADED_STATE"));
  EXPECT_THAT(ReportAsText(DescribeState(ExampleJobInfo()).value()), HasSubstr("key: 7"));
}

TEST(DescribeTest, TellsDamagedFilesFromThoseOfOthers) {
  EXPECT_THAT(DescribeState(ExampleFedState() + "x"), HasCode(absl::StatusCode::kDataLoss));
  EXPECT_THAT(DescribeState(EncodeState({kMainFormat.kind, 2}, "")), FailsWith("later Wireup"));
  EXPECT_THAT(DescribeState(EncodeState({"other"}, "")), HasCode(absl::StatusCode::kNotFound));
  EXPECT_THAT(DescribeState("text"), HasCode(absl::StatusCode::kNotFound));
}

}  // namespace
}  // namespace wireup::federation
