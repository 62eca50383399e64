// Tasks that are not simply one MPI program: shells, scripts and subprocesses. And who is blamed
// when a real program leaves early.

#include "absl/strings/str_cat.h"
#include "testing/e2e/pmi/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Result;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

Result Shell(const std::string& script) { return SharedCluster().login().Shell(script); }

auto RanAlone(int times) { return AllOf(SizeIs(times), Each(HasSubstr(" rank=0 counted=1 "))); }

class ProgramsTest : public testing::TestWithParam<Mpi> {
 protected:
  void SetUp() override { RequirePrefix(GetParam().prefix); }

  static std::string Scenario(const std::string& arguments) {
    return GetParam().Scenario(arguments);
  }
};

INSTANTIATE_TEST_SUITE_P(With, ProgramsTest, testing::Values(kMpich, kMpich5, kOpenMpi, kOpenMpi5),
                         testing::PrintToStringParamName());

TEST_P(ProgramsTest, ASubprocessThatInheritsNoDescriptorRunsAlone) {
  EXPECT_THAT(Output(Shell("srun -n1 python3 -c 'import subprocess, sys\n"
                           "for _ in range(2): subprocess.run(sys.argv[1:], check=True)' " +
                           Scenario("library"))),
              RanAlone(2));
}

TEST_P(ProgramsTest, TheNextProgramRunsHoweverTheLastEnded) {
  const Result result = Shell(absl::StrCat("srun -n1 sh -c '", Scenario("exit 0 3"),
                                           "; echo $? >&2; ", Scenario("abort 0 42"),
                                           "; echo status $? >&2; ", Scenario("library"), "'"));
  EXPECT_THAT(Output(result), RanAlone(1));
  EXPECT_THAT(result.err, HasSubstr("status 42\n"));
}

TEST_P(ProgramsTest, WhatTheUserTypesInAShellOfSeveralTasksRunsAlone) {
  cluster::Process terminal = SharedCluster().login().Start(
      {"script", "-qec", "srun -N2 -n4 --pty bash --norc", "/dev/null"}, {.keep_input_open = true});
  terminal.Write(
      absl::StrCat(Scenario("exit 0 3"), "; ", Scenario("library"), "; exit $((40 + $?))\n"));
  const Result result = terminal.Wait();
  EXPECT_EQ(result.exit_code, 40) << result;
  EXPECT_THAT(result.out, AllOf(HasSubstr(" rank=0 counted=1 "), Not(HasSubstr("mpi/pmi2"))));
}

TEST_P(ProgramsTest, ARankThatExitsBeforeInitEndsTheJobOnOneNodeToo) {
  const Result result = Shell("srun -wnid00001 -n2 sh -c '[ $PMI_RANK = 0 ] && exec " +
                              Scenario("library") + "; exit 0'");
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(Messages(result), ElementsAre(StartsWith("rank 1 on nid00001 exited while other")));
}

TEST_P(ProgramsTest, ALoneProgramsAbortIsTheSteps) {
  const Result result = Shell("srun -n1 " + Scenario("abort 0 42"));
  EXPECT_EQ(result.exit_code, 42) << result;
}

TEST(InnerLauncherTest, MpirunAndHydraStartJobsOfTheirOwn) {
  for (const char* command : {"srun -n1 mpirun.openmpi --oversubscribe -n 2 openmpi_scenario",
                              "WIREUP_OPENMPI=/mnt/lib/libpmi.so.0 srun -n1 mpirun.openmpi "
                              "--oversubscribe -n 2 openmpi_scenario",
                              "srun -n1 mpiexec.hydra -launcher fork -n 2 mpi_scenario"}) {
    EXPECT_THAT(Output(Shell(absl::StrCat(command, " library"))),
                AllOf(SizeIs(2), Each(HasSubstr(" counted=2 "))))
        << command;
  }
}

class SequenceTest : public LauncherTest {};
WIREUP_FOR_BOTH_VERSIONS(SequenceTest);

// A subshell is a program that shares its script's socket.
TEST_P(SequenceTest, AllRanksRunASecondProgramAfterTheFirstDied) {
  EXPECT_THAT(Output(Launch(
                  4, "(init; fence); sleep 0.$rank; init; put k$rank v; fence; get k3; finalize")),
              ElementsAre("v", "v", "v", "v"));
}

TEST_P(SequenceTest, ARankWhoseProgramDiedAloneIsNamed) {
  const Result result = Launch(4, "(init; fence; ((rank == 1)) || fence); init; exec sleep 600");
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(
      Messages(result),
      ElementsAre(Who(1) +
                  " closed its PMI connection before finalize while other ranks wait in fence 2"));
}

TEST_P(SequenceTest, AProgramThatNeedsNoNeighbourIsLeftAlone) {
  EXPECT_THAT(Output(Launch(3, "((rank)) && exit; init; sleep 2.5; finalize; echo done")),
              ElementsAre("done"));
}

// The others abort once rank 1 has gone, as an MPI library does.
TEST(BlameTest, TheRankThatLeftFirstGivesTheMessageAndStatusWhateverTheOptions) {
  for (const char* option : {"-l", "-K1", "-K0", "--no-kill"}) {
    for (const int status : {0, 3}) {
      Shell("rm -f pipe; mkfifo pipe");
      const Result result = SharedCluster().login().Run(
          Words{"srun", option, "-wnid00001,nid00002"} +
          Client(1,
                 absl::StrCat(
                     "init; ((rank)) && exec 9>~/pipe || exec 9<~/pipe; fence; ((rank)) && exit ",
                     status, "; read -u9; abort 14 lost; exec sleep 600")));
      EXPECT_EQ(result.exit_code, std::max(status, 1)) << option << result;
      EXPECT_THAT(Messages(result), ElementsAre(AllOf(StartsWith("rank 1 on nid00002 exited"),
                                                      Not(HasSubstr("rank 0")))))
          << option;
    }
  }
}

TEST(BlameTest, OpenMpi5sAbortIsTracedToTheRankThatExited) {
  RequirePrefix(kOpenMpi5.prefix);
  if (IsSkipped() || HasFatalFailure()) return;
  const Result result = Shell("srun -wnid00001,nid00002 " + kOpenMpi5.Scenario("exit 1 0"));
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(Messages(result),
              ElementsAre(StartsWith("rank 1 on nid00002 exited before finalize")));
}

TEST(LoneTaskTest, ProgramsThatRunAtOnceEachReadTheirOwnValues) {
  EXPECT_THAT(Output(Shell(R"(mkfifo turn; srun -n1 sh -c "
      pmi_client.sh 1 'init; put k first; fence; echo >~/turn; read <~/turn; get k; finalize' &
      pmi_client.sh 2 'read <~/turn; init; put k second; fence; get k; finalize; echo >~/turn'; wait")")),
              ElementsAre("first", "second"));
}

TEST(LoneTaskTest, OnlyItsUserCanDialThePort) {
  cluster::Process job = SharedCluster().login().Start(
      {"srun", "-wnid00001", "sh", "-c", "echo $PMI_PORT; read line"}, {.keep_input_open = true});
  ASSERT_TRUE(job.WaitForOutput("\n"));
  const auto dial = [&](cluster::User user) {
    const std::string port = job.out().substr(0, job.out().find('\n'));
    return SharedCluster().node(0).Run(
        Client(1, "init"),
        {.user = user, .environment = {"WIREUP_VERSION=any", "PMI_PORT=" + port}});
  };
  EXPECT_FALSE(dial(cluster::kOtherUser).ok());
  EXPECT_TRUE(dial(cluster::kUser).ok());
  job.Write("\n");
  EXPECT_THAT(Messages(job.Wait()), IsEmpty());
}

TEST(LoneTaskTest, AskingForPmi2ByNameGivesADescriptor) {
  EXPECT_THAT(
      Output(Shell("srun -n1 --mpi=pmi2 sh -c 'test -S /dev/fd/$PMI_FD && echo [$PMI_PORT]'")),
      ElementsAre("[]"));
}

}  // namespace
}  // namespace wireup::e2e
