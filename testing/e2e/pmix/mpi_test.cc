// Real MPI libraries. The distribution's programs run on conda-forge's newer libraries too, which
// keep their binary interface. ./dev test fetches those: see tools/dev/lib/newer_mpis.sh.

#include <csignal>
#include <string>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "testing/cluster/installation.h"
#include "testing/e2e/pmix/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Result;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::StartsWith;

constexpr int kRanks = 3;

struct Mpi {
  const char* label;
  const char* program;
  const char* name;    // As the program prints it.
  std::string prefix;  // Empty for the distribution's.
};

void PrintTo(const Mpi& mpi, std::ostream* stream) { *stream << mpi.label; }

const Mpi kOpenMpi = {"SystemOpenMpi", "openmpi_scenario", "Open MPI ", ""};
const Mpi kOpenMpi5 = {"OpenMpi5", "openmpi_scenario", "Open MPI 5", kOpenMpi5Prefix};
const Mpi kMpich = {"SystemMpich", "mpi_scenario", "MPICH ", ""};
const Mpi kMpich5 = {"Mpich5", "mpi_scenario", "MPICH 5", "/var/cache/wireup/mpich5"};
const Mpi kMvapich = {"Mvapich", "mpi_scenario", "MVAPICH 4", "/var/cache/wireup/mvapich4"};
const Mpi kIntelMpi = {"IntelMpi", "mpi_scenario", "Intel MPI 2", "/var/cache/wireup/intelmpi"};

bool SystemHasOpenMpi5() {
  static const bool has = absl::StrContains(RunOnLogin({"ompi_info", "--version"}).out, " v5.");
  return has;
}

class MpiTest : public testing::TestWithParam<std::tuple<Mpi, Launcher>> {
 protected:
  void SetUp() override { RequirePrefix(mpi().prefix); }

  static const Mpi& mpi() { return std::get<Mpi>(GetParam()); }
  static Launcher launcher() { return std::get<Launcher>(GetParam()); }

  // In place of the run path that linking against that prefix would have given.
  static Words OnLibrary(const Words& command) {
    if (mpi().prefix.empty()) return command;
    return Words{"env"} + LibraryVariables() + command;
  }
  static Words LibraryVariables() {
    const std::string folder = mpi().prefix + "/lib";
    if (mpi().prefix != kIntelMpi.prefix) return {"LD_LIBRARY_PATH=" + folder};
    return {"LD_LIBRARY_PATH=" + folder, "FI_PROVIDER_PATH=" + folder,
            "I_MPI_ROOT=" + mpi().prefix};
  }
  static Result Scenario(const Words& words) {
    return RunOnLogin(LaunchCommand(launcher(), kRanks) + OnLibrary(Words{mpi().program} + words));
  }
  static Words Lines(const std::string& pattern) {
    return ForEachRank(launcher(), kRanks, pattern);
  }
};

class OpenMpiTest : public MpiTest {};
class NewMpiTest : public MpiTest {};
class MpichFamilyTest : public MpiTest {};
class IntelMpiTest : public MpiTest {};

std::string Label(const testing::TestParamInfo<MpiTest::ParamType>& info) {
  return std::get<Mpi>(info.param).label + testing::PrintToString(std::get<Launcher>(info.param));
}

const auto kLaunchers = testing::Values(Launcher::kSrun, Launcher::kPmi2run);
INSTANTIATE_TEST_SUITE_P(With, MpiTest,
                         testing::Combine(testing::Values(kOpenMpi, kOpenMpi5, kMpich, kMpich5,
                                                          kMvapich, kIntelMpi),
                                          kLaunchers),
                         Label);
INSTANTIATE_TEST_SUITE_P(With, OpenMpiTest,
                         testing::Combine(testing::Values(kOpenMpi, kOpenMpi5),
                                          testing::Values(Launcher::kSrun)),
                         Label);

INSTANTIATE_TEST_SUITE_P(With, NewMpiTest,
                         testing::Combine(testing::Values(kOpenMpi5, kMpich5),
                                          testing::Values(Launcher::kSrun)),
                         Label);
INSTANTIATE_TEST_SUITE_P(With, MpichFamilyTest,
                         testing::Combine(testing::Values(kMvapich, kIntelMpi),
                                          testing::Values(Launcher::kSrun)),
                         Label);
INSTANTIATE_TEST_SUITE_P(With, IntelMpiTest,
                         testing::Combine(testing::Values(kIntelMpi),
                                          testing::Values(Launcher::kSrun)),
                         Label);

TEST_P(MpiTest, FormsOneWorldWithNoSetting) {
  const Words lines = Output(Scenario({"library"}));
  ASSERT_THAT(lines, SizeIs(kRanks));
  for (int rank = 0; rank < kRanks; ++rank) {
    EXPECT_THAT(lines[rank], AllOf(StartsWith(mpi().name),
                                   testing::EndsWith(Lines("rank=$0 counted=3 node=$1")[rank])));
  }
}

TEST_P(NewMpiTest, StatusNamesTheOneStuckRankOf32) {
  cluster::Process job = SharedCluster().login().Start(
      Words{"srun", "--mpi=pmi2", "--job-name=stuck", "-wnid00001,nid00002", "-n32", "bash", "-c",
            "((PMI_RANK != 17)) || exec sleep 600; exec \"$@\"", "-"} +
      OnLibrary({mpi().program, "library"}));
  Result status;
  EXPECT_TRUE(cluster::WaitUntil([&] {
    status = RunOnLogin({"bash", "-c", "sleep 1; wireupctl status $(squeue -h -n stuck -o %i)"});
    return absl::StrContains(status.out, "The others wait for rank 17 on nid00002.\n");
  })) << status;
  EXPECT_THAT(status.out, HasSubstr(" 1  not connected "));
  RunOnLogin({"scancel", "--name=stuck"});
  job.Wait();
}

// The nodes have Slurm's own plugins only.
TEST_P(NewMpiTest, Pmi2runSpansAnAllocationAndNamesADeadRank) {
  static const auto stock =
      cluster::Cluster::Create({.nodes = 4,
                                .programs = {"pmi2/run/pmi2run", "testing/programs/mpi_scenario",
                                             "testing/programs/openmpi_scenario"}})
          .value();
  const Words launch = {"salloc", "--quiet", "-N4", "pmi2run", "-ppn", "2", "-n", "8"};
  const Words lines = Output(stock->login().Run(launch + OnLibrary({mpi().program, "library"})));
  ASSERT_THAT(lines, SizeIs(8));
  EXPECT_THAT(lines[5], testing::EndsWith("rank=5 counted=8 node=nid00003"));

  const Result result = stock->login().Run(launch + OnLibrary({mpi().program, "exit", "5", "3"}));
  EXPECT_EQ(result.exit_code, 3) << result;
  EXPECT_THAT(Messages(result),
              ElementsAre(StartsWith("rank 5 on nid00003 exited with status 3 before finalize")));
}

TEST_P(MpichFamilyTest, RunsThreeRanksOnOneNodeAndOneOnAnother) {
  const Words lines = Output(RunOnLogin(Words{"srun", "--mpi=pmi2", "-wnid00001,nid00002", "-n4"} +
                                        OnLibrary({mpi().program, "library"})));
  ASSERT_THAT(lines, SizeIs(4));
  EXPECT_THAT(lines[2], testing::EndsWith("rank=2 counted=4 node=nid00001"));
  EXPECT_THAT(lines[3], testing::EndsWith("rank=3 counted=4 node=nid00002"));
}

TEST_P(MpichFamilyTest, RunsUnderPmi2runOnALayoutThatIsNotSlurms) {
  EXPECT_THAT(
      Output(RunOnLogin(Words{"salloc", "--quiet", "-N2", "pmi2run", "-ppn", "2", "-n", "4"} +
                        OnLibrary({mpi().program, "library"}))),
      AllOf(SizeIs(4), Each(HasSubstr("counted=4"))));
}

TEST_P(MpichFamilyTest, PublishesAndSpawns) {
  EXPECT_EQ(Output(Scenario({"publish"})), Lines("publish rank=$0 ok"));
  EXPECT_THAT(
      Output(RunOnLogin(LaunchCommand(launcher(), kRanks) + Words{mpi().program, "spawn", "1"},
                        LibraryVariables() + Words{"I_MPI_SPAWN=on"})),
      ElementsAre(StartsWith("child rank=0 size=1"), "parent rank=0 children=1",
                  "parent rank=1 children=1", "parent rank=2 children=1"));
}

TEST_P(IntelMpiTest, RunsThroughEachPmiLibrary) {
  const std::string slurms = cluster::SlurmPrefix().empty() ? "" : cluster::SlurmPrefix() + "/lib/";
  for (const std::string& library :
       Words{slurms + "libpmi2.so.0", slurms + "libpmi.so.0", "/mnt/lib/libpmi2.so.0"}) {
    EXPECT_THAT(
        Output(RunOnLogin(LaunchCommand(launcher(), kRanks) + OnLibrary({mpi().program, "library"}),
                          {"I_MPI_PMI_LIBRARY=" + library})),
        AllOf(SizeIs(kRanks), Each(HasSubstr("counted=3"))))
        << library;
  }
}

TEST(IntelMpiVariableTest, AsksForTheMappingOnlyWhereThatIsWhole) {
  const auto choice = [](const std::string& ranks, const Words& environment) {
    return Output(RunOnLogin(
        {"salloc", "--quiet", "-N2", "srun", "--mpi=pmi2", "--overcommit", "-mcyclic", "-n", ranks,
         "sh", "-c", "[ $PMI_RANK != 0 ] || echo ${I_MPI_NODEMAP_ALGORITHM-none}"},
        environment));
  };
  EXPECT_THAT(choice("4", {}), ElementsAre("pmi_process_mapping"));
  EXPECT_THAT(choice("4", {"I_MPI_NODEMAP_ALGORITHM=slurm"}), ElementsAre("slurm"));
  EXPECT_THAT(choice("216", {"I_MPI_NODEMAP_ALGORITHM=pmi_process_mapping"}), ElementsAre("none"));
}

TEST_P(OpenMpiTest, Publishes) {
  EXPECT_EQ(Output(Scenario({"publish"})), Lines("publish rank=$0 ok"));
}

TEST_P(OpenMpiTest, Connects) {
  EXPECT_EQ(Output(Scenario({"connect"})), Lines("connect rank=$0 ok"));
}

TEST_P(OpenMpiTest, SpawnsSeveralPrograms) {
  const std::string library = "LD_LIBRARY_PATH=" + mpi().prefix + "/lib";
  for (const Launcher parent : {Launcher::kSrun, Launcher::kPmi2run}) {
    // Children inherit the launcher's variables, not their parents'.
    const Words lines = Output(RunOnLogin(
        LaunchCommand(parent, kRanks) +
            Words{mpi().program, "spawn_multiple", "1", "wdir=/tmp", "--", "a b", "+", "1"},
        mpi().prefix.empty() ? Words{} : Words{library}));
    EXPECT_THAT(lines, ElementsAre(AllOf(StartsWith("child rank=0 size=2"),
                                         HasSubstr("appnum=0 cwd=/tmp args=[a b]")),
                                   AllOf(StartsWith("child rank=1 size=2"), HasSubstr("appnum=1")),
                                   "parent rank=0 children=2", "parent rank=1 children=2",
                                   "parent rank=2 children=2"));
  }
}

TEST_P(OpenMpiTest, KnowsItsNeighboursAndPrograms) {
  const Words program = OnLibrary({mpi().program, "place"});
  const Words lines = Output(
      RunOnLogin(Words{"salloc", "--quiet", "-N2", "-n16", "srun", "--mpi=pmi2", "-N1", "-n2"} +
                 program + Words{":", "-N1", "-n1"} + program));
  EXPECT_THAT(lines, ElementsAre("rank=0 node=2 numa=2 [2] [2 1] [0 2]",
                                 "rank=1 node=2 numa=2 [2] [2 1] [0 2]",
                                 "rank=2 node=1 numa=1 [2] [2 1] [0 2]"));
}

// Only shared memory may join the ranks.
TEST_P(OpenMpiTest, TakesTwoComponentsOnOneMachineForOneNode) {
  const Words lines =
      Output(RunOnLogin(Words{"two_agents", absl::StrCat(cluster::kPluginDir, "/wireup-pmix")} +
                            OnLibrary({mpi().program, "place"}),
                        {"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_mtl=^ofi",
                         "OMPI_MCA_schizo=^orte,slurm"}));
  EXPECT_THAT(lines, AllOf(SizeIs(3), Each(HasSubstr(" node=3 "))));
}

TEST_P(OpenMpiTest, RunsAfterAnInterruptedProgram) {
  const Words script = {"bash", "-c", "\"$@\" interrupted || exec \"$@\" library", "-"};
  EXPECT_THAT(
      Output(RunOnLogin(Words{"srun", "--mpi=pmi2", "-n1"} + script + OnLibrary({mpi().program}))),
      ElementsAre(HasSubstr("counted=1")));
}

// Each rank is root there, has its own /tmp, and gets only the variables that the hook passes.
TEST_P(OpenMpiTest, RunsInARootlessContainer) {
  const Words container = {"unshare", "-Urm", "bash", "-ec", R"(
      mount -t tmpfs tmpfs /tmp
      ENROOT_ENVIRON=/tmp/environ 60-wireup.sh
      mapfile -t variables </tmp/environ
      exec env -i PATH=$PATH HOME=/tmp "${variables[@]}" "$@")", "-"};
  for (const char* type : {"--mpi=pmi2", "--mpi=pmix"}) {
    EXPECT_THAT(Output(RunOnLogin(Words{"srun", type, "-N2", "--ntasks-per-node=2"} + container +
                                  OnLibrary({mpi().program, "library"}))),
                AllOf(SizeIs(4), Each(HasSubstr("counted=4"))))
        << type;
  }
}

TEST_P(OpenMpiTest, LeavesNoFileHoweverItEnds) {
  const Words launch = {"srun", "--mpi=pmix", "--job-name=files", "-n2"};
  EXPECT_TRUE(RunOnLogin(launch + OnLibrary({mpi().program, "library"})).ok());
  ExpectNoFiles();
  EXPECT_EQ(RunOnLogin(launch + OnLibrary({mpi().program, "abort", "1", "42"})).exit_code, 42);
  ExpectNoFiles();
  for (const bool kills_host : {false, true}) {
    cluster::Process job = SharedCluster().login().Start(
        launch + OnLibrary({mpi().program, "hold"}), {.environment = {"OMPI_MCA_pml=ob1"}});
    ASSERT_TRUE(job.WaitForOutput("ready")) << job.Wait();
    const cluster::Host& node = SharedCluster().node(0);
    EXPECT_THAT(node.Shell("ls /dev/shm /tmp").out,
                AllOf(HasSubstr("segment"), HasSubstr("wireup.")));
    if (kills_host) {
      ASSERT_TRUE(node.Kill(HostProcesses().at(0).pid, SIGKILL).ok());
    } else {
      RunOnLogin({"scancel", "--name=files"});
    }
    job.Wait();
    ExpectNoFiles();
  }
}

TEST(OmniPathTest, AllRanksOfAJobHaveOneKeyAndOtherJobsAnother) {
  const Words command = LaunchCommand(Launcher::kSrun, 3) +
                        Words{"printenv", "OMPI_MCA_orte_precondition_transports"};
  const Words keys = Output(RunOnLogin(command));
  ASSERT_THAT(keys, AllOf(SizeIs(3), Each(testing::MatchesRegex("[0-9a-f]{16}-[0-9a-f]{16}"))));
  EXPECT_THAT(keys, Each(keys[0]));
  EXPECT_THAT(Output(RunOnLogin(command)), Each(testing::Ne(keys[0])));
}

// Without the delay, Open MPI 5 may abort before its own thread has printed the message.
constexpr char kAbortDelay[] = "OMPI_MCA_opal_abort_delay=1";

TEST_P(OpenMpiTest, AnAbortsCodeIsTheSteps) {
  const Result result =
      RunOnLogin(LaunchCommand(launcher(), kRanks) + OnLibrary({mpi().program, "abort", "1", "42"}),
                 {kAbortDelay});
  EXPECT_EQ(result.exit_code, 42) << result;
  EXPECT_THAT(Messages(result),
              ElementsAre(StartsWith(Who(launcher(), 1) + " aborted with code 42")));
  EXPECT_THAT(result.err, HasSubstr("MPI_ABORT was invoked on rank 1"));
}

TEST_P(OpenMpiTest, ItsOwnErrorMessagesAreShown) {
  const Result result =
      RunOnLogin(LaunchCommand(launcher(), kRanks) + OnLibrary({mpi().program, "library"}),
                 {"OMPI_MCA_btl=self,absent", kAbortDelay});
  EXPECT_FALSE(result.ok());
  EXPECT_THAT(result.err, HasSubstr("Component: absent")) << result;
}

TEST_P(OpenMpiTest, ADeadRankIsNamed) {
  const Result result = Scenario({"exit", "1", "3"});
  EXPECT_EQ(result.exit_code, 3) << result;
  EXPECT_THAT(Messages(result), ElementsAre(StartsWith(Who(launcher(), 1) +
                                                       " exited with status 3 before finalize")));
}

TEST_P(OpenMpiTest, MpirunInsideAStepRunsItsOwnJob) {
  const std::string mpirun = mpi().prefix.empty() ? "mpirun.openmpi" : mpi().prefix + "/bin/mpirun";
  const Words inner = OnLibrary({mpirun, "--oversubscribe", "-n", "2", mpi().program, "library"});
  for (const Words& outer : {Words{"srun", "--mpi=pmi2", "-n1"}, Words{"pmi2run", "-n", "1"}}) {
    EXPECT_THAT(Output(RunOnLogin(outer + inner)), AllOf(SizeIs(2), Each(HasSubstr("counted=2"))));
  }
}

// A client of libpmix 5 cannot read the answer that a version 4 server gives to a group.
TEST(SystemOpenMpiTest, HasSessionsFromVersion5) {
  const Words lines = Output(
      RunOnLogin(LaunchCommand(Launcher::kSrun, kRanks) + Words{"openmpi_scenario", "sessions"}));
  EXPECT_EQ(lines, ForEachRank(Launcher::kSrun, kRanks,
                               SystemHasOpenMpi5() ? "sessions rank=$0 counted=3" : "no sessions"));
}

TEST(SystemOpenMpiTest, TheSettingForPmi1StillWorks) {
  const Result result = RunOnLogin(
      LaunchCommand(Launcher::kSrun, kRanks) + Words{"openmpi_hello"},
      {absl::StrCat("WIREUP_OPENMPI=", cluster::kLibraryDir, "/libpmi.so.0"), "WIREUP_TRACE=1"});
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(result.SortedLines(), AllOf(SizeIs(kRanks), Each(HasSubstr(" size=3 "))));
  // Only version 4 can use that library.
  EXPECT_EQ(absl::StrContains(result.err, "cmd=barrier_in"), !SystemHasOpenMpi5());
}

}  // namespace
}  // namespace wireup::e2e
