#include "drivers/guard/policy.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace wireup::guard {
namespace {

using ::testing::ElementsAre;

constexpr uid_t kOwner = 1000;
constexpr uid_t kStranger = 1001;
constexpr uid_t kPortal = 33;

proto::Caller Caller(uid_t uid, uint32_t job_id = 0, bool is_certain = true) {
  proto::Caller caller;
  caller.set_found(true);
  caller.set_uid(uid);
  if (job_id != 0) caller.add_job_ids(job_id);
  caller.set_job_is_certain(is_certain);
  return caller;
}

// Port 8888 is a listener's in job 7, which has the second component 8.
class PolicyTest : public testing::Test {
 protected:
  // Gives the policy each fact that it asks for.
  std::string Call(const absl::StatusOr<proto::Caller>& caller) {
    Facts facts = start_;
    for (needs_.clear(); needs_.size() < 5;) {
      const Ruling ruling = Decide(duty_, facts);
      if (ruling.kind == Ruling::kAdmit) return "admit";
      if (ruling.kind == Ruling::kRefuse) return "refuse: " + ruling.reason;
      if (ruling.kind == Ruling::kDrop) return "drop";
      needs_.push_back(ruling.kind);
      if (ruling.kind == Ruling::kNeedCaller) facts.caller = &caller;
      if (ruling.kind == Ruling::kNeedCallersJob) facts.knows_callers_job = true;
      if (ruling.kind == Ruling::kNeedListener) facts.listener = &listener_;
      if (ruling.kind == Ruling::kNeedJob) facts.job = &job_;
    }
    return "no end";
  }

  Duty duty_ = {.trusted = {0, kPortal}, .guards_jobs = true};
  Facts start_ = {.port = 8888, .listener_uid = kOwner};
  Holder listener_ = {
      .is_process = true, .is_guarded = true, .job_ids = {7}, .job_is_certain = true};
  JobRecord job_ = {.description = JobDescription{.components = {7, 8}, .uid = kOwner}};
  std::vector<Ruling::Kind> needs_;
};

TEST_F(PolicyTest, TheOwnerAndTheTrustedNeedOnlyTheirUid) {
  for (const uid_t uid : {kOwner, kPortal, uid_t{0}}) {
    EXPECT_EQ(Call(Caller(uid)), "admit");
    EXPECT_THAT(needs_, ElementsAre(Ruling::kNeedCaller));
  }
}

TEST_F(PolicyTest, NobodyElseGetsIn) {
  EXPECT_EQ(Call(Caller(kStranger, 9)), "refuse: another user");
  EXPECT_EQ(Call(proto::Caller()), "refuse: its host knows no such socket");
  EXPECT_EQ(Call(absl::PermissionDeniedError("no key")), "refuse: no key");
  EXPECT_EQ(Call(absl::UnavailableError("silent")), "drop");
}

TEST_F(PolicyTest, AnotherUidGetsInOnlyIfItIsCertainToBeInTheJob) {
  EXPECT_EQ(Call(Caller(kStranger, 8)), "admit");
  EXPECT_EQ(Call(Caller(kStranger, 7, /*is_certain=*/false)), "refuse: another user");
}

TEST_F(PolicyTest, AdmitJobKeepsTheOwnersOtherJobsOut) {
  duty_.options.admit_only_job = true;
  EXPECT_EQ(Call(Caller(kOwner, 7)), "admit");
  EXPECT_EQ(Call(Caller(kOwner, 8)), "admit");
  EXPECT_EQ(Call(Caller(kOwner, 9)), "refuse: outside the job (JobFirewallAdmit=job)");
  EXPECT_EQ(Call(Caller(kOwner)), "refuse: outside the job (JobFirewallAdmit=job)");
}

TEST_F(PolicyTest, APublishedPortAndAServiceAdmitEvenASilentHost) {
  job_.openings.ports = {{8888, 8888}};
  EXPECT_EQ(Call(absl::UnavailableError("silent")), "admit");
  start_.port = 8889;
  EXPECT_EQ(Call(Caller(kStranger)), "refuse: another user");
  listener_ = {.is_process = true};
  EXPECT_EQ(Call(absl::UnavailableError("silent")), "admit");
}

TEST_F(PolicyTest, AListenerThatOnlyClaimsAnotherUsersJobGetsNothingOfIt) {
  job_.openings.all = true;
  start_.listener_uid = kStranger;
  listener_.job_is_certain = false;
  EXPECT_EQ(Call(Caller(kOwner, 7)), "refuse: another user");
}

TEST_F(PolicyTest, WithoutSlurmctldTheOwnerGetsInAndNoStranger) {
  job_ = {.problem = "slurmctld does not answer"};
  EXPECT_EQ(Call(Caller(kOwner)), "admit");
  EXPECT_EQ(Call(Caller(kStranger)), "refuse: another user; slurmctld does not answer");
}

TEST_F(PolicyTest, AWindowIsItsUsersAtBothEnds) {
  duty_.guards_jobs = false;
  start_.window_uid = kOwner;
  EXPECT_EQ(Call(Caller(kOwner)), "admit");
  EXPECT_EQ(Call(Caller(kStranger)), "refuse: another user");
  start_.listener_uid = kStranger;
  EXPECT_EQ(Call(Caller(kOwner)), "refuse: the port is a window of another user's step");
}

TEST(CgroupTest, FindsTheJobsGroupAboveAnyOfItsSteps) {
  const std::string scope = "/system.slice/slurmstepd.scope";
  EXPECT_EQ(JobCgroupOf(scope + "/job_7/step_batch/slurm"), scope + "/job_7");
  EXPECT_EQ(JobCgroupOf(scope + "/s5K1KKYAYG5D00/step_0/user/task_0"), scope + "/s5K1KKYAYG5D00");
  for (const std::string& other : {scope + "/system", std::string("/user.slice"), std::string()}) {
    EXPECT_FALSE(JobCgroupOf(other)) << other;
  }
}

}  // namespace
}  // namespace wireup::guard
