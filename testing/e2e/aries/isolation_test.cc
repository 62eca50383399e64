// Who can reach a job's ports. Each test runs with the plugin and, as its twin, without.

#include "testing/e2e/aries/fixture.h"

namespace wireup::cluster {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;

std::string Probes(const std::string& host, const std::string& port = "7000") {
  return absl::StrCat("probe tcp ", host, " ", port, "; probe udp ", host, " ", port);
}

MATCHER_P(Finds, verdict, "") {
  *result_listener << arg;
  return arg.ok() && !arg.out.empty() && ::testing::Value(arg.SortedLines(), Each(verdict));
}

// The first user's job serves port 7000 on the first two nodes.
class ServingTest : public ClusterTest {
 protected:
  void Serve(Options options, const std::string& network) {
    ASSERT_OK(Create(std::move(options)));
    job_ = NewJob("-N2 -n4 -w nid[00001-00002]");
    server_.emplace(Start(job_ + "-N2 -n2", "echo network=$WIREUP_NETWORK.; exec probe serve 7000",
                          {.keep_input_open = true}));
    ASSERT_TRUE(server_->WaitForOutput("serving on nid00001")) << server_->err();
    ASSERT_TRUE(server_->WaitForOutput("serving on nid00002")) << server_->err();
    ASSERT_THAT(server_->out(), HasSubstr("network=" + network + "."));
  }

  std::string job_;
  std::optional<Process> server_;
};

class TwinTest : public ServingTest, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    Options options = AriesCluster();
    if (!isolated()) options = {.nodes = options.nodes, .programs = options.programs};
    Serve(options, isolated() ? "isolated" : "");
  }

  static bool isolated() { return GetParam(); }
  static std::string outsider() { return isolated() ? "shut out" : "reached"; }
};

INSTANTIATE_TEST_SUITE_P(, TwinTest, ::testing::Bool(),
                         [](const auto& info) { return info.param ? "Ours" : "NoPlugin"; });

TEST_P(TwinTest, AnotherStepOfTheJobGetsInByNameAndAddress) {
  const Result result =
      Srun(job_ + "-N2 -n2", absl::StrCat(Probes("nid00001"), "; ", Probes(node(1).Ipv4Address()),
                                          "; ", Probes("localhost")));
  EXPECT_THAT(result, Finds("reached"));
  EXPECT_THAT(result.SortedLines(), SizeIs(12));
}

TEST_P(TwinTest, OtherJobsOnTheSameNodesOrAnother) {
  for (const User& user : {kOtherUser, kUser}) {
    EXPECT_THAT(
        Srun("-N2 -w nid[00001-00002]", Probes("nid00001") + "; " + Probes("localhost"), user),
        Finds(outsider()));
    EXPECT_THAT(Srun("-w nid00003", Probes("nid00001"), user), Finds(outsider()));
  }
  EXPECT_THAT(Srun("-w nid00001 --network=open", Probes("nid00001"), kOtherUser),
              Finds(outsider()));
}

TEST_P(TwinTest, OrdinaryProcessesAnywhere) {
  for (const User& user : {kOtherUser, kUser}) {
    for (const Host* host : {&node(0), &node(1), &node(2), &login()}) {
      EXPECT_THAT(host->Shell(Probes("nid00001"), {.user = user}), Finds(outsider()));
    }
    EXPECT_THAT(node(0).Shell(Probes("localhost"), {.user = user}), Finds(outsider()));
  }
}

TEST_P(TwinTest, TheJobsOwnBatchScript) {
  ASSERT_OK(login()
                .Shell(R"sh(sbatch -o out -n2 -w nid00003 --wrap '
    sleep 600 | srun -n1 probe serve 7001 >server &
    until grep -qs serving server; do sleep 0.05; done
    probe tcp nid00003 7001 >verdict')sh")
                .status());
  EXPECT_THAT(login().Shell("until [ -s verdict ]; do sleep 0.05; done; cat verdict"),
              Finds(outsider()));
}

TEST_P(TwinTest, TasksConnectOutward) {
  Process licences = login().Start({"probe", "serve", "27000"}, {.keep_input_open = true});
  Process neighbour = node(2).Start({"probe", "serve", "27000"}, {.keep_input_open = true});
  Process system =
      node(0).Start({"probe", "serve", "53"}, {.user = kRoot, .keep_input_open = true});
  for (const Process* server : {&licences, &neighbour, &system}) {
    ASSERT_TRUE(server->WaitForOutput("serving"));
  }
  EXPECT_THAT(Srun(job_ + "-N2 -n2",
                   absl::StrCat(Probes("login", "27000"), "; ", Probes("nid00003", "27000"), "; ",
                                Probes("nid00001", "53"))),
              Finds("reached"));
  EXPECT_THAT(Srun(job_ + "-N1 -n1 -w nid00001", Probes("localhost", "53")), Finds("reached"));
  EXPECT_THAT(Srun(job_ + "-N2 -n2", "sinfo -h -o %D; scontrol show slurmd | grep -c ^Hostname")
                  .SortedLines(),
              ElementsAre("1", "1", "3", "3"));
}

TEST_P(TwinTest, SrunInsideATask) {
  const Result result = Srun(job_ + "-N1 -n1", "srun --overlap -N1 -n1 echo nested");
  EXPECT_EQ(result.ok(), !isolated()) << result;
  EXPECT_THAT(Trimmed(result),
              HasSubstr(isolated() ? "start the outer step with --network=open" : "nested"));
}

class GuardTest : public ServingTest {
 protected:
  void SetUp() override { Serve(AriesCluster(), "isolated"); }

  // The cluster's first network has id 1.
  static std::string Packet(const std::string& text, User owner, int source_port) {
    return absl::StrCat("probe tunnel nid00001 7000 ", text, " 289 1 ", owner.id, " ", source_port);
  }

  // The twin of each refusal: from a port that only root can use, the same packet arrives.
  void ExpectOnlyRootsPacket() {
    ASSERT_OK(login().Shell(Packet("root", kUser, 600), {.user = kRoot}).status());
    ASSERT_TRUE(server_->WaitForOutput("got root"));
    EXPECT_THAT(server_->out(), Not(HasSubstr("got intruder")));
  }
};

TEST_F(GuardTest, UsersCannotWriteToTheTunnel) {
  const std::string send = Packet("intruder", kUser, 0);
  for (const Host* host : {&node(0), &node(1), &login()}) {
    ASSERT_OK(host->Shell(send, {.user = kOtherUser}).status());
  }
  ASSERT_OK(Srun("-N3", send, kOtherUser).status());
  EXPECT_THAT(login().Shell(Packet("intruder", kUser, 600), {.user = kOtherUser}).err,
              HasSubstr("Permission denied"));
  ExpectOnlyRootsPacket();
}

TEST_F(GuardTest, AnotherUsersTunnelWithTheSameIdDoesNotGetIn) {
  ASSERT_OK(login().Shell(Packet("intruder", kOtherUser, 600), {.user = kRoot}).status());
  ExpectOnlyRootsPacket();
}

TEST_F(GuardTest, NoFlushTouchesTheGuard) {
  const RunOptions root = {.user = kRoot};
  EXPECT_FALSE(node(0).Shell("nft flush table ip wireup_aries_gateway", root).ok());
  EXPECT_THAT(node(0).Shell("nft flush ruleset && nft list ruleset", root).out,
              HasSubstr("masquerade"));
  ASSERT_OK(login().Shell(Packet("intruder", kUser, 0), {.user = kOtherUser}).status());
  ExpectOnlyRootsPacket();
}

TEST_F(GuardTest, TheExitLetsNobodyIn) {
  for (const std::string host : {"240.0.0.1", "10.1.0.1", "127.0.0.1"}) {
    ASSERT_OK(node(0)
                  .Shell("probe say " + host + " 7000 intruder wujob1", {.user = kOtherUser})
                  .status());
  }
  ASSERT_OK(
      Srun("-w nid00001", "probe say 240.0.0.1 7000 intruder wireup-exit", kOtherUser).status());

  // The twin: it is the namespace's rules that stop this.
  const pid_t server = node(0).Processes("probe serve").at(0).pid;
  ASSERT_OK(
      node(0)
          .Shell(absl::StrCat("nsenter -n -t ", server, " nft flush chain ip wireup replies_only"),
                 {.user = kRoot})
          .status());
  ASSERT_OK(node(0).Shell("probe say 10.1.0.1 7000 twin wujob1", {.user = kOtherUser}).status());
  ASSERT_TRUE(server_->WaitForOutput("got twin"));
  EXPECT_THAT(server_->out(), Not(HasSubstr("got intruder")));
}

TEST_F(GuardTest, TheNodeDoesNotBecomeARouter) {
  Process server = node(2).Start({"probe", "serve", "7000"}, {.keep_input_open = true});
  ASSERT_TRUE(server.WaitForOutput("serving"));
  ASSERT_OK(login().Shell("ip route add 10.1.0.3 via 10.1.0.1", {.user = kRoot}).status());
  EXPECT_THAT(login().Shell("probe udp nid00003 7000"), Finds("shut out"));
  // The twin: it is the gateway's table that stops this, and that goes with its keeper.
  ASSERT_OK(node(0).Kill(node(0).Processes("nftables-keeper").at(0).pid, SIGKILL));
  ASSERT_TRUE(
      WaitUntil([&] { return node(0).Shell("nft list ruleset", {.user = kRoot}).out.empty(); }));
  EXPECT_THAT(login().Shell("probe udp nid00003 7000"), Finds("reached"));
}

}  // namespace
}  // namespace wireup::cluster
