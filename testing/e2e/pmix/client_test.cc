// PMIx as a plain libpmix client sees it. Slurm's own pmi2 plugin could pass none of these.

#include <cstdio>
#include <map>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "testing/e2e/pmix/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Result;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

constexpr int kRanks = 6;

class ClientTest : public testing::TestWithParam<Launcher> {
 protected:
  void TearDown() override {
    EXPECT_TRUE(cluster::WaitUntil([] { return HostProcesses().empty(); }));
  }

  static Result Launch(const Words& command, const Words& environment = {}) {
    return RunOnLogin(LaunchCommand(GetParam(), kRanks) + command, environment);
  }
  static Result Scenario(const Words& words, const Words& environment = {}) {
    return Launch(Words{"pmix_scenario"} + words, environment);
  }
  static Result Script(const std::string& script) { return Launch({"bash", "-c", script}); }
  static Words AllOk(const std::string& middle = "") {
    return ForEachRank(GetParam(), kRanks, absl::StrCat("rank=$0 size=6 ", middle, "ok"));
  }
  static std::string Rank(int rank) { return Who(GetParam(), rank); }
};

INSTANTIATE_TEST_SUITE_P(Under, ClientTest,
                         testing::Values(Launcher::kSrun, Launcher::kSrunPmix, Launcher::kPmi2run),
                         testing::PrintToStringParamName());

TEST_P(ClientTest, IsToldWhereEachRankRuns) {
  const Words lines = Output(Scenario({"facts"}));
  ASSERT_THAT(lines, SizeIs(kRanks));
  const std::string hosts = absl::StrJoin(ForEachRank(GetParam(), kRanks, "$1"), ",");
  const char* local = GetParam() != Launcher::kPmi2run ? "local_rank=1 local_peers=1,4"
                                                       : "local_rank=4 local_peers=0,1,2,3,4,5";
  EXPECT_EQ(lines[4],
            absl::StrCat("rank=4 size=6 appnum=0 universe=24 ", local, " hosts=", hosts, " ok"));
}

TEST_P(ClientTest, FenceCarriesLargeValues) { EXPECT_EQ(Output(Scenario({"large"})), AllOk()); }

TEST_P(ClientTest, FenceCarriesSmallValuesInBothEncodings) {
  EXPECT_EQ(Output(Scenario({"small"})), AllOk());
  EXPECT_EQ(Output(Script("unset PMIX_SERVER_URI{4,41,51,61}; exec pmix_scenario small")), AllOk());
}

TEST_P(ClientTest, AKeyMayChangeItsSizeFromProgramToProgram) {
  EXPECT_EQ(Output(Script("for size in 10 20 10 20 30 30; do pmix_scenario large $size >/dev/null"
                          " || exit; done; exec pmix_scenario large 10")),
            AllOk());
}

TEST_P(ClientTest, ValuesAreFetchedWithNoFence) { EXPECT_EQ(Output(Scenario({"fetch"})), AllOk()); }

TEST_P(ClientTest, SomeRanksFenceAfterTheOthersHaveLeft) {
  EXPECT_EQ(Output(Scenario({"subset"})), AllOk());
}

TEST_P(ClientTest, NamesAreAwaitedReadOnceAndWithdrawn) {
  EXPECT_EQ(Output(Scenario({"names"})), AllOk());
}

TEST_P(ClientTest, EachGroupGetsItsOwnContextId) {
  const Words lines = Output(Scenario({"group"}));
  ASSERT_THAT(lines, SizeIs(kRanks));
  int first = 0;
  int second = 0;
  ASSERT_EQ(std::sscanf(lines[0].c_str(), "rank=0 size=6 first=%d second=%d", &first, &second), 2);
  EXPECT_NE(first, second);
  EXPECT_EQ(lines, AllOk(absl::StrCat("first=", first, " second=", second, " ")));
}

TEST_P(ClientTest, AGroupCarriesItsMembersValues) {
  EXPECT_EQ(Output(Scenario({"group_values"})), AllOk());
}

// What is served alike under both of Slurm's names, and takes a while.
class WaitingTest : public ClientTest {};

INSTANTIATE_TEST_SUITE_P(Under, WaitingTest, testing::Values(Launcher::kSrun, Launcher::kPmi2run),
                         testing::PrintToStringParamName());

TEST_P(WaitingTest, AGetIsNotTakenForAFenceAfterARankHasLeft) {
  EXPECT_EQ(Output(Scenario({"probe"})), AllOk());
  EXPECT_EQ(Output(Scenario({"wait"})), AllOk());
}

TEST_P(WaitingTest, ACollectiveFailsWhenAMemberHasLeft) {
  EXPECT_EQ(Output(Scenario({"miss"})), AllOk());
}

TEST_P(WaitingTest, AFenceOfTheWholeJobTimesOutAndTheNextWorks) {
  EXPECT_EQ(Output(Scenario({"timeout"})), AllOk());
}

TEST_P(WaitingTest, RanksNeedNotAgreeOnATimeout) {
  EXPECT_EQ(Output(RunOnLogin(LaunchCommand(GetParam(), 3) + Words{"pmix_scenario", "mixed"})),
            ForEachRank(GetParam(), 3, "rank=$0 size=3 ok"));
}

// Open MPI 4 brings such a client. One that finds no newer URI writes as libpmix 3 does.
TEST_P(WaitingTest, AClientOfLibpmix3IsUnderstood) {
  EXPECT_EQ(Output(Script("unset PMIX_SERVER_URI{4,41,51,61}; exec pmix_scenario timeout")),
            AllOk());
}

TEST_P(ClientTest, AProgramRunsAfterOneThatWasInterrupted) {
  EXPECT_EQ(Output(Script("pmix_scenario interrupted || pmix_scenario interrupted ||"
                          " exec pmix_scenario large")),
            AllOk());
}

TEST_P(ClientTest, ARankMayBeRootInAUserNamespaceAndCarryASitesSettings) {
  EXPECT_EQ(Output(Launch({"unshare", "-Ur", "pmix_scenario", "large"})), AllOk());
  for (const char* setting : {"psec=none", "psec=^munge", "gds=hash", "gds=^ds12", "ptl=^usock"}) {
    EXPECT_EQ(Output(Scenario({"large"}, {absl::StrCat("PMIX_MCA_", setting)})), AllOk())
        << setting;
  }
}

TEST_P(ClientTest, AScriptRunsProgramsInTurnWithPmiClosed) {
  const Result result = Script(
      "exec {PMI_FD}>&-; sleep 0.7; pmix_scenario facts >/dev/null &&"
      " pmix_scenario large");
  EXPECT_EQ(Output(result), AllOk());
}

TEST_P(ClientTest, AnAbortsCodeIsTheSteps) {
  const Result result = Scenario({"leave", "4", "abort"});
  EXPECT_EQ(result.exit_code, 42) << result;
  EXPECT_THAT(Messages(result), ElementsAre(Rank(4) + " aborted with code 42: no way on"));
}

TEST_P(ClientTest, AnAbortIsNamedThoughTheTasksOutliveTheirPrograms) {
  const Result result = Script("trap : TERM; pmix_scenario leave 4 abort; sleep 1");
  EXPECT_EQ(result.exit_code, 42) << result;
  EXPECT_THAT(Messages(result), ElementsAre(Rank(4) + " aborted with code 42: no way on"));
}

TEST_P(ClientTest, ARankThatDiesIsNamed) {
  const Result result = Scenario({"leave", "4", "sudden"});
  EXPECT_EQ(result.exit_code, 3) << result;
  EXPECT_THAT(Messages(result),
              ElementsAre(StartsWith(Rank(4) + " exited with status 3 before finalize")));
}

TEST_P(ClientTest, ARankThatDiesUnderAWrapperIsNamed) {
  const Result result = Script("pmix_scenario leave 4 sudden; exec sleep 50");
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(Messages(result),
              ElementsAre(StartsWith(Rank(4) + " closed its PMI connection before finalize")));
}

TEST_P(ClientTest, ARankThatSkipsAFenceIsNamed) {
  for (const char* how : {"unseen", "finalized"}) {
    const Result result = Scenario({"leave", "4", how});
    EXPECT_EQ(result.exit_code, 1) << result;
    EXPECT_THAT(Messages(result),
                ElementsAre(AllOf(StartsWith(Rank(4)), EndsWith("other ranks wait in fence 1"))));
  }
}

TEST_P(WaitingTest, ALateRankIsNamed) {
  const Result result = Scenario({"leave", "4", "late"}, {"WIREUP_FENCE_TIMEOUT=3"});
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(Messages(result), ElementsAre("fence 1 has waited 3 s for " + Rank(4)));
}

TEST_P(WaitingTest, TheTimingNamesTheLastRankOfAFence) {
  const Result result =
      Launch({"bash", "-c", "((PMIX_RANK != 4)) || sleep 2; exec pmix_scenario large"},
             {"WIREUP_TIMING=1"});
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(Messages(result),
              testing::Contains(AllOf(StartsWith("fence 1 "), EndsWith(Rank(4)))));
}

TEST_P(WaitingTest, SilentAndGarbledConnectionsStallNobody) {
  const Result result = Script(R"(
      port=/dev/tcp/127.0.0.1/${PMIX_SERVER_URI2##*:}
      exec {silent}<>$port {garbled}<>$port {cut}<>$port
      echo "GET / HTTP/1.1 and more than a header's worth" >&$garbled
      printf '\0\0\0\0\0\0\0\0\100\0\0\0\0\0\0\0native' >&$cut
      echo hung up >$port
      exec pmix_scenario fetch)");
  EXPECT_EQ(Output(result), AllOk());
}

TEST_P(WaitingTest, ARankThatLibpmixTurnsAwayEndsTheJob) {
  // A greeting of rank 4 that asks for an encoding which does not exist.
  const Result result = Script(R"(
      ((PMIX_RANK == 4)) || exec sleep 50
      body='none\0\0\0\0\0\0'$PMIX_NAMESPACE'\0\0\0\0\0049.9.9\0v99\0\1hash\0'
      printf -v length '\\%03o' $(printf "$body" | wc -c)
      exec {server}<>/dev/tcp/127.0.0.1/${PMIX_SERVER_URI2##*:}
      printf '\0\0\0\0\0\0\0\0'$length'\0\0\0\0\0\0\0'"$body" >&$server
      read -u $server; echo closed)");
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(Messages(result), ElementsAre(HasSubstr("libpmix turned rank 4 away")));
  EXPECT_EQ(result.out, "");
}

TEST_P(WaitingTest, AStepThatDoesNotUseItStartsNoHost) {
  const Result result = Script("echo $PMIX_RANK $(pgrep -c -x wireup-pmix)");
  EXPECT_EQ(Output(result), ForEachRank(GetParam(), kRanks, "$0 0"));
}

TEST_P(WaitingTest, AUserTurnsItOffAndInheritsNothing) {
  const Result result =
      Launch({"bash", "-c", "echo ${WIREUP_VERSION:+$PMI_RANK} ${!PMIX_*}"},
             {"WIREUP_PMIX=0", "PMIX_NAMESPACE=outer", "PMIX_SERVER_URI41=outer", "PMIX_RANK=9"});
  EXPECT_EQ(Output(result), ForEachRank(GetParam(), kRanks, "$0"));
}

Words OneTask(const Words& command) { return Words{"srun", "--mpi=pmi2", "-wnid00001"} + command; }

Result AsRootOnNode(const Words& command) {
  return SharedCluster().node(0).Run(command, {.user = cluster::kRoot});
}

TEST(SiteTest, TurnsItOffWhateverTheUserSays) {
  ASSERT_TRUE(SharedCluster().WriteConfig("wireup.conf", "PmiServePmix=no\n").ok());
  const Result result = RunOnLogin(
      OneTask({"bash", "-c", "echo ${WIREUP_VERSION:+ours} ${!PMIX_*}"}), {"WIREUP_PMIX=1"});
  ASSERT_TRUE(SharedCluster().WriteConfig("wireup.conf", "").ok());
  EXPECT_THAT(Output(result), ElementsAre("ours"));
}

TEST(SiteTest, TheVariablesAreThoseOfLibpmixsOwnServer) {
  const auto variables = [](const Words& command) {
    std::map<std::string, std::string> found;
    for (const std::string& line : Output(RunOnLogin(command))) {
      if (absl::StartsWith(line, "PMIX_"))
        found.insert(absl::StrSplit(line, absl::MaxSplits('=', 1)));
    }
    return found;
  };
  auto theirs = variables({"pmix_scenario", "variables"});
  const auto ours = variables(OneTask({"env"}));
  ASSERT_THAT(ours, SizeIs(testing::Gt(8)));
  for (const auto& [name, value] : theirs) {
    EXPECT_TRUE(ours.contains(name) || !absl::StartsWith(name, "PMIX_SERVER_URI")) << name;
  }
  for (const auto& [name, value] : ours) EXPECT_TRUE(theirs.contains(name)) << name;
  for (const char* name : {"PMIX_BFROP_BUFFER_TYPE", "PMIX_GDS_MODULE", "PMIX_SECURITY_MODE"}) {
    EXPECT_EQ(ours.at(name), theirs[name]);
  }
  EXPECT_THAT(theirs["PMIX_VERSION"], StartsWith(ours.at("PMIX_VERSION")));
}

TEST(SiteTest, HeterogeneousComponentsShareOneWorld) {
  const Words lines =
      Output(RunOnLogin({"salloc", "--quiet", "-N3", "-n24", "srun", "--mpi=pmi2", "-N1", "-n2",
                         "pmix_scenario", "facts", ":", "-N2", "-n2", "pmix_scenario", "facts"}));
  EXPECT_THAT(lines,
              ElementsAre(StartsWith("rank=0 size=4 appnum=0"),
                          AllOf(StartsWith("rank=1 size=4 appnum=0"), HasSubstr("peers=0,1 ")),
                          AllOf(StartsWith("rank=2 size=4 appnum=1"), HasSubstr("peers=2 ")),
                          StartsWith("rank=3 size=4 appnum=1")));
}

TEST(SharedStoreTest, AGetThatCrossesItsCommitFindsTheValue) {
  EXPECT_THAT(Output(RunOnLogin({"srun", "--mpi=pmix", "-N1", "-n4", "pmix_scenario", "race"})),
              SizeIs(4));
}

TEST(SizeTest, DataMayOutgrowAMessage) {
  EXPECT_THAT(Output(RunOnLogin({"srun", "--mpi=pmi2", "-N2", "pmix_scenario", "grow"})),
              ElementsAre("rank=0 size=2 ok", "rank=1 size=2 ok"));
}

TEST(SurroundingsTest, RanksAreToldTheirCpusAndWhetherTheyAreCrowded) {
  const auto on_one_cpu = [](const char* ranks) {
    return Output(RunOnLogin({"bash", "-c",
                              "cpus=$(taskset -cp $$); cpus=${cpus##* }; cpu=${cpus%%[,-]*};"
                              " taskset -c $cpu pmi2run -n $0 pmix_scenario surroundings |"
                              " sed s/:$cpu/:CPU/",
                              ranks}));
  };
  EXPECT_THAT(on_one_cpu("1"), ElementsAre("rank=0 size=1 cpus=hwloc:CPU crowded=none ok"));
  EXPECT_THAT(on_one_cpu("2"), testing::Contains("rank=1 size=2 cpus=hwloc:CPU crowded=yes ok"));
}

TEST(HostTest, RunsAsTheUserOutsideSlurmAndItsDeathEndsTheStep) {
  cluster::Process job = SharedCluster().login().Start(OneTask({"pmix_scenario", "hold"}));
  ASSERT_TRUE(job.WaitForOutput("ready")) << job.Wait();
  const std::vector<cluster::ProcessInfo> hosts = HostProcesses();
  ASSERT_THAT(hosts, SizeIs(1));
  const std::string pid = absl::StrCat(hosts[0].pid);
  EXPECT_THAT(
      AsRootOnNode({"grep", "-E", "^(Uid|Gid|Groups|CapPrm)", "/proc/" + pid + "/status"}).out,
      testing::MatchesRegex("Uid:(\t61001){4}\nGid:(\t61001){4}\nGroups:\\s*\nCapPrm:\t0+\n"));
  // The agent's port is the only one on loopback.
  EXPECT_THAT(AsRootOnNode({"ss", "-Hltnp", "src", "127.0.0.1"}).SortedLines(),
              ElementsAre(HasSubstr("slurmstepd")));

  ASSERT_TRUE(AsRootOnNode({"bash", "-c", "kill -KILL " + pid}).ok());
  const Result result = job.Wait();
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(Messages(result), ElementsAre(StartsWith("PMIx failed on nid00001: ")));
}

TEST(HostTest, RanksThatWaitWhenItDiesAreNotBlamed) {
  const Result result = RunOnLogin({"srun", "--mpi=pmi2", "-wnid00001", "-n2", "bash", "-c",
                                    "((PMIX_RANK == 0)) || { pmix_scenario hold | { read; kill "
                                    "-KILL $(pgrep -x wireup-pmix); }; };"
                                    " exec pmix_scenario large"});
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(Messages(result), ElementsAre(StartsWith("PMIx failed on nid00001: ")));
  EXPECT_THAT(result.err, Not(HasSubstr("PMIx_")));
}

TEST(HostTest, SlurmsTaskPluginsAreAskedToCountItAsTheSteps) {
  const auto own = cluster::Cluster::Create({.nodes = 1,
                                             .plugins = {"slurm_plugins/mpi_pmi2.so",
                                                         "testing/e2e/pmix/task_witness.so"},
                                             .programs = {"testing/programs/pmix_scenario"},
                                             .slurm_conf = {"TaskPlugin=task/witness"}})
                       .value();
  const Words lines = Output(own->login().Run(
      {"srun", "--mpi=pmi2", "sh", "-c",
       "pmix_scenario large >/dev/null; cat /tmp/added; echo $(pgrep -x wireup-pmix) by uid 0"}));
  ASSERT_THAT(lines, SizeIs(2));
  EXPECT_EQ(lines[0], lines[1]);
}

TEST(HostTest, TheDoctorTriesItOnTheNodesLibpmix) {
  const Result result = SharedCluster().node(0).Run({"wireupctl", "doctor"});
  EXPECT_THAT(result.out, HasSubstr("ok     PMIx will be served with OpenPMIx ")) << result;
}

TEST(HostTest, AnotherUserIsRefusedBeforeAnythingStarts) {
  cluster::Process job = SharedCluster().login().Start(
      OneTask({"bash", "-c", "env | grep ^PMIX_; echo listed; read; pmix_scenario fetch"}),
      {.keep_input_open = true});
  ASSERT_TRUE(job.WaitForOutput("listed\n")) << job.Wait();
  Words variables = absl::StrSplit(job.out(), '\n');
  std::erase_if(variables, [](const std::string& line) { return !absl::StrContains(line, '='); });
  const Result other = SharedCluster().node(0).Run(
      {"pmix_scenario", "facts"}, {.user = cluster::kOtherUser, .environment = variables});
  EXPECT_THAT(other.err, HasSubstr("PMIx_Init: ")) << other;
  EXPECT_THAT(HostProcesses(), IsEmpty());

  ASSERT_TRUE(job.Write("go\n"));
  const Result result = job.Wait();
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(Messages(result), ElementsAre(HasSubstr("refused a PMIx connection of uid 61002")));
}

TEST(HostTest, IfItCannotStartTheStepEndsWithTheCause) {
  const std::string host = absl::StrCat(cluster::kPluginDir, "/wireup-pmix");
  ASSERT_TRUE(AsRootOnNode({"mv", host, host + ".kept"}).ok());
  const absl::Cleanup restore = [&] { AsRootOnNode({"mv", host + ".kept", host}); };
  const Words job = OneTask({"pmix_scenario", "facts"});
  EXPECT_THAT(Messages(RunOnLogin(job)), ElementsAre(HasSubstr("No such file or directory")));

  // The same program, but in need of a library that is not installed.
  ASSERT_TRUE(
      AsRootOnNode({"bash", "-c", "sed s/libpmix.so/libgone.so/ $0.kept >$0; chmod +x $0", host})
          .ok());
  const Result result = RunOnLogin(job);
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(Messages(result), ElementsAre(HasSubstr("libgone.so")));
  EXPECT_THAT(result.err, Not(HasSubstr("PMIx_Init"))) << "the client saw its connection close";
  EXPECT_THAT(Output(RunOnLogin(OneTask({"printenv", "PMI_RANK"}))), ElementsAre("0"));
}

}  // namespace
}  // namespace wireup::e2e
