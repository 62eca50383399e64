// What a job tells its user about itself: wireupctl status, the timing, and the daemon's log.

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "testing/e2e/pmi/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Result;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// Eight ranks on four nodes, which stay where their script has left them.
class StatusTest : public testing::Test {
 protected:
  void Start(const std::string& script, const Words& options = {"-N4", "--ntasks-per-node=2"},
             const Words& environment = {}) {
    job_.emplace(login().Start(
        Words{"srun"} + options + Client(2, "((rank)) || echo $SLURM_JOB_ID; " + script),
        {.environment = environment}));
    ASSERT_TRUE(job_->WaitForOutput("\n"));
    id_ = job_->out().substr(0, job_->out().find('\n'));
  }

  void TearDown() override {
    login().Run({"scancel", id_});
    if (job_) job_->Wait();
    EXPECT_TRUE(SharedCluster().WaitUntilIdle().ok());
  }

  Result Status(const Words& options = {}, cluster::User user = cluster::kUser) {
    return SharedCluster().node(3).Run(Words{"wireupctl", "status"} + options + Words{id_},
                                       {.user = user});
  }

  std::string StatusOnceItHas(const Words& texts) {
    Result status;
    EXPECT_TRUE(cluster::WaitUntil([&] {
      status = Status();
      return std::ranges::all_of(
          texts, [&](const auto& text) { return absl::StrContains(status.out, text); });
    })) << status;
    return status.out;
  }

  static const cluster::Host& login() { return SharedCluster().login(); }

  std::optional<cluster::Process> job_;
  std::string id_;
};

TEST_F(StatusTest, ShowsWhereEachRankStandsAndWhomTheOthersWaitFor) {
  Start("((rank != 2)) || exec sleep 600; init; ((rank != 5)) || exec sleep 600; fence");
  const Words lines =
      absl::StrSplit(StatusOnceItHas({"6  in fence", "1  started"}), '\n', absl::SkipEmpty());
  EXPECT_THAT(
      lines,
      ElementsAre(
          "Step " + id_ + ".0: 8 ranks on 4 nodes",
          ContainsRegex("^ +1  not connected +rank 2 on nid00002$"),
          ContainsRegex("^ +1  started +rank 5 on nid00003$"),
          ContainsRegex("^ +6  in fence 1 for [0-9]+ s +ranks 0-1,3-4,6-7 on nid.00001-00004.$"),
          "The others wait for ranks 2,5 on nid[00002-00003].", "To attach gdb to rank 2:",
          ContainsRegex("^  srun --jobid=" + id_ + " .* -w nid00002 --pty gdb -p [0-9]+$")));
  EXPECT_THAT(Status({"--json"}, cluster::kRoot).out, ContainsRegex("\"awaited_ranks\": ?\"2,5\""));
}

TEST_F(StatusTest, ListsEachRankAndItsCommandReachesTheProgramBehindAWrapper) {
  Start("init; ((rank != 5)) || { sleep 601; exit; }; fence");
  std::string pid;
  ASSERT_TRUE(cluster::WaitUntil([&] {
    pid = SharedCluster().node(2).Shell("printf %s $(pgrep -x sleep)").out;
    return !pid.empty();
  }));
  StatusOnceItHas({"7  in fence", "gdb -p " + pid});
  EXPECT_THAT(
      Status({"--ranks"}).out,
      AllOf(ContainsRegex("\n +5  nid00003 +" + pid + "  started +sleeping\n"),
            ContainsRegex("\n +7  nid00004 +[0-9]+  in fence "), EndsWith(" -p " + pid + "\n")));
  EXPECT_THAT(Status({"--ranks", "--json"}).out, ContainsRegex("\"pid\": ?" + pid));
  EXPECT_THAT(
      login()
          .Shell("eval $(wireupctl status " + id_ + " | sed -n 's/--pty gdb/ps -o args=/p')")
          .out,
      "sleep 601\n");
}

TEST_F(StatusTest, ARankThatFailedIsNotFinishedEvenIfItsNodeHasLeft) {
  Start("((rank == 1 || rank > 5)) && exit $((rank % 2)); exec sleep 600");
  EXPECT_THAT(StatusOnceItHas({"2  failed", "1  finished"}),
              HasSubstr("Look at ranks 1,7 on nid[00001,00004], which failed."));
  EXPECT_THAT(Status({"--ranks"}).out, ContainsRegex("\n +7  nid00004 +failed +exit status 1\n"));
}

TEST_F(StatusTest, TheOneRankThatSleepsWhileTheOthersSpinStandsOut) {
  Start(
      "init; fence; ((rank != 1)) || exec sleep 600; renice 19 $$ >/dev/null; while :; do :; done",
      {"-N1", "-n3"});
  StatusOnceItHas({"3  started", "Look at rank 1 on nid00001, idle", "gdb to rank 1"});
}

TEST_F(StatusTest, ATrainingStepShowsWhoHasNotReachedTheMeetingPort) {
  Start(
      "until [[ -e ~/open ]]; do sleep 0.1; done; ((rank != 2)) || exec sleep 600; "
      "torch_standin.py; :",
      {"-N2", "-n4", "--ntasks-per-node=2"}, {"WIREUP_TORCH=1"});
  StatusOnceItHas(
      {"4  not at the meeting port", "Look at rank 0 on nid00001, which does not listen"});
  login().Shell("touch open");
  StatusOnceItHas({"3  at the meeting port",
                   "Look at rank 2 on nid00002, not yet at the meeting port", "gdb to rank 2"});
}

TEST_F(StatusTest, TakesTheNamesThatSqueuePrints) {
  const Result result = login().Shell(R"(
    ask() { until wireupctl status $1 2>/dev/null | grep ^Step; do sleep 0.1; done; }
    array=$(sbatch --parsable -o /dev/null --array=1-2 --wrap 'srun -On$((SLURM_ARRAY_TASK_ID + 1)) sleep 600')
    het=$(sbatch --parsable -o /dev/null --wrap 'srun sleep 600 : sleep 600' -n1 -wnid00003 : -n3 -wnid00004)
    for name in ${array}_1 ${array}_2.0 $het+0 $het+1.0; do ask $name; done | sed "s/ $array/ A/; s/ $het/ H/"
    wireupctl status ${array}_3; scancel $array $het)");
  EXPECT_EQ(result.out,
            "Step A_1.0: 2 ranks on 1 node\nStep A_2.0: 3 ranks on 1 node\n"
            "Step H+0.0: 4 ranks on 2 nodes\nStep H+1.0: 4 ranks on 2 nodes\n")
      << result;
  EXPECT_THAT(result.err, HasSubstr("no such part of job"));
}

struct Python {
  const char* label;
  const char* path;
};

class Mpi4pyTest : public StatusTest, public testing::WithParamInterface<Python> {
 protected:
  void SetUp() override { RequirePrefix(GetParam().path); }

  void StartPython(const std::string& code, const std::string& nodes) {
    Start(absl::StrCat("exec ", GetParam().path,
                       " -c 'from mpi4py import MPI\nworld = MPI.COMM_WORLD\n", code, "'"),
          {nodes, "-n4", "-mcyclic"});
  }
};

INSTANTIATE_TEST_SUITE_P(With, Mpi4pyTest,
                         testing::Values(Python{"OpenMpi", "/usr/bin/python3"},
                                         Python{"Mpich", "/var/cache/wireup/mpi4py/bin/python3"}),
                         [](const auto& python) { return python.param.label; });

TEST_P(Mpi4pyTest, TheRankThatRaisedAnExceptionIsPointedAt) {
  for (const char* nodes : {"-N1", "-N2"}) {
    StartPython("if world.rank == 2: raise ValueError\nworld.Barrier()", nodes);
    ASSERT_TRUE(job_->WaitForOutput("ValueError\n"));
    EXPECT_THAT(
        StatusOnceItHas({"1  in fence", "3  started"}),
        AllOf(ContainsRegex("Look at rank 2 on nid00001, which seems to be in MPI_Finalize"),
              HasSubstr("gdb to rank 2"), testing::Not(HasSubstr("others wait for"))));
    TearDown();
  }
}

TEST_F(StatusTest, AnotherUserIsRefused) {
  Start("init; exec sleep 600");
  StatusOnceItHas({"8  started"});
  const Result result = Status({}, cluster::kOtherUser);
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, HasSubstr("only the job's owner and root may ask"));
}

TEST_F(StatusTest, ASilentNodeIsNamedAndAFinishedOneIsNot) {
  Start("init; fence; ((rank < 6)) && exec sleep 600; finalize");
  StatusOnceItHas({"6  started", "2  finished"});
  const cluster::Host& silent = SharedCluster().node(0);
  ASSERT_TRUE(SharedCluster().CutLink(silent).ok());
  const Result result = Status();
  ASSERT_TRUE(SharedCluster().RestoreLink(silent).ok());
  EXPECT_THAT(result.out, AllOf(ContainsRegex("2  not answering +ranks 0-1 on nid00001"),
                                ContainsRegex("4  started +ranks 2-5 on"),
                                ContainsRegex("2  finished +ranks 6-7 on nid00004")))
      << result;
}

TEST_F(StatusTest, SaysWhyThereIsNothingToShow) {
  const Result result = login().Shell(R"(salloc --quiet bash -c 'wireupctl status $SLURM_JOB_ID
      srun --mpi=none wireupctl status $SLURM_JOB_ID.0; wireupctl status 1.batch')");
  const bool is_unsure = SharedCluster().slurm_version().starts_with("23.11");
  EXPECT_THAT(result.err, AllOf(HasSubstr("no step of "),
                                HasSubstr(is_unsure ? "perhaps Wireup does not serve it"
                                                    : "mpi/pmi2 does not serve it"),
                                HasSubstr("1.batch is not JOB or JOB.STEP")));
}

class ReportTest : public LauncherTest {};
WIREUP_FOR_VERSION(ReportTest, 1);

TEST_P(ReportTest, TheTimingNamesWhoWasLast) {
  const Result result = Launch(4,
                               "((rank != 1)) || sleep 1; init; fence; put k$rank value; ((rank != "
                               "2)) || sleep 1; fence; finalize",
                               {"WIREUP_TIMING=1"});
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(Messages(result),
              ElementsAre(ContainsRegex("^timing +at ms +waited ms +exchange ms +bytes +last"),
                          StartsWith("started "), AllOf(StartsWith("connected "), EndsWith(Who(1))),
                          AllOf(StartsWith("fence 1 "), EndsWith(" 0  " + Who(1))),
                          AllOf(StartsWith("fence 2 "), EndsWith(" 40  " + Who(2)))));
}

TEST(LogTest, TheCauseOfAnEndIsInTheNodesLog) {
  const Result result = SharedCluster().login().Run(
      Words{"srun", "-wnid00001,nid00002"} +
      Client(1, "init; ((rank == 0)) || { echo $SLURM_JOB_ID; exit 3; }; fence"));
  ASSERT_THAT(result.SortedLines(), testing::SizeIs(1)) << result;
  EXPECT_THAT(SharedCluster().Log(SharedCluster().node(1)),
              HasSubstr(": step " + result.SortedLines().at(0) +
                        ".0: rank 1 on nid00002 exited with status 3"));
}

}  // namespace
}  // namespace wireup::e2e
