#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "pmi2/pmix/fake_job.h"
#include "pmi2/pmix/host/wire.h"
#include "pmi2/pmix/names.h"
#include "pmi2/pmix/programs.h"

namespace wireup::pmi {
namespace {

using proto::pmix::Event;
using proto::pmix::Request;
using proto::pmix::Response;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

TEST(NamespacesTest, AJobAndItsSpawnsAgreeOnEachOthersNames) {
  proto::Job first;
  first.set_id("a-3");
  proto::Job spawned;
  spawned.set_id("a-3-2");
  spawned.mutable_spawn();
  for (const Namespaces& names : {Namespaces(first), Namespaces(spawned)}) {
    EXPECT_EQ(names.OfJob("a-3"), "wireup.a-3@1");
    EXPECT_EQ(names.OfJob("a-3-2"), "wireup.a-3@3");
    EXPECT_EQ(names.JobOf("wireup.a-3@1"), "a-3");
    EXPECT_EQ(names.JobOf("wireup.a-3@3"), "a-3-2");
    EXPECT_EQ(names.OfJob("7.1-1"), "wireup.7.1@2");
    EXPECT_EQ(names.JobOf("wireup.7.1@2"), "7.1-1");
    for (const char* other : {"wireup.a", "wireup.a-3@0", "wireup.a-3@01", "prterun@1", ""}) {
      EXPECT_EQ(names.JobOf(other), std::nullopt) << other;
    }
  }
}

TEST(ProgramsTest, CountsTheRanksOfEachInAnyOrder) {
  const Programs programs({1, 0, 1, 1, 0});
  EXPECT_EQ(programs.Sizes(), "2 3");
  EXPECT_EQ(programs.FirstRanks(), "1 0");
  EXPECT_EQ(programs.RankInProgram(3), 2);
}

using std::string_literals::operator""s;

std::string GreetingOf(const std::string& job_namespace, char kind = 0,
                       const std::string& encoding = "v41\0"s,
                       const std::string& credential = "none\0\0\0\0\0"s) {
  const std::string body =
      credential + kind + job_namespace + "\0\0\0\1\2"s + "5.0.8\0"s + encoding;
  std::string header(kHeaderBytes, '\0');
  const auto length = static_cast<uint32_t>(body.size());
  header.replace(8, sizeof length, reinterpret_cast<const char*>(&length), sizeof length);
  return header + body;
}

TEST(GreetingTest, IsARanksOnlyWhenWhole) {
  const std::string bytes = GreetingOf("job");
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(ReadGreeting(bytes.substr(0, size), "job").kind, Greeting::Kind::kIncomplete);
  }
  EXPECT_EQ(ReadGreeting(bytes, "job").kind, Greeting::Kind::kRank);
  EXPECT_EQ(ReadGreeting(bytes, "job").rank, 258);
}

TEST(GreetingTest, OtherJobsToolsAndNoiseAreForeign) {
  for (const std::string& bytes :
       {GreetingOf("other"), GreetingOf("job", 3), std::string(40, 'x'), std::string(40, '\0')}) {
    EXPECT_EQ(ReadGreeting(bytes, "job").kind, Greeting::Kind::kForeign);
  }
}

TEST(GreetingTest, NamesTheEncoding) {
  EXPECT_EQ(ReadGreeting(GreetingOf("job"), "job").encoding, Encoding::kCompact);
  EXPECT_EQ(ReadGreeting(GreetingOf("job", 0, "v3\0"s), "job").encoding, Encoding::kFixed);
  EXPECT_EQ(ReadGreeting(GreetingOf("job", 0, ""), "job").kind, Greeting::Kind::kTooOld);
}

TEST(GreetingTest, GetsAnotherCredential) {
  const std::string bytes = GreetingOf("job");
  EXPECT_EQ(WithCredential(ReadGreeting(bytes, "job"), 0x01010101, 0x02020202),
            GreetingOf("job", 0, "v41\0"s, "native\0\0\0\0\10\1\1\1\1\2\2\2\2"s));
}

ClientRequest Read(const std::string& body, Encoding encoding = Encoding::kCompact) {
  return ReadRequest(std::string(kHeaderBytes, '\0') + body, encoding);
}

// A fence of the ranks 3 and 300 of "j". Its directives follow.
const std::string kFence = "\2\3\2\2\4\4j\0\3\4j\0\254\2"s;

TEST(RequestTest, AFenceHasMembersAndDirectives) {
  const ClientRequest fence =
      Read(kFence + "\2\2\4\32pmix.collect\0\0\1\1\32pmix.timeout\0\0\6\16"s);
  EXPECT_EQ(fence.kind, ClientRequest::Kind::kFence);
  EXPECT_THAT(fence.members, ElementsAre(Member{"j", 3}, Member{"j", 300}));
  EXPECT_TRUE(fence.may_collect);
  EXPECT_EQ(fence.timeout_seconds, 7);
  EXPECT_FALSE(Read(kFence + "\2\0"s).may_collect);
}

TEST(RequestTest, NothingIsClaimedOfWhatCannotBeRead) {
  for (size_t size = 0; size < kFence.size(); ++size) {
    EXPECT_EQ(Read(kFence.substr(0, size)).kind, ClientRequest::Kind::kOther) << size;
  }
  EXPECT_TRUE(Read(kFence + "\2\1\2\4k\0\0\47"s).may_collect) << "a directive that is an array";
}

TEST(RequestTest, OurOwnMessagesAreFramedInBothEncodings) {
  for (const Encoding encoding : {Encoding::kFixed, Encoding::kCompact}) {
    const std::string message = FinalizeRequest(258, encoding);
    EXPECT_EQ(TagOf(message), 258);
    EXPECT_EQ(MessageBytes(message), message.size());
    EXPECT_EQ(ReadRequest(message, encoding).kind, ClientRequest::Kind::kFinalize);
  }
  EXPECT_EQ(StatusReply(1, -25, Encoding::kCompact).substr(kHeaderBytes), "\2\61");
  EXPECT_EQ(StatusReply(1, -25, Encoding::kFixed).substr(kHeaderBytes),
            "\0\0\0\1\377\377\377\347"s);
}

class PmixJobTest : public testing::Test {
 protected:
  void Tell(const Event& event) {
    proto::Message message;
    message.set_pmix(event.SerializeAsString());
    job_.front_end.OnHostMessage(message);
  }

  // Returns the question's id.
  uint64_t Ask(const Request& request) {
    proto::Message message;
    message.mutable_question()->set_id(++last_id_);
    message.mutable_question()->set_pmix(request.SerializeAsString());
    job_.front_end.OnHostMessage(message);
    return last_id_;
  }

  std::optional<Response> ResponseTo(uint64_t id) const {
    for (const proto::Message& message : job_.to_host) {
      Response response;
      if (message.answer().id() == id && response.ParseFromString(message.answer().value())) {
        return response;
      }
    }
    return std::nullopt;
  }

  Response::Outcome Publish(const std::vector<std::string>& keys, size_t bytes = 1) {
    Request request;
    for (const std::string& key : keys) {
      proto::pmix::Name& name = *request.mutable_publish()->add_names();
      name.set_key(key);
      name.set_value(std::string(bytes, 'v'));
    }
    return ResponseTo(Ask(request)).value().outcome();
  }

  // One of two nodes enters.
  uint64_t Enter(const std::string& key, const std::string& data, uint32_t timeout_seconds = 0) {
    Request request;
    request.set_timeout_seconds(timeout_seconds);
    Request::Collective& part = *request.mutable_collective();
    part.set_key(key);
    part.add_jobs("7.0-1");
    part.set_members(4);
    part.set_arrived(2);
    part.set_data(data);
    return Ask(request);
  }

  FakePmixJob job_;
  uint64_t last_id_ = 0;
};

TEST_F(PmixJobTest, APublishWithOneBadNamePublishesNone) {
  EXPECT_EQ(Publish({"a"}), Response::OK);
  EXPECT_EQ(Publish({"b", "a"}), Response::DUPLICATE);
  EXPECT_EQ(Publish({"b", "c"}, kMaxPmixBytes / 2), Response::OVER_LIMIT);
  EXPECT_EQ(Publish({"b", "c"}), Response::OK);
}

TEST_F(PmixJobTest, ALookupWaitsForAsManyKeysAsItAsked) {
  Request request;
  for (const char* key : {"a", "b", "c"}) request.mutable_lookup()->add_keys(key);
  request.mutable_lookup()->set_awaited(2);
  const uint64_t lookup = Ask(request);
  Publish({"c"});
  EXPECT_FALSE(ResponseTo(lookup));
  EXPECT_FALSE(job_.leader.wants_ticks());
  Publish({"a"});
  EXPECT_THAT(ResponseTo(lookup).value().names(), SizeIs(2));
}

TEST_F(PmixJobTest, ACollectiveGivesAllNodesTheSameDataAndId) {
  const uint64_t first = Enter("k", "one");
  const uint64_t unrelated = Enter("other", "x");
  EXPECT_FALSE(ResponseTo(first));
  const uint64_t second = Enter("k", "two");
  EXPECT_EQ(ResponseTo(first).value().data(), "onetwo");
  EXPECT_EQ(ResponseTo(first)->SerializeAsString(), ResponseTo(second).value().SerializeAsString());
  Enter("other", "y");
  EXPECT_NE(ResponseTo(unrelated).value().context_id(), ResponseTo(first)->context_id());
}

TEST_F(PmixJobTest, ACollectiveFailsWhenTooLargeLateOrWithoutAJob) {
  const uint64_t large = Enter("large", std::string(kMaxPmixBytes + 1, 'x'));
  EXPECT_EQ(ResponseTo(Enter("large", "")).value().outcome(), Response::OVER_LIMIT);
  EXPECT_EQ(ResponseTo(large).value().outcome(), Response::OVER_LIMIT);

  const uint64_t late = Enter("late", "", /*timeout_seconds=*/1);
  const uint64_t patient = Enter("patient", "");
  for (int tick = 0; tick < kTicksPerSecond; ++tick) job_.leader.OnTick();
  EXPECT_FALSE(ResponseTo(late));
  job_.leader.OnTick();
  EXPECT_EQ(ResponseTo(late).value().outcome(), Response::TIMED_OUT);

  job_.running_jobs.erase("7.0-1");
  job_.leader.OnJobEnded();
  EXPECT_EQ(ResponseTo(patient).value().outcome(), Response::JOB_ENDED);
}

TEST_F(PmixJobTest, ACollectiveThatLostAMemberFailsForLateNodesToo) {
  const uint64_t early = Enter("k", "");
  Request request;
  request.set_abandon("k");
  Ask(request);
  EXPECT_EQ(ResponseTo(early).value().outcome(), Response::MEMBER_LEFT);
  EXPECT_EQ(ResponseTo(Enter("k", "")).value().outcome(), Response::MEMBER_LEFT);
}

proto::Loss LossOf(uint32_t rank, bool without_finalize) {
  proto::Loss loss;
  loss.set_job("7.0");
  loss.add_ranks(rank);
  loss.set_without_finalize(without_finalize);
  return loss;
}

TEST_F(PmixJobTest, ATolerantFenceWaitsOnlyForRanksThatHaveNotGone) {
  Request request;
  Request::Collective& part = *request.mutable_collective();
  part.add_jobs("7.0");
  part.set_members(4);
  for (const uint32_t rank : {0, 1}) part.add_tolerant_ranks(rank);
  job_.leader.OnLoss(LossOf(2, true));
  const uint64_t fence = Ask(request);
  job_.leader.OnLoss(LossOf(1, true));
  EXPECT_FALSE(ResponseTo(fence));
  job_.leader.OnLoss(LossOf(3, false));
  EXPECT_EQ(ResponseTo(fence).value().outcome(), Response::OK);
  EXPECT_EQ(ResponseTo(Ask(request)).value().outcome(), Response::OK);
}

TEST_F(PmixJobTest, AHostHearsOnceOfEachRankThatLeftWithoutFinalize) {
  Request request;
  request.set_await_losses(0);
  const uint64_t first = Ask(request);
  job_.leader.OnLoss(LossOf(3, false));
  EXPECT_FALSE(ResponseTo(first));
  for (const uint32_t rank : {2, 2, 3, 1}) job_.leader.OnLoss(LossOf(rank, true));
  const auto only = [](uint32_t rank) {
    return ElementsAre(testing::Property(&proto::pmix::Process::rank, rank));
  };
  EXPECT_THAT(ResponseTo(first).value().lost(), only(2));
  request.set_await_losses(1);
  EXPECT_THAT(ResponseTo(Ask(request)).value().lost(), only(1));
}

TEST_F(PmixJobTest, AWaitCanBeWithdrawnAndStartsNoRound) {
  Event event;
  event.mutable_waits()->add_for_round(0);
  event.mutable_waits()->add_for_group(1);
  Tell(event);
  EXPECT_TRUE(job_.ranks.any_waits_for_round() && job_.ranks.any_waits_for_group());
  EXPECT_FALSE(job_.ranks.in_round(0));
  event.mutable_waits()->Clear();
  Tell(event);
  EXPECT_FALSE(job_.ranks.any_waits_for_round() || job_.ranks.any_waits_for_group());
}

TEST_F(PmixJobTest, AFenceIsLimitedByTheStoreAndEachRoundAlone) {
  Event data;
  data.set_fence_data(std::string(600, 'x'));
  Tell(data);
  EXPECT_EQ(job_.front_end.TakeContribution().bytes(), 600);
  Tell(data);
  EXPECT_THAT(job_.failures, IsEmpty());
  Tell(data);
  EXPECT_THAT(job_.failures, ElementsAre(testing::HasSubstr("more than PmiStoreMiB")));
}

TEST_F(PmixJobTest, AProbeIsAnsweredWithNoHost) {
  job_.ranks.MarkGone(1);
  for (const uint32_t rank : {0, 1}) {
    proto::pmix::Errand errand;
    errand.add_probed_ranks(rank);
    proto::Routed question;
    question.set_payload(errand.SerializeAsString());
    job_.front_end.OnRouted(rank, question);
    proto::pmix::Probed probed;
    ASSERT_TRUE(probed.ParseFromString(job_.answers_by_ticket.at(rank).value()));
    EXPECT_EQ(probed.any_gone(), rank == 1);
  }
  EXPECT_THAT(job_.to_host, IsEmpty());
}

TEST_F(PmixJobTest, AHostCannotNameOtherTasksAskAsPmiOrAnswerForOthers) {
  Event event;
  event.set_init(2);
  Tell(event);
  proto::Message message;
  message.mutable_question()->mutable_barrier();
  job_.front_end.OnHostMessage(message);
  const char cause[] = "the PMIx host on n1 broke its protocol";
  EXPECT_THAT(job_.failures, ElementsAre(cause, cause));

  job_.front_end.OnRouted(5, {});
  job_.front_end.OnHostMessage(AnswerMessage(6));
  EXPECT_THAT(job_.answers_by_ticket, IsEmpty());
  job_.front_end.OnHostMessage(AnswerMessage(5));
  EXPECT_THAT(job_.answers_by_ticket, ElementsAre(testing::Key(5)));
}

TEST(AbortTest, AProgramThatAbortsIsNotAlsoOneThatLeftBefore) {
  FakePmixJob job;
  for (const int task : {0, 1}) job.ranks.Init(task);
  job.ranks.Abort(1, 42, "");
  for (const int task : {0, 1}) {
    job.ranks.Interrupt(task);
    job.ranks.ConfirmInterruption(task);
  }
  const std::vector<proto::Departure> lost = job.ranks.TakeLostPrograms();
  ASSERT_THAT(lost, SizeIs(1));
  EXPECT_THAT(lost[0].description(), testing::StartsWith("rank 0 "));
}

}  // namespace
}  // namespace wireup::pmi
