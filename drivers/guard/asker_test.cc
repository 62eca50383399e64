#include "drivers/guard/asker.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/strip.h"

namespace wireup::guard {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr uint64_t kToken = 77;

Route HostNumber(uint32_t number) { return {.remote = {net::IpAddress::FromIpv4(number), 299}}; }

// A credential is "root:" and its text.
class AskerTest : public testing::Test {
 protected:
  void Ask(const Route& route = HostNumber(1)) {
    proto::Message request;
    request.mutable_question();
    asker_.Ask(route, request, [this](const absl::StatusOr<proto::Message>& reply) {
      results_.push_back(reply.ok() ? absl::StrCat("uid ", reply->answer().uid())
                                    : absl::StatusCodeToString(reply.status().code()));
    });
  }

  proto::Message Proof(uint64_t token = kToken, const std::string& signer = "root:") {
    proto::Message reply;
    reply.set_nonce(sent_.back().nonce());
    reply.set_token(token);
    reply.set_proof(signer + ProofText(reply.nonce(), HostNumber(1).remote.address, token));
    return reply;
  }

  proto::Message Answer(uint32_t uid, uint64_t token = kToken) {
    proto::Message reply;
    reply.set_nonce(sent_.back().nonce());
    reply.set_token(token);
    reply.mutable_answer()->set_uid(uid);
    return reply;
  }

  bool Hear(const proto::Message& reply) { return asker_.OnReply(HostNumber(1), reply); }

  void Wait(int seconds) {
    for (int i = 0; i < 100 * seconds; ++i) asker_.Advance(now_ += std::chrono::milliseconds(10));
  }

  std::vector<proto::Message> sent_;
  std::vector<std::string> results_;
  Time now_;
  Asker asker_{{.send = [this](const Route&, const proto::Message& each) { sent_.push_back(each); },
                .verify =
                    [](absl::string_view text, const Asker::Verified& done) {
                      if (absl::ConsumePrefix(&text, "root:")) return done(std::string(text));
                      done(absl::UnknownError("another key"));
                    }}};
};

TEST_F(AskerTest, AHostProvesItselfOnce) {
  Ask();
  ASSERT_TRUE(sent_.back().has_prove());
  EXPECT_FALSE(Hear(Answer(5)));
  ASSERT_TRUE(Hear(Proof()));
  EXPECT_TRUE(Hear(Answer(6)));
  Ask();
  EXPECT_TRUE(Hear(Answer(7)));
  EXPECT_THAT(results_, ElementsAre("uid 6", "uid 7"));
  EXPECT_THAT(sent_, SizeIs(3));
  EXPECT_TRUE(asker_.is_idle());
}

TEST_F(AskerTest, AProofMustBeRootsAndForThisAddressNonceAndToken) {
  Ask();
  Hear(Proof(kToken, "user:"));

  Ask(HostNumber(2));
  asker_.OnReply(HostNumber(2), Proof());

  Wait(2);
  Ask();
  proto::Message proof = Proof();
  proof.set_token(kToken + 1);
  Hear(proof);

  Wait(2);
  Ask();
  proof.set_token(kToken);
  proof.set_nonce(sent_.back().nonce());
  Hear(proof);
  EXPECT_THAT(results_, SizeIs(4));
  EXPECT_THAT(results_, Each("PERMISSION_DENIED"));
}

TEST_F(AskerTest, AnAnswerCountsOnceAndOnlyFromTheHostThatWasAsked) {
  Ask();
  Hear(Proof());
  const proto::Message answer = Answer(6);
  EXPECT_FALSE(asker_.OnReply(HostNumber(2), answer));
  EXPECT_THAT(results_, IsEmpty());
  EXPECT_TRUE(Hear(answer));
  Ask();
  EXPECT_FALSE(Hear(answer));
  EXPECT_THAT(results_, ElementsAre("uid 6"));
}

TEST_F(AskerTest, AnAnswerWithAnotherTokenTakesANewProof) {
  Ask();
  Hear(Proof());
  Hear(Answer(0, kToken + 1));
  ASSERT_TRUE(sent_.back().has_prove());
  Hear(Proof(kToken + 1));
  Hear(Answer(6, kToken + 1));
  EXPECT_THAT(results_, ElementsAre("uid 6"));
}

TEST_F(AskerTest, SilenceIsNoRefusalButAClosedPortIs) {
  Ask();
  Wait(4);
  Ask();
  asker_.OnBounce(HostNumber(1), sent_.back());
  EXPECT_THAT(results_, ElementsAre("UNAVAILABLE", "PERMISSION_DENIED"));
  EXPECT_TRUE(asker_.is_idle());
}

TEST_F(AskerTest, OneHostHasAWindowThatHoldsUpNoOther) {
  for (int i = 0; i < 5000; ++i) Ask();
  Hear(Proof());
  EXPECT_THAT(sent_, SizeIs(1 + Asker::kMaxOpenRequests));
  while (results_.size() < 100) ASSERT_TRUE(Hear(Answer(6)));
  EXPECT_THAT(sent_, SizeIs(101 + Asker::kMaxOpenRequests));
  Ask(HostNumber(2));
  EXPECT_TRUE(sent_.back().has_prove());
}

TEST_F(AskerTest, ThousandsOfNeighboursStayProven) {
  for (int round = 0; round < 2; ++round) {
    for (uint32_t number = 1; number <= 5000; ++number) {
      const Route route = HostNumber(number);
      Ask(route);
      if (round == 0) {
        proto::Message proof = Proof();
        proof.set_proof("root:" + ProofText(proof.nonce(), route.remote.address, kToken));
        asker_.OnReply(route, proof);
      }
      asker_.OnReply(route, Answer(6));
    }
  }
  EXPECT_THAT(sent_, SizeIs(15000));
  EXPECT_THAT(results_, SizeIs(10000));
  EXPECT_THAT(results_, Each("uid 6"));
}

}  // namespace
}  // namespace wireup::guard
