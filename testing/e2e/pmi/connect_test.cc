// Steps of one job that connect to each other.

#include <csignal>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "testing/e2e/pmi/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Process;
using cluster::Result;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::StartsWith;

const cluster::Host& Login() { return SharedCluster().login(); }

std::string FirstLine(const Process& process) {
  EXPECT_TRUE(process.WaitForOutput("\n"));
  return process.out().substr(0, process.out().find('\n'));
}

// A job of all four nodes.
class AllocationTest : public testing::Test {
 protected:
  void TearDown() override { Login().Run({"scancel", job_}); }

  Process Step(const Words& arguments) const {
    return Login().Start(Words{"srun", "--jobid=" + job_, "--overlap"} + arguments,
                         {.keep_input_open = true});
  }

  const Process salloc_ = Login().Start(
      {"salloc", "-Q", "-N4", "--ntasks-per-node=2", "sh", "-c", "echo $SLURM_JOB_ID; read line"},
      {.keep_input_open = true});
  const std::string job_ = FirstLine(salloc_);
};

class NamesTest : public AllocationTest {
 protected:
  Process Rank(const std::string& script) const {
    return Step(Words{"-N1", "-n1", "-wnid00002"} + Client(2, script));
  }

  Process Publisher(const Words& options = {}) const {
    Process step = Step(options + Words{"-N1", "-n1"} +
                        Client(1, "init; publish s p; echo up; read; finalize"));
    EXPECT_TRUE(step.WaitForOutput("up\n")) << step.err();
    return step;
  }
};

TEST_F(NamesTest, ANameIsSeenFromWhenItIsPublishedUntilItsStepEnds) {
  const Process bystander = Step({"--mpi=none", "-N1", "-n1", "cat"});
  Process client = Rank("init; for i in 1 2; do lookup s; echo $i; read; done; lookup s; finalize");
  ASSERT_TRUE(client.WaitForOutput("1\n"));
  Process server = Publisher();
  client.Write("\n");
  ASSERT_TRUE(client.WaitForOutput("2\n"));
  server.Write("\n");
  Output(server.Wait());
  client.Write("\n");
  Output(client.Wait());
  EXPECT_EQ(client.out(), "1\np\n2\n");
}

TEST_F(NamesTest, AStepThatHasSharedNothingOutlivesAnother) {
  Process server = Publisher();
  EXPECT_EQ(Rank("init; lookup other; exit 3").Wait().exit_code, 3);
  server.Write("\n");
  Output(server.Wait());
}

TEST_F(NamesTest, AKilledSrunEndsTheStepThatHasItsName) {
  const Process server = Publisher();
  Process client = Rank("init; lookup s; read");
  ASSERT_TRUE(client.WaitForOutput("p\n"));
  server.Signal(SIGKILL);
  EXPECT_THAT(Messages(client.Wait()), ElementsAre(StartsWith("in the connected step " + job_ +
                                                              ".0, the launcher is lost")));
}

TEST_F(NamesTest, ALaterProgramOfATaskOwesNothingToAnEarlierOnesPeer) {
  Process server = Publisher();
  Process client = Rank("init; lookup s; finalize; init; echo next; read; finalize");
  ASSERT_TRUE(client.WaitForOutput("p\nnext\n"));
  server.Signal(SIGKILL);
  server.Wait();
  client.Write("\n");
  Output(client.Wait());
}

TEST_F(NamesTest, TheUserCanHaveAServerOutliveItsClients) {
  Process server = Publisher({"-K0"});
  EXPECT_EQ(Rank("init; lookup s; exit 3").Wait().out, "p\n");
  server.Write("\n");
  Output(server.Wait());
}

class ConnectTest : public AllocationTest, public testing::WithParamInterface<Mpi> {
 protected:
  void SetUp() override { RequirePrefix(GetParam().prefix); }

  static bool IsOpenMpi() { return absl::StartsWith(GetParam().program, "openmpi"); }

  static Words Program(const Words& actions) {
    return Words{"env", absl::StrCat("LD_LIBRARY_PATH=", GetParam().prefix, "/lib"),
                 "MPIR_CVAR_CH4_NETMOD=ofi", IsOpenMpi() ? "openmpi_peer" : "mpi_peer"} +
           actions;
  }

  // Two ranks, on the first two nodes.
  Process Server(const Words& actions) const {
    Process server =
        Step(Words{"-N2", "-n2", "-wnid0000[1-2]"} + Program(Words{"publish"} + actions));
    EXPECT_TRUE(server.WaitForOutput("port ")) << server.err();
    return server;
  }

  Process Peer(const Words& actions, const Words& place = {"-N1", "-n1", "-wnid00003"}) const {
    return Step(place + Program(actions));
  }

  testing::Matcher<Words> Blames(const char* step) const {
    return Contains(StartsWith(absl::StrCat("in the connected step ", job_, step, ", rank ")));
  }

  // Open MPI 5 can notice first.
  testing::Matcher<Words> EndedBecauseOf(const char* step) const {
    return testing::AnyOf(Blames(step), Contains(EndsWith("aborted with code 14")));
  }
};

class OpenMpiConnectTest : public ConnectTest {};

INSTANTIATE_TEST_SUITE_P(With, ConnectTest, testing::Values(kMpich5, kOpenMpi, kOpenMpi5),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(With, OpenMpiConnectTest, testing::Values(kOpenMpi, kOpenMpi5),
                         testing::PrintToStringParamName());

TEST_P(ConnectTest, TwoStepsExchangeAMessageAndDisconnect) {
  Process server = Server({"accept", "exchange", "disconnect"});
  Process client =
      Peer({"lookup", "connect", "exchange", "disconnect"}, {"-N2", "-n3", "-wnid0000[2-3]"});
  EXPECT_THAT(Output(client.Wait()), ElementsAre("got 201"));
  EXPECT_THAT(Output(server.Wait()), Contains("got 303"));
}

TEST_P(ConnectTest, AClientsDeathEndsTheServerThatWaitsForIt) {
  Process server = Server({"accept", "exchange", "wait"});
  Process client = Peer({"lookup", "connect", "exchange", "read", "die"});
  ASSERT_TRUE(server.WaitForOutput("waiting"));
  client.Write("\n");
  const Result result = server.Wait();
  EXPECT_FALSE(result.ok() || result.timed_out) << result;
  EXPECT_THAT(Messages(result), EndedBecauseOf(".1")) << result;
}

TEST_P(ConnectTest, AServersDeathEndsTheClientThatWaitsForIt) {
  Process server = Server({"accept", "exchange", "read", "die", "wait"});
  Process client = Peer({"lookup", "connect", "exchange", "wait"});
  ASSERT_TRUE(client.WaitForOutput("waiting"));
  server.Write("\n");
  const Result result = client.Wait();
  EXPECT_FALSE(result.ok() || result.timed_out) << result;
  EXPECT_THAT(Messages(result), EndedBecauseOf(".0")) << result;
}

TEST_P(ConnectTest, AnotherUserFindsNoNameAndIsToldWhy) {
  const Process server = Server({"read"});
  const Result result = Login().Run(Words{"srun", "--mpi=pmi2", "-n1"} + Program({"lookup"}),
                                    {.user = cluster::kOtherUser});
  EXPECT_FALSE(result.ok() || result.timed_out) << result;
  EXPECT_THAT(Messages(result), Contains(EndsWith("other jobs and users cannot be reached")))
      << result;
}

TEST_P(OpenMpiConnectTest, APortFromAFileWorksOnlyWithinItsJob) {
  Process server = Server({"accept", "exchange", "disconnect"});
  const Words actions = {"port=" + FirstLine(server).substr(5), "connect", "exchange",
                         "disconnect"};
  const Result stranger =
      Login().Run(Words{"srun", "-n1"} + Program(actions), {.user = cluster::kOtherUser});
  EXPECT_FALSE(stranger.ok() || stranger.timed_out) << stranger;
  EXPECT_THAT(Messages(stranger), Contains(StartsWith("no running step of this job has opened")))
      << stranger;
  EXPECT_THAT(Output(Peer(actions).Wait()), ElementsAre("got 201"));
  Output(server.Wait());
}

TEST_P(OpenMpiConnectTest, ClientsTakeTurns) {
  Process server =
      Server({"read", "accept", "exchange", "disconnect", "accept", "exchange", "disconnect"});
  const Words actions = {"lookup", "read", "connect", "exchange", "disconnect"};
  Process clients[] = {Peer(actions), Peer(actions)};
  for (const Process& client : clients) ASSERT_TRUE(client.WaitForOutput("reading"));
  for (Process& client : clients) client.Write("\n");
  server.Write("\n");
  for (Process& client : clients) EXPECT_THAT(Output(client.Wait()), Contains("got 201"));
  Output(server.Wait());
}

// Open MPI 5 itself may still abort when it finds the socket closed.
TEST_P(OpenMpiConnectTest, AClientThatHasDisconnectedIsNotBlamed) {
  Process server = Server({"accept", "disconnect", "read"});
  EXPECT_EQ(Peer({"lookup", "connect", "disconnect", "die"}).Wait().exit_code, 128 + SIGKILL);
  server.Write("\n");
  const Result result = server.Wait();
  EXPECT_FALSE(result.timed_out) << result;
  EXPECT_THAT(Messages(result), testing::Not(Blames(".1")));
}

TEST_P(OpenMpiConnectTest, AClientDoesNotWaitForAServerThatEndsWithoutAccepting) {
  Process server = Server({"read"});
  Process client = Peer({"lookup", "read", "connect"});
  ASSERT_TRUE(client.WaitForOutput("reading"));
  client.Write("\n");
  server.Write("\n");
  const Result result = client.Wait();
  EXPECT_FALSE(result.ok() || result.timed_out) << result;
  EXPECT_THAT(Messages(result), Contains(StartsWith("no running step of this job has opened")));
}

}  // namespace
}  // namespace wireup::e2e
