// pmi2run as a launcher.

#include <csignal>

#include "common/version.h"
#include "testing/e2e/pmi/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Process;
using cluster::Result;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::StartsWith;

class Pmi2runTest : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_TRUE(cluster::WaitUntil([] { return JobProcesses(SharedCluster()).empty(); }))
        << testing::PrintToString(JobProcesses(SharedCluster()));
  }

  static const cluster::Host& host() { return SharedCluster().login(); }

  // Two ranks, each of which has left a daemon behind.
  static Process StartWithDaemons(const std::string& script) {
    Process job =
        host().Start({"pmi2run", "-n", "2", "bash", "-c",
                      "(setsid sleep 600 &); " + script + "; echo up$PMI_RANK; sleep 600 & wait"});
    EXPECT_TRUE(job.WaitForOutput("up0") && job.WaitForOutput("up1"));
    return job;
  }
};

TEST_F(Pmi2runTest, RunsSeveralMpiProgramsAsOneJob) {
  EXPECT_THAT(
      Output(host().Shell("pmi2run -n 2 mpi_hello : -n 1 mpi_hello | cut -d' ' -f1,2,4,5")),
      ElementsAre("rank=0 size=3 node_size=3 appnum=0", "rank=1 size=3 node_size=3 appnum=0",
                  "rank=2 size=3 node_size=3 appnum=1"));
}

TEST_F(Pmi2runTest, ServesSlurmsLibpmi2) {
  EXPECT_THAT(Output(host().Shell("pmi2run -n 64 exchange_pmi2 --peers=all")),
              testing::AllOf(SizeIs(64), Each(HasSubstr("checked=64"))));
}

TEST_F(Pmi2runTest, GivesEachProgramItsDirectoryAndVariables) {
  EXPECT_THAT(Output(host().Shell(R"(show='echo $PWD $A $B'
    pmi2run -l -genv A all -env B 'one two' -wdir /tmp bash -c "$show" : -np 1 bash -c "$show")")),
              ElementsAre("[0] /tmp all one two", "[1] /mnt/home/user1 all"));
}

TEST_F(Pmi2runTest, GivesEachProgramItsOwnExport) {
  EXPECT_THAT(Output(host().Shell("pmi2run -l -x A=a printenv A : -x A=b printenv A")),
              ElementsAre("[0] a", "[1] b"));
}

TEST_F(Pmi2runTest, ADaemonOutlivesAJobThatSucceedsButNotOneThatFails) {
  const Result result = host().Shell(R"(for status in 0 3; do
      pmi2run sh -c "setsid sleep 600 >/dev/null 2>&1 & echo \$! >daemon; exit $status"
      kill $(<daemon) 2>/dev/null && echo "alive after $status"
    done)");
  EXPECT_EQ(result.out, "alive after 0\n") << result;
}

TEST_F(Pmi2runTest, RefusesHugeFilesUnderALimitOnMemory) {
  const auto refusal = [](const std::string& option, const std::string& source) {
    const Result result =
        host().Shell("ulimit -v 1000000; " + source + " | pmi2run " + option + " /dev/stdin true");
    EXPECT_EQ(result.exit_code, 2) << result;
    return result.err;
  };
  const std::string one_line = "head -c 66000000 /dev/zero | tr '\\0' a";
  EXPECT_THAT(refusal("-f", one_line), HasSubstr("the line is longer than 1 MiB"));
  EXPECT_THAT(refusal("--rankfile", one_line), HasSubstr("the line is longer than 1 MiB"));
  EXPECT_THAT(refusal("-f", "yes a"), HasSubstr("is larger than 64 MiB"));
  EXPECT_THAT(refusal("-f", "yes a | head -c 60000000"), HasSubstr("more than 1048576 hosts"));
  EXPECT_THAT(host().Shell("ulimit -v 1000000; yes true | pmi2run --app /dev/stdin").err,
              HasSubstr("is larger than 8 MiB"));
}

TEST_F(Pmi2runTest, GivesTheInputToRankZero) {
  EXPECT_THAT(Output(host().Run({"pmi2run", "-l", "-n", "3", "cat"}, {.input = "a\nb"})),
              ElementsAre("[0] a", "[0] b"));
}

TEST_F(Pmi2runTest, KeepsLinesWholeAndTheStreamsApart) {
  const Result result = host().Shell(
      "pmi2run -n 4 bash -c 'yes $(printf %05000d $PMI_RANK) | head -500; echo e >&2' | sort | "
      "uniq -c | cut -c-9");
  EXPECT_THAT(result.SortedLines(), testing::AllOf(SizeIs(4), Each(HasSubstr(" 500 0"))));
  EXPECT_EQ(result.err, "e\ne\ne\ne\n");
}

TEST_F(Pmi2runTest, CopiesEachRanksStreamsToFiles) {
  EXPECT_THAT(
      Output(host().Shell(R"(pmi2run --output-filename copies/out -n 2 \
      sh -c 'echo out$PMI_RANK; echo error$PMI_RANK >&2' 2>&1
      grep . copies/* | sed 's/\..*@1//')")),
      ElementsAre("copies/out.0.err:error0", "copies/out.0.out:out0", "copies/out.1.err:error1",
                  "copies/out.1.out:out1", "error0", "error1", "out0", "out1"));
}

TEST_F(Pmi2runTest, ReportsWhereRanksWouldRun) {
  const Result result =
      host().Shell("pmi2run --do-not-launch --display-map --report-bindings -bind-to user:1 false");
  EXPECT_EQ(result.exit_code, 0);
  EXPECT_EQ(result.out, "Rank 0 runs false on login, bound to CPUs 1\n");
  EXPECT_EQ(result.err, "[login] Rank 0 bound to CPUs 1\n");
}

TEST_F(Pmi2runTest, ShowsAPrompt) {
  Process job = host().Start({"pmi2run", "bash", "-c", "printf 'name? '; read n; echo $n"},
                             {.keep_input_open = true});
  ASSERT_TRUE(job.WaitForOutput("name? "));
  job.Write("x\n");
  EXPECT_EQ(job.Wait().out, "name? x\n");
}

TEST_F(Pmi2runTest, StopsWhenItsReaderDoes) {
  EXPECT_THAT(Output(host().Shell("pmi2run -n 2 yes | head -1")), ElementsAre("y"));
}

TEST_F(Pmi2runTest, ReturnsTheHighestStatusAndNamesASignal) {
  EXPECT_EQ(host().Shell("pmi2run -n 4 bash -c 'exit $((PMI_RANK * 5 % 7))'").exit_code, 5);
  const Result result = host().Shell("pmi2run true : bash -c 'kill -SEGV $$'");
  EXPECT_EQ(result.exit_code, 128 + SIGSEGV);
  EXPECT_THAT(Messages(result), ElementsAre("rank 1: Segmentation fault"));
}

TEST_F(Pmi2runTest, ARankThatFailsEndsTheOthersUnlessTheyAreToOutliveIt) {
  const Result ended = host().Shell("pmi2run -x A sleep 600 : sh -c 'exit 3'");
  EXPECT_EQ(ended.exit_code, 3);
  EXPECT_THAT(Messages(ended), ElementsAre("rank 1 exited with status 3"));
  EXPECT_EQ(host().Shell("pmi2run --with-ft ulfm sh -c 'sleep 3; echo on' : sh -c 'exit 3'").out,
            "on\n");
}

TEST_F(Pmi2runTest, AMissingProgramEndsTheJobWithOneMessage) {
  const Result result = host().Shell("pmi2run sleep 600 : -n 3 no-such-program");
  EXPECT_EQ(result.exit_code, 127);
  EXPECT_THAT(Messages(result),
              ElementsAre("cannot run no-such-program: No such file or directory"));
}

TEST_F(Pmi2runTest, EndsAJobThatRunsOutOfTime) {
  const Result result = host().Shell("MPIEXEC_TIMEOUT=1 pmi2run -n 2 sleep 600");
  EXPECT_EQ(result.exit_code, 124);
  EXPECT_THAT(Messages(result), ElementsAre("the job has run for its 1 s"));
}

TEST_F(Pmi2runTest, TheTimeoutFiresThoughNobodyReadsTheErrors) {
  const Result result = host().Shell(R"(rm -f unread; mkfifo unread; exec 9<>unread
    pmi2run -timeout 1 -n 2 bash -c 'yes >&2' 2>unread)");
  EXPECT_EQ(result.exit_code, 124) << result;
}

TEST_F(Pmi2runTest, OutputThatCannotBeWrittenIsAnError) {
  const Result result = host().Shell("pmi2run -l -n 1 echo result >/dev/full");
  EXPECT_EQ(result.exit_code, 125);
  EXPECT_THAT(Messages(result),
              ElementsAre("cannot write to standard output: No space left on device"));
}

TEST_F(Pmi2runTest, RunsUnderALimitOnAddressSpace) {
  EXPECT_THAT(Output(host().Shell("ulimit -v 1000000; pmi2run -n 2 exchange_pmi2")), SizeIs(2));
}

TEST_F(Pmi2runTest, ForwardsSignals) {
  Process job = StartWithDaemons("trap 'echo saved; exit 3' TERM");
  job.Signal(SIGTERM);
  const Result result = job.Wait();
  EXPECT_EQ(result.exit_code, 3);
  EXPECT_THAT(result.SortedLines(), ElementsAre("saved", "saved", "up0", "up1"));
}

TEST_F(Pmi2runTest, LeavesNothingBehindWhicheverOfItsProcessesIsKilled) {
  for (const size_t victim : {0, 1}) {
    Process job = StartWithDaemons("true");
    std::vector<cluster::ProcessInfo> own = host().Processes("pmi2run");
    std::ranges::sort(own, {}, &cluster::ProcessInfo::pid);
    ASSERT_THAT(own, SizeIs(2));
    ASSERT_TRUE(host().Kill(own[victim].pid, SIGKILL).ok());
    EXPECT_EQ(job.Wait().exit_code, 128 + SIGKILL);
    TearDown();
  }
}

TEST_F(Pmi2runTest, ExplainsItself) {
  EXPECT_THAT(host().Run({"pmi2run", "--help"}).out, StartsWith("Usage: pmi2run"));
  EXPECT_THAT(host().Run({"pmi2run", "--version"}).out, HasSubstr(kVersion));
  const std::pair<Words, std::string> mistakes[] = {
      {{}, "no program to run"},
      {{"true", ":"}, "no program to run"},
      {{"-n"}, "-n needs a value"},
      {{"-n", "0", "true"}, "-n needs a number from 1 to 1048576, not \"0\""},
      {{"-n", "16384", "true", ":", "true"}, "a job has at most 16384 ranks"},
      {{"-hosts", "a", "true"}, "host a is another machine"}};
  for (const auto& [words, message] : mistakes) {
    const Result result = host().Run(Words{"pmi2run"} + words);
    EXPECT_EQ(result.exit_code, 2);
    EXPECT_THAT(Messages(result), ElementsAre(StartsWith(message)));
  }
}

}  // namespace
}  // namespace wireup::e2e
