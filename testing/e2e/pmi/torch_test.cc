// WIREUP_TORCH, with a stand-in for PyTorch. `./dev torch` runs the real one.

#include <csignal>

#include "absl/strings/str_cat.h"
#include "testing/e2e/pmi/fixture.h"

namespace wireup::e2e {
namespace {

using cluster::Result;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::StartsWith;

Result Shell(const std::string& script) {
  return SharedCluster().login().Shell(script, {.environment = {"WIREUP_TORCH=1"}});
}

class TorchLauncherTest : public LauncherTest {};
WIREUP_FOR_VERSION(TorchLauncherTest, 1);

TEST_P(TorchLauncherTest, RanksMeetWithNoSetUp) {
  EXPECT_THAT(Output(Launch(4, "exec torch_standin.py", {"WIREUP_TORCH=1"})),
              ElementsAre("0 6", "1 6", "2 6", "3 6"));
}

TEST_P(TorchLauncherTest, ARankThatFailsBeforeTheMeetingEndsTheStepAndIsNamed) {
  const Result result =
      Launch(4, "((rank != 1)) || exit 3; exec torch_standin.py", {"WIREUP_TORCH=1"});
  EXPECT_EQ(result.exit_code, 3) << result;
  EXPECT_THAT(Messages(result), ElementsAre(StartsWith(Who(1) + " exited with status 3")));
}

TEST_P(TorchLauncherTest, NothingIsSetUnasked) {
  EXPECT_THAT(Output(Launch(1, "echo [$RANK$MASTER_PORT$PET_NNODES]")), ElementsAre("[]"));
}

TEST(TorchTest, EachRankIsToldItsPlace) {
  EXPECT_THAT(
      Output(
          Shell(R"(srun -n3 -marbitrary -wnid00002,nid00001,nid00002 sh -c 'echo $RANK/$WORLD_SIZE \
      $LOCAL_RANK/$LOCAL_WORLD_SIZE $NODE_RANK $MASTER_ADDR $PET_NODE_RANK/$PET_NNODES \
      $PET_MASTER_ADDR $((PET_MASTER_PORT - MASTER_PORT))')")),
      ElementsAre("0/3 0/2 0 10.1.0.2 0/3 10.1.0.2 0", "1/3 0/1 1 10.1.0.2 1/3 10.1.0.2 0",
                  "2/3 1/2 0 10.1.0.2 2/3 10.1.0.2 0"));
}

TEST(TorchTest, ThePortIsHeldFromTheStart) {
  const Result result = Shell(R"(srun python3 -c 'import os, socket
socket.socket().bind(("", int(os.environ["MASTER_PORT"])))')");
  EXPECT_THAT(result.err, HasSubstr("Address already in use"));
}

TEST(TorchTest, TwoJobsShareTheirNodes) {
  EXPECT_THAT(Output(Shell(R"(for job in a b; do
        srun -wnid00001,nid00002 bash -c "touch $job.up; until [[ -e a.up && -e b.up ]]; do sleep 0.1; done
                                          torch_standin.py" &
      done; wait)")),
              ElementsAre("0 1", "0 1", "1 1", "1 1"));
}

TEST(TorchTest, AUsersValueIsKeptAndTorchrunFollowsIt) {
  EXPECT_THAT(Output(Shell(R"(MASTER_PORT=29511 LOCAL_RANK=7 srun -N2 sh -c \
      'echo $MASTER_PORT $PET_MASTER_PORT $LOCAL_RANK $(torch_standin.py)')")),
              ElementsAre("29511 29511 7 0 1", "29511 29511 7 1 1"));
}

TEST(TorchTest, AnOuterStepsValuesAreNotTheUsers) {
  EXPECT_THAT(
      Output(
          Shell(R"(salloc -Q -N2 srun -N1 -n1 bash -c 'inner="srun --overlap -N2 -n2 -wnid0000[1-2]"
      $inner torch_standin.py; WIREUP_TORCH=0 $inner sh -c "echo [\$RANK]"')")),
      ElementsAre("0 1", "1 1", "[]", "[]"));
}

TEST(TorchTest, TheOthersGoOnIfTheUserSaysSo) {
  const Result result = Shell("srun -K0 -N2 bash -c '((RANK)) && exit 3; sleep 1; echo on'");
  EXPECT_EQ(result.exit_code, 3);
  EXPECT_EQ(result.out, "on\n");
  EXPECT_THAT(Messages(result), IsEmpty());
}

TEST(TorchTest, ASiteTurnsItOnAndNodesWaitForALateRankZero) {
  const auto cluster = NewCluster({.nodes = 3,
                                   .files = {{"wireup.conf", "PmiTorch=yes\n"}},
                                   .addresses = cluster::Addresses::kIpv6});
  cluster->SignalDaemon(cluster->node(0), SIGSTOP);
  cluster::Process job = cluster->login().Start({"srun", "-N3", "torch_standin.py"});
  EXPECT_TRUE(
      cluster::WaitUntil([&] { return !cluster->node(2).Processes("slurmstepd").empty(); }));
  cluster->SignalDaemon(cluster->node(0), SIGCONT);
  EXPECT_THAT(Output(job.Wait()), SizeIs(3));
  EXPECT_THAT(Output(cluster->login().Shell("WIREUP_TORCH=0 srun sh -c 'echo [$RANK]'")),
              ElementsAre("[]"));
}

}  // namespace
}  // namespace wireup::e2e
