// pmi2run inside an allocation, on a Slurm that has none of our plugins.

#include <csignal>

#include "absl/strings/match.h"
#include "testing/cluster/shared_cluster.h"
#include "testing/e2e/pmi/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Cluster;
using cluster::Process;
using cluster::Result;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

Cluster& Stock() {
  static cluster::SharedCluster stock(Cluster::Create(
      {.nodes = 3, .programs = {"pmi2/run/pmi2run", "testing/e2e/pmi/pmi_client.sh"}}));
  return stock.Get();
}

Words InAllocation(const std::string& script) {
  return {"salloc", "--quiet", "-N3", "--ntasks-per-node=2", "bash", "-c", script};
}

Result Launch(const std::string& script) { return Stock().login().Run(InAllocation(script)); }

class AllocationTest : public testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(Stock().WaitUntilIdle().ok()); }

  // The allocation outlives the job, so Slurm does not clean up for pmi2run.
  static Process StartWithDaemons(const std::string& script) {
    Process job = Stock().login().Start(
        InAllocation("pmi2run -ppn 1 bash -c '(setsid sleep 600 &); " + script +
                     "; echo up$PMI_RANK; sleep 600 & wait' </dev/null; echo status $?; read"),
        {.keep_input_open = true});
    EXPECT_TRUE(job.WaitForOutput("up0") && job.WaitForOutput("up1") && job.WaitForOutput("up2"));
    return job;
  }

  // The one that the user started, and its supervisor.
  static std::vector<cluster::ProcessInfo> Launchers() {
    std::vector<cluster::ProcessInfo> own = Stock().login().Processes("pmi2run");
    std::erase_if(own,
                  [](const auto& one) { return !absl::StartsWith(one.command_line, "pmi2run"); });
    std::ranges::sort(own, {}, &cluster::ProcessInfo::pid);
    return own;
  }

  static bool NodesAreEmpty() {
    return cluster::WaitUntil([] {
      return std::ranges::none_of(JobProcesses(Stock()), [](const std::string& line) {
        return absl::StartsWith(line, "nid") || absl::StartsWith(line, "login: srun");
      });
    });
  }
};

TEST_F(AllocationTest, RanksFillTheSlotsAndExchangeValues) {
  EXPECT_THAT(
      Output(Launch(R"(pmi2run -n 5 pmi_client.sh 2 'init; put k$rank $node; fence
      echo $rank $(get k$(((rank + 1) % size))) $(universe); finalize')")),
      ElementsAre("0 nid00001 6", "1 nid00002 6", "2 nid00002 6", "3 nid00003 6", "4 nid00001 6"));
}

TEST_F(AllocationTest, EachProgramHasItsHostsDirectoryAndVariables) {
  EXPECT_THAT(
      Output(Launch(
          R"(printf 'NID00003 slots=1\r\n' >hosts; show='echo $HOSTNAME $PWD $A $B $SLURM_NTASKS'
      A=kept pmi2run --tag-output -f hosts -x A -x B=b -n 1 bash -c "$show" : -H nid00002 -wdir /tmp -env B own bash -c "$show")")),
      ElementsAre("[1,0]<stdout>: nid00003 /mnt/home/user1 kept b 2",
                  "[1,1]<stdout>: nid00002 /tmp kept own 2"));
}

TEST_F(AllocationTest, WithoutACountItFillsTheAllocation) {
  EXPECT_THAT(Output(Launch("pmi2run -l hostname")),
              ElementsAre("[0] nid00001", "[1] nid00001", "[2] nid00002", "[3] nid00002",
                          "[4] nid00003", "[5] nid00003"));
}

TEST_F(AllocationTest, TheVariablesOfEveryLauncherGiveEachRankItsOwnPlace) {
  EXPECT_THAT(Output(Launch(R"(pmi2run -hosts nid00003:2,nid00001 bash -c 'echo \
      $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $SLURM_PROCID/$SLURM_NTASKS \
      $OMPI_COMM_WORLD_LOCAL_RANK $MPI_LOCALRANKID $SLURM_LOCALID $SLURM_STEP_NODELIST')")),
              ElementsAre("0/3 0/3 0 0 0 nid[00003,00001]", "1/3 1/3 1 1 1 nid[00003,00001]",
                          "2/3 2/3 0 0 0 nid[00003,00001]"));
}

TEST_F(AllocationTest, RanksAreBoundOnRequest) {
  EXPECT_THAT(Output(Launch("pmi2run -ppn 1 --bind-to hwthread nproc")),
              ElementsAre("1", "1", "1"));
}

TEST_F(AllocationTest, ABatchScriptSpansItsNodesAndATaskKeepsToItsOwn) {
  EXPECT_THAT(Output(Stock().login().Shell(R"(sbatch -QW -N2 -o out --wrap '
      pmi2run -l -n 2 hostname; srun pmi2run -n 2 printenv PMI_SIZE'; cat out)")),
              ElementsAre("2", "2", "2", "2", "[0] nid00001", "[1] nid00002"));
}

TEST_F(AllocationTest, InputReachesRankZeroAndBytesComeBackUnchanged) {
  EXPECT_THAT(Output(Launch(R"(head -c 3000000 /dev/urandom >data
      pmi2run -hosts nid00002,nid00001 cat <data | cmp - data && echo same)")),
              ElementsAre("same"));
}

TEST_F(AllocationTest, LongLinesStayWholeAndTheStreamsApart) {
  const Result result = Launch(
      "pmi2run -ppn 1 bash -c 'yes $(printf %05000d $PMI_RANK) | head -200; echo e >&2' | sort | "
      "uniq -c | cut -c-9");
  EXPECT_THAT(result.SortedLines(), AllOf(SizeIs(3), Each(HasSubstr(" 200 0"))));
  EXPECT_EQ(result.err, "e\ne\ne\n");
}

TEST_F(AllocationTest, ItStopsWhenItsReaderDoes) {
  EXPECT_THAT(Output(Launch("pmi2run -ppn 1 yes | head -1")), ElementsAre("y"));
}

TEST_F(AllocationTest, TheStatusIsTheHighestOrThatOfTheFailure) {
  const Result highest = Launch("pmi2run -ppn 1 bash -c 'exit $((PMI_RANK * 5 % 7))'");
  EXPECT_EQ(highest.exit_code, 5);
  EXPECT_EQ(highest.err, "");
  const Result abort =
      Launch("pmi2run -ppn 1 pmi_client.sh 1 'init; ((rank != 2)) || abort 42 no; fence'");
  EXPECT_EQ(abort.exit_code, 42);
  EXPECT_THAT(Messages(abort), ElementsAre("rank 2 on nid00003 aborted with code 42: no"));
  const Result missing = Launch("pmi2run -n 2 sleep 600 : -n 1 absent");
  EXPECT_EQ(missing.exit_code, 127);
  EXPECT_THAT(Messages(missing), ElementsAre("cannot run absent: No such file or directory"));
  EXPECT_EQ(Launch("pmi2run -timeout 1 -ppn 1 sleep 600").exit_code, 124);
}

TEST_F(AllocationTest, ASpawnTakesFreeSlotsOnOtherNodes) {
  EXPECT_THAT(Output(Launch(R"(pmi2run -n 2 pmi_client.sh 1 'init; ((rank)) || {
      add 3 -- pmi_client.sh 1 "init; fence; echo \$rank \$node; finalize"; spawn >/dev/null; }; finalize')")),
              ElementsAre("0 nid00002", "1 nid00002", "2 nid00003"));
}

TEST_F(AllocationTest, SignalsReachEveryRankOnce) {
  Process job = StartWithDaemons("trap \"echo saved; exit 3\" TERM");
  ASSERT_TRUE(Stock().login().Kill(Launchers().at(0).pid, SIGTERM).ok());
  ASSERT_TRUE(job.WaitForOutput("status 3\n")) << job.out();
  EXPECT_TRUE(NodesAreEmpty());
  job.CloseInput();
  EXPECT_THAT(job.Wait().SortedLines(),
              ElementsAre("saved", "saved", "saved", "status 3", "up0", "up1", "up2"));
}

TEST_F(AllocationTest, NothingOutlivesItWhicheverOfItsProcessesIsKilled) {
  for (const size_t victim : {0, 1}) {
    Process job = StartWithDaemons("true");
    ASSERT_TRUE(Stock().login().Kill(Launchers().at(victim).pid, SIGKILL).ok());
    EXPECT_TRUE(job.WaitForOutput("status 137\n"));
    EXPECT_TRUE(NodesAreEmpty()) << testing::PrintToString(JobProcesses(Stock()));
    job.CloseInput();
    job.Wait();
  }
}

TEST_F(AllocationTest, ANodeWhoseAgentDiesEndsTheJob) {
  Process job = Stock().login().Start(
      InAllocation("pmi2run -ppn 1 bash -c 'echo up$PMI_RANK; exec sleep 600'"));
  ASSERT_TRUE(job.WaitForOutput("up1"));
  ASSERT_TRUE(
      Stock().node(1).Kill(Stock().node(1).Processes("--serve-node").at(0).pid, SIGKILL).ok());
  const Result result = job.Wait();
  EXPECT_FALSE(result.ok() || result.timed_out);
  EXPECT_THAT(result.err, HasSubstr("nid00002"));
}

}  // namespace
}  // namespace wireup::e2e
