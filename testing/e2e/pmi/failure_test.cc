// Each mishap ends the job by itself, with one message and the right status. The ranks that are not
// at fault would otherwise outlast the test's time limit.

#include "absl/strings/str_cat.h"
#include "testing/e2e/pmi/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Result;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class FailureTest : public LauncherTest {
 protected:
  // Rank 1 runs `culprit` and the other three `others`.
  static Result Split(const std::string& culprit, const std::string& others,
                      const Words& environment = {}) {
    return Launch(4, absl::StrCat("if ((rank == 1)); then ", culprit, "; else ", others, "; fi"),
                  environment);
  }

  static void ExpectEnd(const Result& result, int status, const std::string& what) {
    EXPECT_EQ(result.exit_code, status) << result;
    EXPECT_THAT(Messages(result), ElementsAre(AllOf(StartsWith(Who(1) + " "), HasSubstr(what))))
        << result;
  }
};

WIREUP_FOR_BOTH_VERSIONS(FailureTest);

constexpr char kWaitInFence[] = "init; fence; sleep 600";
constexpr char kCompute[] = "init; fence; exec sleep 600";

TEST_P(FailureTest, JunkForInit) {
  ExpectEnd(Split("raw $'GET / HTTP/1.0\\n'; exec sleep 600", kWaitInFence), 1,
            "broke the PMI protocol");
}

TEST_P(FailureTest, ABadOrOversizeRequest) {
  const Words requests = version() == 1
                             ? Words{"head -c 300000 /dev/zero | tr '\\0' a >&$PMI_FD"}
                             : Words{"raw 'sixty cmd=x;'", "raw '-5    cmd=x;'", "raw '262145'"};
  for (const std::string& request : requests) {
    ExpectEnd(Split("init; " + request + "; exec sleep 600", kWaitInFence), 1,
              "broke the PMI protocol");
  }
}

TEST_P(FailureTest, ARankExitsBeforeInitAndTheOthersEnterAFenceLater) {
  ExpectEnd(Split("exit 0", "sleep 0.3; init; fence"), 1,
            "exited while other ranks wait in fence 1");
}

TEST_P(FailureTest, ARankFinalizesWhileTheOthersWaitInAFence) {
  ExpectEnd(Split("init; fence; sleep 0.2; finalize; exit 0", "init; fence; fence"), 1,
            "while other ranks wait in fence 2");
}

TEST_P(FailureTest, ARankIsKilled) {
  ExpectEnd(Split("init; sleep 0.2; kill -9 $$", kWaitInFence), 137, "was killed by SIGKILL");
}

TEST_P(FailureTest, ARankEndsWithoutFinalizeWhileTheOthersCompute) {
  ExpectEnd(Split("init; fence; exit 3", kCompute), 3, "exited with status 3 before finalize");
}

TEST_P(FailureTest, ARankEndsButADaemonKeepsItsConnection) {
  ExpectEnd(Split("init; sleep 2 &>/dev/null & exit 4", kWaitInFence), 4, "exited with status 4");
}

TEST_P(FailureTest, RanksThatAllOmitFinalizeEndInTheirOwnTime) {
  EXPECT_THAT(Output(Split("init; fence", "init; fence; sleep 1; echo result")),
              ElementsAre("result", "result", "result"));
}

TEST_P(FailureTest, RanksGetSigtermFirstAndThoseThatIgnoreItAreKilled) {
  const Result result = Split("init; fence; abort 42 now; exec sleep 600", R"(
    if ((rank == 0)); then trap 'echo saved; exit 0' TERM; else trap '' TERM; fi
    init; fence; while :; do sleep 0.1; done)");
  ExpectEnd(result, 42, "aborted with code 42");
  EXPECT_EQ(result.out, "saved\n");
}

TEST_P(FailureTest, EachRankKnowsItsPlaceOnItsNode) {
  const Words places = Output(Launch(3, "echo $rank $MPI_LOCALRANKID/$MPI_LOCALNRANKS"));
  EXPECT_EQ(places, GetParam().is_srun ? (Words{"0 0/2", "1 0/1", "2 1/2"})
                                       : (Words{"0 0/3", "1 1/3", "2 2/3"}));
}

TEST_P(FailureTest, ASettingLetsTheOthersGoOn) {
  const Result result = Split("init; fence; exit 3", "init; fence; sleep 0.5; echo on; finalize",
                              {"WIREUP_END_ON_EARLY_EXIT=0"});
  EXPECT_THAT(Messages(result), testing::IsEmpty());
  EXPECT_THAT(result.SortedLines(), ElementsAre("on", "on", "on"));
}

TEST_P(FailureTest, RanksThatNeverUsePmiAreLeftAlone) {
  const Result result = Split("exit 5", "sleep 0.$((rank * 2)); echo $rank");
  EXPECT_EQ(result.exit_code, 5);
  EXPECT_THAT(Messages(result), testing::IsEmpty());
  EXPECT_THAT(result.SortedLines(), ElementsAre("0", "2", "3"));
}

TEST_P(FailureTest, ALateRankIsReportedAndThenWaitedFor) {
  cluster::Process job = SharedCluster().login().Start(
      Command(4) + Client(version(), R"(
        init
        ((rank != 1)) || until [[ -e ~/go.$SIGN ]]; do sleep 0.1; done
        fence && finalize)"),
      {.environment = {"WIREUP_FENCE_WARNING=1", "SIGN=" + testing::PrintToString(GetParam())}});
  EXPECT_TRUE(job.WaitForOutput("has waited"));
  SharedCluster().login().Shell("touch go." + testing::PrintToString(GetParam()));
  const Result result = job.Wait();
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(Messages(result), ElementsAre("fence 1 has waited 1 s for " + Who(1)));
}

TEST_P(FailureTest, ASettingEndsTheWait) {
  const Result result = Split("init; exec sleep 600", kWaitInFence, {"WIREUP_FENCE_TIMEOUT=1"});
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(Messages(result), ElementsAre("fence 1 has waited 1 s for " + Who(1)));
}

TEST_P(FailureTest, AnAbortGivesItsCodeAndMessage) {
  for (const int code : {42, 0}) {
    ExpectEnd(Split(absl::StrCat("init; abort ", code, " out-of-cheese; exec sleep 600"), kCompute),
              code, absl::StrCat("aborted with code ", code, ": out-of-cheese"));
  }
}

// Slurm's libpmi2 sends no code, and exits with it.
TEST_P(FailureTest, AnAbortWithoutACodeTakesTheExitStatus) {
  ExpectEnd(Split("init; encode abort isworld=FALSE msg=why; raw \"$request\"; exit 7", kCompute),
            7, "aborted: why");
}

// More than a pipe holds waits for a slow reader, while the other ranks die of SIGTERM.
TEST_P(FailureTest, TheFailedRanksLastWordsArrive) {
  for (const char* end : {"exit 3", "abort 3 why; exec sleep 600"}) {
    const Result result = SharedCluster().login().Run(
        Words{"bash", "-c", R"("$@" | { sleep 1; tail -n 1; })", "-"} + Command(2) +
        Client(version(),
               absl::StrCat("init; fence; ((rank == 1)) || exec sleep 600; seq 200000; ", end)));
    EXPECT_EQ(result.out, "200000\n") << result.err;
  }
}

TEST_P(FailureTest, MpiAbortGivesItsCode) {
  ExpectEnd(SharedCluster().login().Run(Command(2) + Words{"mpi_scenario", "abort", "1", "42"}), 42,
            "aborted with code 42");
}

}  // namespace
}  // namespace wireup::e2e
