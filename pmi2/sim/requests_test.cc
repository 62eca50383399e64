// Limits, clocks and orders of events that are hard to bring about with real processes. The
// everyday requests are tested under the real launchers, in testing/e2e/pmi.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "pmi2/core/leader/leader.h"
#include "pmi2/core/limits.h"
#include "pmi2/sim/exchange_program.h"

namespace wireup::pmi::sim {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// Three nodes of two ranks, all of which have called init.
class Job : public Simulation {
 public:
  explicit Job(int version, JobPolicy policy = {.tree_width = 2}, int started_nodes = 3)
      : Simulation({.job = BlockJob(3, 2, policy)}), version_(version) {
    for (int node = 0; node < started_nodes; ++node) StartNode(node);
    for (int rank = 0; rank < 6; ++rank) {
      Write(rank, absl::StrCat("cmd=init pmi_version=", version, "\n"));
      Replies(rank);
    }
  }

  std::string Replies(int rank) {
    fabric().Run(1ms);
    return TakeReplies(rank);
  }

  std::string Ask(int rank, absl::string_view request) {
    Write(rank, version_ == 1 ? absl::StrCat(request, "\n") : Pmi2Frame(request));
    return Replies(rank);
  }

  std::string message() const { return failure() ? failure()->message : ""; }

 private:
  int version_;
};

TEST(LatenessTest, OneMessageAfterAMinuteListsWhoIsMissing) {
  Job job(1);
  for (const int rank : {0, 1, 2}) job.Ask(rank, "cmd=barrier_in");
  job.fabric().Run(59s);
  EXPECT_THAT(job.reports(), IsEmpty());
  EXPECT_TRUE(job.fabric().Run(1h)) << "the agents never go back to sleep";
  EXPECT_THAT(job.reports(), ElementsAre("fence 1 has waited 60 s for ranks 3-5 on n[1-2]"));
  for (const int rank : {3, 4, 5}) job.Ask(rank, "cmd=barrier_in");
  EXPECT_EQ(job.Replies(0), "cmd=barrier_out rc=0\n");
  EXPECT_FALSE(job.failure());
}

TEST(LatenessTest, ANodeThatNeverStartedIsNamed) {
  Job job(1, {.fence_timeout_seconds = 5}, /*started_nodes=*/2);
  for (const int rank : {0, 1, 2, 3}) job.Ask(rank, "cmd=barrier_in");
  job.fabric().Run(8s);
  EXPECT_EQ(job.message(), "fence 1 has waited 5 s for n2 (not started)");
}

TEST(LatenessTest, AStoppedNodeIsNamedWhereverItIsInTheTree) {
  for (int stopped = 0; stopped < 3; ++stopped) {
    Job job(1, {.tree_width = 2, .fence_timeout_seconds = 5});
    job.StopNode(stopped);
    for (int rank = 0; rank < 6; ++rank) job.Ask(rank, "cmd=barrier_in");
    job.fabric().Run(8s);
    EXPECT_EQ(job.message(),
              absl::StrCat("fence 1 has waited 5 s for n", stopped, " (not answering)"));
  }
}

TEST(EarlyExitTest, AfterAnOrderlyExitTheOthersHaveTenSecondsToEnd) {
  for (const bool others_end : {true, false}) {
    Job job(1);
    job.Exit(3);
    job.fabric().Run(9s);
    for (int rank = 0; others_end && rank < 6; ++rank) job.Exit(rank);
    EXPECT_FALSE(job.failure());
    EXPECT_TRUE(job.fabric().Run(3s));
    EXPECT_EQ(job.message(),
              others_end ? "" : "rank 3 on n1 exited before finalize while other ranks still run");
  }
}

TEST(EarlyExitTest, AUserSignalLeavesTheOthersAloneButACrashAfterItDoesNot) {
  Job job(1);
  job.Exit(3, SIGUSR1);
  EXPECT_TRUE(job.fabric().Run(1h));
  job.Exit(4);
  job.fabric().Run(1s);
  EXPECT_FALSE(job.failure());
  job.Exit(5, SIGSEGV);
  job.fabric().Run(10ms);
  EXPECT_THAT(job.message(), HasSubstr("rank 4 on n2 exited before finalize"));
}

TEST(LatenessTest, SuspendedTimeDoesNotCount) {
  Job job(1, {.fence_timeout_seconds = 10});
  job.Ask(0, "cmd=barrier_in");
  job.fabric().Run(6s);
  job.SetSuspended(true);
  job.fabric().Run(10min);
  job.SetSuspended(false);
  job.fabric().Run(3s);
  EXPECT_FALSE(job.failure());
  job.fabric().Run(3s);
  EXPECT_EQ(job.message(), "fence 1 has waited 10 s for ranks 1-5 on n[0-2]");
}

TEST(LatenessTest, EachFenceHasItsOwnClock) {
  Job job(1, {.fence_timeout_seconds = 10});
  for (int round = 0; round < 5; ++round) {
    for (int rank = 0; rank < 5; ++rank) job.Ask(rank, "cmd=barrier_in");
    job.fabric().Run(8s);
    job.Ask(5, "cmd=barrier_in");
  }
  EXPECT_EQ(job.message(), "");
}

TEST(LimitsTest, UnreadRepliesAreBoundedAndNoneIsLost) {
  Job job(1);
  constexpr size_t kRequests = 20000;
  for (size_t i = 0; i < kRequests; ++i) job.Write(0, "cmd=get_appnum\n");
  EXPECT_EQ(job.Ask(1, "cmd=get_universe_size"), "cmd=universe_size rc=0 size=6\n");
  size_t replies = 0;
  for (std::string read = job.Replies(0); !read.empty(); read = job.Replies(0)) {
    EXPECT_LT(read.size(), kMaxUnreadReplyBytes + 100);
    replies += std::ranges::count(read, '\n');
  }
  EXPECT_EQ(replies, kRequests);
}

TEST(LimitsTest, WaitsAreBounded) {
  Job job(2);
  const std::string wait = "cmd=info-getnodeattr;thrid=7;key=k;wait=TRUE;";
  for (int i = 0; i < kMaxDeferredRequests; ++i) EXPECT_EQ(job.Ask(0, wait), "");
  EXPECT_THAT(job.Ask(0, wait), HasSubstr("at most 64 requests may wait"));
  job.Ask(1, "cmd=info-putnodeattr;key=k;value=#;");
  EXPECT_EQ(std::ranges::count(job.Replies(0), '#'), kMaxDeferredRequests);
}

TEST(LimitsTest, NodeAttributesAreBounded) {
  Job job(2);
  for (size_t i = 0; i < kMaxNodeAttributes; ++i) {
    job.Ask(0, absl::StrCat("cmd=info-putnodeattr;key=", i, ";value=v;"));
  }
  EXPECT_THAT(job.Ask(0, "cmd=info-putnodeattr;key=new;value=v;"), HasSubstr("rc=2;"));
  EXPECT_THAT(job.Ask(0, "cmd=info-putnodeattr;key=0;value=w;"), HasSubstr("rc=0;"));
}

TEST(LimitsTest, APutBeyondTheStoreIsRefusedAndAFenceBeyondItFails) {
  Job job(1);
  for (const int rank : {0, 2}) {
    std::string reply;
    for (int i = 0; i < 2000; ++i) {
      reply = job.Ask(
          rank, absl::StrCat("cmd=put key=", rank, "-", i, " value=", std::string(1000, 'v')));
    }
    EXPECT_THAT(reply, HasSubstr("rc=2 msg=the_store_holds_at_most"));
  }
  for (int rank = 0; rank < 6; ++rank) job.Ask(rank, "cmd=barrier_in");
  EXPECT_THAT(job.message(), HasSubstr("fence 1 failed on n0: the store holds at most"));
}

TEST(RoundsTest, AFenceAgainstARingEndsTheJob) {
  for (const int other : {1, 5}) {
    Job job(2);
    job.Ask(0, "cmd=kvs-fence;");
    for (int rank = 1; rank < 6; ++rank) {
      job.Ask(rank, rank / 2 == other / 2 ? "cmd=ring;ring-count=1;ring-left=a;ring-right=a;"
                                          : "cmd=kvs-fence;");
    }
    EXPECT_THAT(job.message(), HasSubstr("ring"));
  }
}

TEST(RoundsTest, TwoPutsOfOneKeyLeaveTheSameValueEverywhereWhateverTheSize) {
  for (const int puts : {1, 6, 40}) {
    Job job(1);
    for (int i = 0; i < 6 * puts; ++i) {
      job.Ask(i % 6, absl::StrCat("cmd=put key=k value=", i, std::string(1000, 'v')));
    }
    for (int rank = 0; rank < 6; ++rank) job.Ask(rank, "cmd=barrier_in");
    ASSERT_TRUE(job.store(0).Get("k"));
    EXPECT_EQ(job.store(1).Get("k"), job.store(0).Get("k"));
    EXPECT_EQ(job.store(2).Get("k"), job.store(0).Get("k"));
  }
}

TEST(RoundsTest, AThreadIsServedWhileAnotherWaitsInAFence) {
  Job job(2);
  EXPECT_EQ(job.Ask(0, "cmd=kvs-fence;thrid=1;"), "");
  EXPECT_THAT(job.Ask(0, "cmd=job-getid;thrid=2;"), HasSubstr("thrid=2;"));
  for (int rank = 1; rank < 6; ++rank) job.Ask(rank, "cmd=kvs-fence;");
  EXPECT_THAT(job.Replies(0), HasSubstr("cmd=kvs-fence-response;thrid=1;"));
}

TEST(RoundsTest, AWaitThatNobodyCanSatisfyEndsTheJob) {
  Job job(2);
  job.Ask(0, "cmd=info-getnodeattr;key=never;wait=TRUE;");
  EXPECT_FALSE(job.failure());
  job.Ask(1, "cmd=kvs-fence;");
  EXPECT_THAT(job.message(), HasSubstr("rank 0 on n0 waits for the node attribute \"never\""));
}

TEST(RoundsTest, AJobCanBeConnectedToAfterTheTopOfItsTreeHasLeft) {
  Job job(2);
  for (const int rank : {0, 1}) {
    job.Ask(rank, "cmd=finalize;");
    job.Exit(rank);
  }
  job.Ask(5, "cmd=job-connect;jobid=1.0;");
  job.fabric().Run(2s);
  EXPECT_THAT(job.Replies(5), HasSubstr("rc=0;kvscopy=FALSE;"));
}

TEST(GroupBarrierTest, SeveralAreOpenAtOnceAndReleaseOnlyTheirMembers) {
  Job job(1, {.group_barriers = true});
  job.Ask(0, "cmd=barrier_in group=0,5:1");
  job.Ask(0, "cmd=barrier_in group=NODE:2");
  EXPECT_EQ(job.Ask(2, "cmd=barrier_in group=NODE:2"), "");
  EXPECT_EQ(job.Ask(1, "cmd=barrier_in group=NODE:2"), "cmd=barrier_out rc=0 tag=2\n");
  EXPECT_THAT(job.Replies(0), Not(HasSubstr("tag=1")));
  job.Ask(5, "cmd=barrier_in group=0,5:1");
  EXPECT_EQ(job.Replies(0), "cmd=barrier_out rc=0 tag=1\n");
  EXPECT_EQ(job.Replies(2), "");
}

TEST(GroupBarrierTest, ALateOrMissingMemberIsNamed) {
  Job job(1, {.group_barriers = true});
  job.Ask(0, "cmd=barrier_in group=0,4:1");
  job.fabric().Run(62s);
  EXPECT_THAT(job.reports(), ElementsAre("a group barrier has waited 60 s for rank 4 on n2"));
  job.Ask(4, "cmd=finalize");
  job.Exit(4);
  job.fabric().Run(1s);
  EXPECT_EQ(job.message(), "rank 4 on n2 left while other ranks wait in a group barrier");
}

TEST(GroupBarrierTest, OneLimitHoldsForOneMemberAndForAllTogether) {
  for (const int members_that_put : {1, 2}) {
    Simulation job({.job = BlockJob(2, 1, {.group_barriers = true}), .store_bytes = 64 << 20});
    job.StartAllNodes();
    const std::string put = absl::StrCat("cmd=put key=k value=", std::string(1000, 'v'), "\n");
    for (int rank = 0; rank < members_that_put; ++rank) {
      job.Write(rank, "cmd=init pmi_version=1\n");
      for (int i = 0; i < 17000 / members_that_put; ++i) {
        job.Write(rank, put);
        job.fabric().Run(1ms);
        job.TakeReplies(rank);
      }
      job.Write(rank, "cmd=barrier_in group=0,1:1\n");
    }
    job.fabric().Run(1s);
    ASSERT_TRUE(job.failure());
    EXPECT_EQ(job.failure()->message, kGroupTooLarge);
  }
}

// A leader that has launched one spawned job, whose leader is at kChild.
class SpawnerTest : public testing::Test, public LeaderHost {
 protected:
  static constexpr LinkId kAgent = 1;
  static constexpr LinkId kChild = 2;

  SpawnerTest() {
    proto::Message message;
    proto::Spawn::Command& command = *message.mutable_question()->mutable_spawn()->add_commands();
    command.add_argv("child");
    command.set_count(1);
    leader_.OnMessage(kAgent, message);
  }

  void Send(LinkId /*link*/, const Frame& /*frame*/) override {}
  void Close(LinkId /*link*/) override {}
  void Report(absl::string_view line) override { lines_.emplace_back(line); }
  void OnFailure() override {}
  void EndJob(absl::string_view message, int /*exit_status*/) override { Report(message); }
  std::string LaunchFailure(int /*rank*/) override { return ""; }
  absl::StatusOr<LinkId> Launch(const proto::Spawn& /*spawn*/,
                                const std::vector<std::string>& /*nodes*/) override {
    return kChild;
  }
  void KillLauncher(LinkId /*link*/) override {}

  std::vector<std::string> lines_;
  const JobSpec spec_ = BlockJob(1, 1);
  const Roster roster_ = Roster::Create(spec_.nodes).value();
  Leader leader_{
      {.job = DescribeJob(spec_, roster_).value(), .slots = {{"n0", 2}}}, roster_, *this};
};

TEST_F(SpawnerTest, AnExitStatusThatIsLostIsNotSuccess) {
  leader_.OnMessage(kChild, StartedMessage());
  leader_.OnMessage(kChild, GoodbyeMessage());
  leader_.OnLauncherExit(kChild, std::nullopt);
  EXPECT_EQ(leader_.spawned_jobs().exit_status(), 1);
  EXPECT_THAT(lines_, ElementsAre(HasSubstr("the spawned job 1.0-1 is unknown")));
}

TEST_F(SpawnerTest, SuspendedTimeDoesNotCountTowardsTheTimeout) {
  proto::Message suspended;
  suspended.mutable_suspended();
  for (int tick = 0; tick < 600 * kTicksPerSecond; ++tick) {
    leader_.OnMessage(kAgent, suspended);
    leader_.OnTick();
  }
  EXPECT_THAT(lines_, IsEmpty());
  for (int tick = 0; tick < 61 * kTicksPerSecond; ++tick) leader_.OnTick();
  EXPECT_THAT(lines_, ElementsAre("spawn failed: it did not start within 60 s"));
}

}  // namespace
}  // namespace wireup::pmi::sim
