// From a command line to each rank's node and CPUs. //testing/e2e/pmi2run compares many more with
// the real launchers.

#include "pmi2/run/placement.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "pmi2/run/rank_variables.h"
#include "pmi2/run/sample_topology.h"

namespace wireup::pmi2run {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Pair;

const Surroundings kLaptop = {.host = "laptop.example", .cpus = 8};
const Surroundings kSalloc = {.host = "login", .allocation = {{"a", 2}, {"b", 1}, {"c", 2}}};
const Surroundings kScript = {.host = "a", .allocation = {{"a", 3}, {"b", 1}}, .node = "a"};

// What follows the first newline of `command` is the text of every file.
absl::StatusOr<CommandLine> Parse(const std::string& command, const Variables& variables = {}) {
  const std::pair<std::string, std::string> halves =
      absl::StrSplit(command, absl::MaxSplits('\n', 1));
  return ParseCommandLine(absl::StrSplit(halves.first, ' '),
                          {variables, [&](const std::string&, size_t) { return halves.second; }});
}

absl::StatusOr<Placement> PlaceJob(const std::string& command, const Surroundings& here,
                                   const Variables& variables = {}) {
  ASSIGN_OR_RETURN(const CommandLine line, Parse(command, variables));
  ASSIGN_OR_RETURN(const HostLists hosts, FindHosts(line, here));
  return Place(line, here, hosts, SampleTopologies);
}

// The first letter of each rank's node, or the error.
std::string Nodes(const std::string& command, const Surroundings& here = kSalloc,
                  const Variables& variables = {}) {
  const absl::StatusOr<Placement> placement = PlaceJob(command, here, variables);
  if (!placement.ok()) return std::string(placement.status().message());
  std::string text;
  for (const int node : placement->layout.node_of_rank) text += placement->layout.names[node][0];
  return text;
}

std::string Cpus(const std::string& options) {
  const absl::StatusOr<Placement> placement = PlaceJob(options + " -n 4 p", kLaptop);
  return placement.ok() ? absl::StrJoin(placement->cpus, " ") : placement.status().ToString();
}

TEST(PlacementTest, WithoutACountItFillsTheAllocation) {
  EXPECT_EQ(Nodes("p"), "aabcc");
  EXPECT_EQ(Nodes("--map-by node p"), "abcac");
  EXPECT_EQ(Nodes("p", kLaptop), "l");
  EXPECT_EQ(Nodes("--map-by core p", kLaptop), "llll");
}

TEST(PlacementTest, StartsAgainWhenTheSlotsAreFull) {
  EXPECT_EQ(Nodes("-n 7 p"), "aabccaa");
  EXPECT_EQ(Nodes("-x A -n 7 p"), "aabccaa");
  EXPECT_EQ(Nodes("-n 2 p : -np 2 q"), "aabc");
  EXPECT_EQ(Nodes("--nooversubscribe -n 6 p"), "the ranks of p exceed the slots");
  EXPECT_EQ(Nodes("-hostfile f -n 3 p\na max_slots=2"), "the ranks of p exceed max_slots");
}

TEST(PlacementTest, MappingByNodePassesOverAFullOne) {
  EXPECT_EQ(Nodes("--map-by node -n 4 p", kScript), "abaa");
  EXPECT_EQ(Nodes("--map-by=NODE --oversubscribe -n 5 p"), "abcab");
}

TEST(PlacementTest, TakesEveryWayToNameHosts) {
  EXPECT_EQ(Nodes("-ppn 2 p"), "aabbcc");
  EXPECT_EQ(Nodes("--map-by ppr:1:node p"), "abc");
  EXPECT_EQ(Nodes("-hosts c,A.example:2 p"), "caa");
  EXPECT_EQ(Nodes("-H b -n 2 p : --host c:2,a q"), "bbcca");
  EXPECT_EQ(Nodes("-H +n2 -H a p"), "ca");
  EXPECT_EQ(Nodes("-hostfile f -H c p\na slots=2\nc slots=2"), "c");
  EXPECT_EQ(Nodes("--rankfile f p\nrank 0=c slot=0\nrank 1=a slot=1"), "ca");
  EXPECT_EQ(Nodes("--nolocal p", kScript), "b");
  EXPECT_EQ(Nodes("-hosts a,d p"), "host d is not in this allocation");
}

TEST(PlacementTest, ActsOnTheLaunchersSettings) {
  EXPECT_EQ(Nodes("--mca rmaps_base_mapping_policy node -n 3 p"), "abc");
  EXPECT_EQ(Nodes("-n 3 p", kSalloc, {"PRTE_MCA_rmaps_default_mapping_policy=node"}), "abc");
  EXPECT_EQ(Nodes("--map-by slot -n 3 p", kSalloc, {"OMPI_MCA_rmaps_base_bynode=1"}), "aab");
  EXPECT_EQ(Nodes("-ppn 2 -n 3 p", kSalloc, {"OMPI_MCA_rmaps_base_bynode=1"}), "aab");
  EXPECT_EQ(Nodes("p\nc:2", kSalloc, {"HYDRA_HOST_FILE=f"}), "cc");
  EXPECT_EQ(Nodes("--mca rmaps_dist_device ib0 p"),
            "cannot honour OMPI_MCA_rmaps_dist_device=\"ib0\"");
}

TEST(PlacementTest, StaysHereWhenNoOtherNodeIsWanted) {
  EXPECT_EQ(Nodes("-hosts localhost -n 3 p"), "lll");
  EXPECT_EQ(Nodes("-launcher fork -n 3 p"), "lll");
  Surroundings task = kScript;
  task.in_task = true;
  EXPECT_EQ(Nodes("p", task), "a");
  EXPECT_EQ(Nodes("-n 5 p", task), "aaaaa");
  EXPECT_EQ(Nodes("-H LAPTOP:2 p", kLaptop), "ll");
  EXPECT_THAT(Nodes("-H a p", kLaptop), HasSubstr("only inside a Slurm allocation"));
}

TEST(BindingTest, FollowsMapByAndBindTo) {
  EXPECT_EQ(Cpus("-x A"), "");
  EXPECT_EQ(Cpus("--bind-to none --map-by socket"), "");
  EXPECT_EQ(Cpus("--bind-to core"), "0-1 2-3 4-5 6-7");
  EXPECT_EQ(Cpus("--map-by package --bind-to core"), "0-1 4-5 2-3 6-7");
  EXPECT_EQ(Cpus("--map-by ppr:2:socket"), "0-3 0-3 4-7 4-7");
  EXPECT_EQ(Cpus("-bind-to hwthread:2"), "0-1 2-3 4-5 6-7");
}

TEST(BindingTest, RanksShareCpusIfThereAreTooFew) {
  EXPECT_EQ(Cpus("--map-by slot:PE=2"), "0-3 4-7 0-3 4-7");
}

TEST(CommandLineTest, AnOptionThatCannotBeHonouredIsNamed) {
  EXPECT_EQ(Nodes("--map-by dist p"), "cannot honour --map-by dist");
  EXPECT_EQ(Nodes("-bind-to gpu p"), "cannot honour -bind-to gpu");
  EXPECT_EQ(Nodes("--xterm=0 p"), "cannot honour --xterm");
  EXPECT_EQ(Nodes("--hostfiel f p"), "unknown option --hostfiel; the nearest is --hostfile");
  EXPECT_EQ(Nodes("--timing=1 p"), "--timing takes no value");
  EXPECT_EQ(Nodes("-ppn 1 p : -ppn 2 q"), "-ppn must be the same for every program");
}

TEST(CommandLineTest, SetsVariablesInEveryStyle) {
  EXPECT_THAT(Parse("-x UNSET -x A=1=2 -genv B 2 -genv C=3 --mca btl self p")->environment,
              ElementsAre("A=1=2", "B=2", "C=3", "OMPI_MCA_btl=self"));
}

TEST(CommandLineTest, AFileOfProgramsReadsAlikeHoweverItWasSaved) {
  for (const char* text :
       {"-n 2 p one\n-n 1 q", "-n 2 p one : -n 1 q\n",
        "\xEF\xBB\xBF# job\r\n\r\n -n\t2  p one # first\r\n-n 1\xC2\xA0q \r\n"}) {
    const CommandLine line = Parse(std::string("-configfile f\n") + text).value();
    ASSERT_EQ(line.programs.size(), 2) << text;
    EXPECT_EQ(line.programs[0].ranks, 2);
    EXPECT_THAT(line.programs[0].arguments, ElementsAre("p", "one"));
    EXPECT_THAT(line.programs[1].arguments, ElementsAre("q"));
  }
}

TEST(CommandLineTest, AFileOfProgramsCannotMultiplyAVariable) {
  std::string text = "--app f\n";
  for (int i = 0; i < 100; ++i) text += "-x A p\n";
  EXPECT_EQ(Parse(text, {"A=" + std::string(1 << 20, 'a')}).status().message(),
            "the options set more than 16 MiB of variables");
}

TEST(RankVariablesTest, SlurmsDescribeTheRanksAndNotOurStep) {
  const pmi::Layout layout = PlaceJob("-hosts c:2,a:2,b p", kSalloc)->layout;
  const pmi::TaskPlace tasks[] = {{2, 0}, {3, 0}};
  EXPECT_THAT(NodeVariables(layout, 1, tasks, /*with_slurms=*/true),
              IsSupersetOf({Pair("SLURM_STEP_NODELIST", "c,a,b"), Pair("SLURM_NTASKS", "5"),
                            Pair("SLURM_STEP_TASKS_PER_NODE", "2(x2),1"), Pair("SLURM_NODEID", "1"),
                            Pair("SLURM_GTIDS", "2,3")}));
}

}  // namespace
}  // namespace wireup::pmi2run
