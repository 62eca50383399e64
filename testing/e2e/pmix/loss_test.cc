// A job of Open MPI 5 that outlives its ranks.

#include <csignal>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "testing/e2e/pmix/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Result;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr char kSetting[] = "OMPI_MCA_mpi_ft_enable=1";

class LossTest : public testing::Test {
 protected:
  void SetUp() override { RequirePrefix(kOpenMpi5Prefix); }

  static Words Program(const Words& words) {
    return Words{"env", absl::StrCat("LD_LIBRARY_PATH=", kOpenMpi5Prefix, "/lib"),
                 "openmpi_scenario"} +
           words;
  }
  // Two ranks on each of two nodes, so they use both shared memory and TCP.
  static Words Srun(const std::string& option) {
    return {"srun", option, "-wnid00001,nid00002", "--ntasks-per-node=2"};
  }
  static std::string Told(const std::string& who) {
    return who + " was killed by SIGKILL before finalize; the other ranks are told";
  }
};

TEST_F(LossTest, TheOthersShrinkAndFinish) {
  const Result result = RunOnLogin(Srun("--mpi=pmi2") + Program({"outlive", "2"}), {kSetting});
  EXPECT_THAT(result.SortedLines(),
              ElementsAre("rank=0 size=3 sum=4", "rank=1 size=3 sum=4", "rank=3 size=3 sum=4"))
      << result;
  EXPECT_THAT(Messages(result), ElementsAre(Told("rank 2 on nid00002")));
  EXPECT_EQ(result.exit_code, 128 + SIGKILL);
  ExpectNoFiles();
}

TEST_F(LossTest, AllRanksOfTheFirstNodeMayGoInTurn) {
  const Result result = RunOnLogin(Srun("--mpi=pmix") + Program({"outlive", "1", "0"}), {kSetting});
  EXPECT_THAT(result.SortedLines(), ElementsAre("rank=2 size=2 sum=5", "rank=3 size=2 sum=5"))
      << result;
  EXPECT_THAT(Messages(result),
              ElementsAre(Told("rank 1 on nid00001"), Told("rank 0 on nid00001")));
}

TEST_F(LossTest, WithoutTheSettingTheJobEnds) {
  const Result result =
      RunOnLogin(Srun("--mpi=pmi2") + Program({"exit", "2", "3"}), {"OMPI_MCA_mpi_ft_enable=0"});
  EXPECT_EQ(result.exit_code, 3) << result;
  EXPECT_THAT(Messages(result), ElementsAre(EndsWith("while other ranks still run")));
}

TEST_F(LossTest, ARankThatNeverStartsStillEndsTheJob) {
  const Words script = {"bash", "-c", "((PMIX_RANK != 2)) || exit 3; exec \"$@\"", "-"};
  const Result result =
      RunOnLogin(Srun("--mpi=pmi2") + script + Program({"outlive", "1"}), {kSetting});
  EXPECT_EQ(result.exit_code, 3) << result;
  EXPECT_THAT(Messages(result), ElementsAre(StartsWith("rank 2 on nid00002 exited with status 3")));
  EXPECT_THAT(result.out, IsEmpty());
}

// This leaves a node down, so it has a cluster of its own.
TEST_F(LossTest, AWholeNodeMayGoUnderNoKill) {
  const auto own = cluster::Cluster::Create({.nodes = 2,
                                             .plugins = {"slurm_plugins/mpi_pmi2.so"},
                                             .programs = {"testing/programs/openmpi_scenario"}})
                       .value();
  cluster::Process job =
      own->login().Start(Words{"srun", "--mpi=pmi2", "--no-kill", "-N2", "-n3", "-mcyclic"} +
                             Program({"outlive", "-1"}),
                         {.environment = {kSetting}});
  ASSERT_TRUE(job.WaitForOutput("ready")) << job.Wait();
  // The agent first, so that it can report nothing.
  for (const char* name : {"slurmstepd", "openmpi_scenario"}) {
    for (const cluster::ProcessInfo& process : own->node(1).Processes()) {
      if (!absl::StrContains(process.command_line, name)) continue;
      own->node(1).Kill(process.pid, SIGKILL).IgnoreError();
    }
  }
  EXPECT_TRUE(job.WaitForOutput("rank=0 size=2 sum=2") && job.WaitForOutput("rank=2 size=2 sum=2"));
  own->login().Run({"scontrol", "update", "nodename=nid00002", "state=down", "reason=test"},
                   {.user = cluster::kRoot});
  const Result result = job.Wait();
  EXPECT_THAT(Messages(result), ElementsAre(AllOf(HasSubstr("lost contact with rank 1 on nid00002"),
                                                  EndsWith("the other ranks are told"))))
      << result;
}

}  // namespace
}  // namespace wireup::e2e
