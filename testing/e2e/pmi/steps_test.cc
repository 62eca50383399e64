// The shapes that a Slurm step can have.

#include <csignal>
#include <map>
#include <regex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/version.h"
#include "testing/e2e/pmi/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Result;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

Result Shell(const std::string& script) { return SharedCluster().login().Shell(script); }

std::string Field(const std::string& line, const std::string& name) {
  const size_t start = (" " + line).find(" " + name + "=") + name.size() + 1;
  return line.substr(start, line.find(' ', start) - start);
}

auto AreServedRanks(int count) {
  return AllOf(SizeIs(count), Each(HasSubstr(absl::StrCat(" size=", count, " "))),
               Each(HasSubstr(absl::StrCat("wireup=", kVersion))));
}

// For a line of which `cut` has kept `fields`, and the field that names the server.
std::string Served(absl::string_view fields) { return absl::StrCat(fields, " wireup=", kVersion); }

// Reads a mapping as MPICH does, and gives the node of each rank.
std::vector<int> DecodeMapping(const std::string& mapping, size_t ranks) {
  static const std::regex tuple(R"(\((\d+),(\d+),(\d+)\))");
  std::vector<int> nodes;
  for (size_t round = 0; round < ranks && nodes.size() < ranks; ++round) {
    for (std::sregex_iterator at(mapping.begin(), mapping.end(), tuple), end; at != end; ++at) {
      for (int node = 0; node < std::stoi((*at)[2]); ++node) {
        nodes.insert(nodes.end(), std::stoi((*at)[3]), std::stoi((*at)[1]) + node);
      }
    }
  }
  nodes.resize(ranks, -1);
  return nodes;
}

// `lines` are "rank=R node=N", and one of them has "mapping=M" too.
void ExpectTrueMapping(const Words& lines) {
  std::string mapping;
  for (const std::string& line : lines) {
    if (line.find("mapping=") != line.npos) mapping = Field(line, "mapping");
  }
  const std::vector<int> nodes = DecodeMapping(mapping, lines.size());
  std::map<int, std::string> name_of_node;
  std::map<std::string, int> node_of_name;
  for (const std::string& line : lines) {
    const int node = nodes.at(std::stoi(Field(line, "rank")));
    const std::string name = Field(line, "node");
    EXPECT_EQ(name_of_node.emplace(node, name).first->second, name) << mapping;
    EXPECT_EQ(node_of_name.emplace(name, node).first->second, node) << mapping;
  }
}

constexpr char kShowMapping[] =
    "init; echo rank=$rank node=$node $( ((rank)) || echo mapping=$(mapping)); fence; finalize";

class LayoutTest : public testing::TestWithParam<const char*> {
 protected:
  static Words Srun() { return Words{"srun", "-n7"} + Words(absl::StrSplit(GetParam(), ' ')); }
};

INSTANTIATE_TEST_SUITE_P(
    Srun, LayoutTest,
    testing::Values("-N1", "-N3 --distribution=block", "-N3 --distribution=cyclic",
                    "-N2 --distribution=plane=2",
                    "--distribution=arbitrary --nodelist=nid0000[3,1,1,4,3,3,1]"));

TEST_P(LayoutTest, MpisSharedMemorySplitMatchesTheNodes) {
  const Words lines = Output(SharedCluster().login().Run(Srun() + Words{"mpi_hello"}));
  ASSERT_THAT(lines, AreServedRanks(7));
  std::map<std::string, int> ranks;
  for (const std::string& line : lines) ++ranks[Field(line, "node")];
  for (const std::string& line : lines) {
    EXPECT_EQ(std::stoi(Field(line, "node_size")), ranks[Field(line, "node")]) << line;
  }
}

TEST_P(LayoutTest, Libpmi2ReadsEveryPeerAndTheMappingIsTrue) {
  const cluster::Host& login = SharedCluster().login();
  EXPECT_THAT(Output(login.Run(Srun() + Words{"exchange_pmi2", "--peers=all"})), AreServedRanks(7));
  ExpectTrueMapping(Output(login.Run(Srun() + Client(2, kShowMapping))));
}

TEST(StepsTest, ALongCyclicMappingIsShortenedAndAnIrregularOneIsAMiss) {
  for (const int version : {1, 2}) {
    const Words lines = Output(SharedCluster().login().Run(
        Words{"srun", "-N2", "-n256", "--overcommit", "--distribution=cyclic"} +
        Client(version, kShowMapping)));
    ASSERT_THAT(lines, SizeIs(256));
    ExpectTrueMapping(lines);
  }
  EXPECT_THAT(Output(Shell(R"(
    RANDOM=1; for i in {1..250}; do echo nid0000$((1 + RANDOM % 4)); done >irregular
    salloc -Q -N4 --exclusive srun -n250 --overcommit --distribution=arbitrary --nodelist=./irregular \
      pmi_client.sh 2 '((rank)) || { init; mapping || field found; finalize; }')")),
              ElementsAre("FALSE"));
}

TEST(StepsTest, MultiProgNumbersItsPrograms) {
  EXPECT_THAT(Output(Shell(R"(
    printf '# ranks program\n\n2,0 mpi_hello\n1 mpi_hello \\\n 3\n* mpi_hello\n' >programs
    srun -N2 -n4 --multi-prog programs | cut -d' ' -f1,5,7)")),
              ElementsAre(Served("rank=0 appnum=0"), Served("rank=1 appnum=1"),
                          Served("rank=2 appnum=0"), Served("rank=3 appnum=2")));
}

TEST(StepsTest, AHeterogeneousJobOrStepIsOneWorld) {
  for (const std::string prefix : {"", "salloc -Q -N3 -n6 "}) {
    EXPECT_THAT(
        Output(Shell(prefix + "srun -N1 -n1 mpi_hello : -N2 -n2 mpi_hello | cut -d' ' -f1,2,5,7")),
        ElementsAre(Served("rank=0 size=3 appnum=0"), Served("rank=1 size=3 appnum=1"),
                    Served("rank=2 size=3 appnum=1")));
    const Result result =
        Shell(prefix + "srun -N1 -n1 mpi_scenario : -N1 -n1 mpi_scenario abort 1 42");
    EXPECT_FALSE(result.ok() || result.timed_out) << result;
  }
}

TEST(StepsTest, StepsAtOnceKeepApart) {
  EXPECT_THAT(Output(Shell(R"(salloc -Q -N4 --exclusive bash -c 'for step in {1..6}; do
      srun -N4 -n4 --overlap pmi_client.sh 2 "init; put k\$rank $step; fence; [[ \$(get k0) == $step ]] && echo own; finalize" &
    done; wait')")),
              AllOf(SizeIs(24), Each("own")));
}

TEST(StepsTest, ABatchScriptIsUntouchedAndItsStepsAreServed) {
  EXPECT_THAT(Output(Shell(R"(
    sbatch -Q --wait -N2 -o batch.out --wrap 'echo "[$PMI_FD$WIREUP_VERSION]"; srun exchange_pmi2'
    cut -d' ' -f1,5 batch.out)")),
              ElementsAre("[]", Served("rank=0"), Served("rank=1")));
}

// Three ranks end at the signal, by their handler or by its default action.
TEST(StepsTest, ARankMayWriteItsCheckpointWhenTheJobIsSignalled) {
  for (const char* others : {"trap 'exit 0' USR1; while :; do sleep 0.1; done", "exec sleep 600"}) {
    cluster::Process job = SharedCluster().login().Start(
        Words{"srun", "-N2", "-n4", "-Jcheckpoint"} + Client(2, absl::StrCat(R"(
      ((rank)) || trap 'sleep 1; echo written; exit 0' USR1
      init; fence
      if ((rank)); then (sleep 0.3; echo up$rank) & )",
                                                                             others, R"(; fi
      while :; do sleep 0.1; done 2>/dev/null)")));
    for (const char* line : {"up1", "up2", "up3"}) ASSERT_TRUE(job.WaitForOutput(line));
    ASSERT_TRUE(Shell("scancel -s USR1 -n checkpoint").ok());
    const Result result = job.Wait();
    EXPECT_THAT(result.out, HasSubstr("written")) << result;
    EXPECT_THAT(Messages(result), testing::IsEmpty());
  }
}

TEST(StepsTest, AStepThatIsEndedAfterItsGraceDoesNotExitWithZero) {
  const Result result = Shell(R"(srun -N2 pmi_client.sh 2 'trap "exit 0" TERM; init; fence
    ((rank)) || while :; do sleep 0.1; done')");
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(Messages(result), ElementsAre(HasSubstr("exited before finalize while other ranks")));
}

TEST(StepsTest, TheUserCanHaveTheOtherRanksRunOn) {
  for (const std::string option : {"-K0", "--no-kill"}) {
    const Result result = Shell("srun -N2 -n3 " + option + R"( pmi_client.sh 2 'init; fence
      ((rank != 1)) || kill -9 $$; sleep 1; echo on; finalize')");
    EXPECT_THAT(result.SortedLines(), ElementsAre("on", "on")) << result;
    EXPECT_THAT(Messages(result), testing::IsEmpty());
  }
}

TEST(StepsTest, AProgramThatFailsUnderATerminalLeavesWhatTheUserTypesTo) {
  cluster::Process terminal = SharedCluster().login().Start(
      {"script", "-qec", "srun -wnid00001,nid00002 --pty env bash --norc", "/dev/null"},
      {.keep_input_open = true});
  terminal.Write("pmi_client.sh 1 'init; fence'; sleep 4; echo status=$((40 + 2))\n");
  EXPECT_TRUE(terminal.WaitForOutput("status=42")) << terminal.out();
  terminal.Write("exit 0\n");
  const Result result = terminal.Wait();
  EXPECT_THAT(result.out, HasSubstr("rank 1 on nid00002 exited while other ranks wait in fence 1"));
  EXPECT_EQ(result.exit_code, 1);
}

TEST(StepsTest, AWrappersProgramEndsWithIt) {
  const Result result = SharedCluster().login().Run(
      Words{"srun", "-N2"} + Client(1, "init; sleep 601 & fence; ((rank)) && abort 7 no; wait"));
  EXPECT_EQ(result.exit_code, 7) << result;
  EXPECT_TRUE(cluster::WaitUntil([] { return JobProcesses(SharedCluster()).empty(); }));
}

TEST(StepsTest, RanksThatOnlyInitAndFinalizeAlwaysSucceed) {
  EXPECT_THAT(Output(Shell(R"(salloc -Q -N4 -n8 bash -c 'for step in {1..40}; do
      srun --ntasks-per-node=2 exchange_pmi2 --rounds=0 || exit; done')")),
              AllOf(SizeIs(320), Each(HasSubstr(absl::StrCat("wireup=", kVersion)))));
}

TEST(StepsTest, ATraceThatNobodyReadsEndsNoJob) {
  const auto cluster = NewCluster({.files = {{"wireup.conf", "PmiLinkTimeout=2"}}});
  cluster::Process job = cluster->login().Start(Words{"srun", "-N2"} + Client(2, R"(
    init; fence; echo up$rank; until [[ -e ~/stopped ]]; do sleep 0.1; done
    printf -v value %0300d 0; for i in {1..3000}; do put k $value; done; touch ~/put$rank
    ((rank)) || sleep 4
    fence; finalize; echo done)"),
                                                {.environment = {"WIREUP_TRACE=1"}});
  ASSERT_TRUE(job.WaitForOutput("up0") && job.WaitForOutput("up1"));
  job.Signal(SIGSTOP);
  cluster->login().Shell(
      "touch stopped; until [[ -e put0 && -e put1 ]]; do sleep 0.1; done; sleep 4");
  job.Signal(SIGCONT);
  const Result result = job.Wait();
  EXPECT_EQ(result.exit_code, 0);
  EXPECT_THAT(result.SortedLines(), ElementsAre("done", "done", "up0", "up1"));
}

TEST(StepsTest, AJobThatSrunMakesForItselfCanSpawnAndItsChildrenStartAsItDid) {
  EXPECT_THAT(
      Output(Shell(R"(srun -n1 -c2 --exclusive --export=ALL,SITE=yes --chdir=/tmp pmi_client.sh 2 '
    init; add 1 -- bash -c "echo \$SITE \$PWD \$SLURM_CPUS_PER_TASK of \$SLURM_CPUS_ON_NODE"
    spawn >/dev/null; universe; finalize')")),
      ElementsAre("4", "yes /tmp 2 of 8"));
}

TEST(StepsTest, ReservedPortsAreAJobAttribute) {
  EXPECT_THAT(Output(Shell("srun -n1 --resv-ports=3 pmi_client.sh 2 'init; attribute "
                           "mpi_reserved_ports; finalize'")),
              ElementsAre(testing::MatchesRegex("20[0-9]+-20[0-9]+")));
}

TEST(StepsTest, AHundredThousandKeysAndA64MibFenceAreOrdinary) {
  EXPECT_THAT(Output(Shell("srun -N4 exchange_pmi2 --puts=25000 --bytes=700 --gets=500")),
              AreServedRanks(4));
}

TEST(StepsTest, ThousandsOfFencesInADeepTree) {
  EXPECT_THAT(Output(Shell("SLURM_PMI2_TREE_WIDTH=2 srun -N4 -n4 exchange_pmi2 --rounds=3000")),
              AllOf(AreServedRanks(4), Each(HasSubstr("checked=6000"))));
}

TEST(StepsTest, ThirtyTwoNodes) {
  const auto cluster = NewCluster({.nodes = 32});
  for (const char* width : {"32", "3"}) {
    EXPECT_THAT(Output(cluster->login().Run(
                    {"srun", "-N32", "-n64", "exchange_pmi2", "--rounds=3", "--peers=all"},
                    {.environment = {absl::StrCat("WIREUP_TREE_WIDTH=", width)}})),
                AreServedRanks(64));
  }
  ExpectTrueMapping(Output(
      cluster->login().Run(Words{"srun", "-N32", "-n45", "-mcyclic"} + Client(1, kShowMapping))));
}

}  // namespace
}  // namespace wireup::e2e
