// The adapter's own logic, with no Slurm.

#include <unistd.h>

#include <chrono>
#include <optional>
#include <thread>

#include "slurm_plugins/switch/controller/ledger.h"
#include "slurm_plugins/switch/job_info.h"
#include "slurm_plugins/switch/layout.h"
#include "slurm_plugins/switch/node/task_processes.h"
#include "testing/captured_log.h"
#include "testing/status_matchers.h"

namespace wireup::slurm {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

using Calls = std::vector<std::string>;

// Its job info is the step's --network, except for two words that fail.
class RecordingController final : public SwitchController {
 public:
  explicit RecordingController(Calls& calls) : calls_(calls) { calls_.emplace_back("start"); }
  ~RecordingController() override { calls_.emplace_back("stop"); }

  absl::StatusOr<std::string> Allocate(const StepRequest& request) override {
    if (request.network == "busy") return absl::UnavailableError("not now");
    if (request.network == "impossible") return absl::InvalidArgumentError("not ever");
    calls_.push_back("allocate " + request.network);
    return request.network;
  }
  absl::Status Recover(absl::string_view info) override { return Record("recover ", info); }
  absl::Status Release(absl::string_view info) override { return Record("release ", info); }
  absl::Status Save() override { return Record("save", ""); }

 private:
  absl::Status Record(absl::string_view call, absl::string_view info) {
    calls_.push_back(absl::StrCat(call, info));
    return absl::OkStatus();
  }

  Calls& calls_;
};

class RecordingDriver final : public SwitchDriver {
 public:
  explicit RecordingDriver(Calls& calls) : calls_(calls) {}

  void SkipJobInfo(PackReader& reader) const override { reader.U32(); }
  std::string EmptyJobInfo() const override { return "none"; }
  absl::StatusOr<std::unique_ptr<SwitchController>> StartController(
      const SwitchHost& /*host*/, bool /*recover*/) const override {
    return std::make_unique<RecordingController>(calls_);
  }
  absl::StatusOr<std::unique_ptr<SwitchStep>> StartStep(const SwitchHost& /*host*/,
                                                        const NodeStep& /*step*/,
                                                        absl::string_view /*info*/) const override {
    return absl::UnimplementedError("this is no node");
  }

 private:
  Calls& calls_;
};

class AdapterTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(ledger_.Start(driver_, {}, /*recover=*/true));
    calls_.clear();
  }

  CapturedLog log_;
  Calls calls_;
  RecordingDriver driver_{calls_};
  Ledger ledger_;
};

TEST_F(AdapterTest, AStepIsReleasedOnceAndItsCopyNever) {
  PackedJobInfo info;
  ASSERT_OK(ledger_.Allocate({.network = "a"}, info));
  const PackedJobInfo copy = info;
  EXPECT_OK(ledger_.Release(copy));
  EXPECT_THAT(calls_, ElementsAre("allocate a"));
  EXPECT_OK(ledger_.Release(info));
  EXPECT_OK(ledger_.Release(info));
  EXPECT_THAT(calls_, ElementsAre("allocate a", "release a"));
}

TEST_F(AdapterTest, ABusyStepWaitsAndAnImpossibleOneCarriesItsRefusal) {
  PackedJobInfo info;
  EXPECT_THAT(ledger_.Allocate({.network = "busy"}, info), FailsWith("not now"));
  EXPECT_OK(ledger_.Allocate({.network = "impossible"}, info));
  EXPECT_EQ(RefusalReason(info.bytes), "not ever");
  EXPECT_OK(ledger_.Release(info));
  EXPECT_THAT(calls_, IsEmpty());
}

TEST_F(AdapterTest, OnlyStepsThatSlurmKeepsAreRecovered) {
  const PackedJobInfo discarded = {"discarded"};
  const PackedJobInfo reported = {"reported"};
  const PackedJobInfo unreported = {"unreported"};
  for (const PackedJobInfo* info : {&discarded, &reported, &unreported}) ledger_.OnUnpacked(*info);
  EXPECT_THAT(calls_, IsEmpty());
  ledger_.OnFreed(discarded);
  ledger_.OnConfirmed(reported);
  ledger_.OnConfirmed(reported);
  PackedJobInfo fresh;
  EXPECT_OK(ledger_.Allocate({.network = "fresh"}, fresh));
  EXPECT_THAT(calls_, ElementsAre("recover reported", "recover unreported", "allocate fresh"));
}

TEST_F(AdapterTest, JobInfoFromARequestIsNeverRecovered) {
  const PackedJobInfo forged = {"forged"};
  std::thread([&] { ledger_.OnUnpacked(forged); }).join();
  PackedJobInfo fresh;
  EXPECT_OK(ledger_.Allocate({.network = "fresh"}, fresh));
  ledger_.OnConfirmed(forged);
  EXPECT_OK(ledger_.Release(forged));
  EXPECT_THAT(calls_, ElementsAre("allocate fresh"));
}

TEST_F(AdapterTest, ASecondStartReplacesTheControllerAndHandsItTheSteps) {
  PackedJobInfo info;
  ASSERT_OK(ledger_.Allocate({.network = "a"}, info));
  ASSERT_OK(ledger_.Start(driver_, {}, /*recover=*/true));
  ledger_.Stop();
  EXPECT_THAT(calls_, ElementsAre("allocate a", "stop", "start", "recover a", "stop"));
}

TEST_F(AdapterTest, NothingChangesOnceControlIsHandedBack) {
  PackedJobInfo info;
  ASSERT_OK(ledger_.Allocate({.network = "a"}, info));
  ASSERT_OK(ledger_.Save());
  EXPECT_OK(ledger_.Release(info));
  EXPECT_THAT(ledger_.Allocate({.network = "b"}, info), FailsWith("not in control"));
  EXPECT_OK(ledger_.Save());
  EXPECT_THAT(calls_, ElementsAre("allocate a", "save"));
}

TEST_F(AdapterTest, AStandbyGivesRecoversAndSavesNothing) {
  ledger_.Stop();
  PackedJobInfo fresh;
  EXPECT_THAT(ledger_.Allocate({.network = "a"}, fresh), FailsWith("not in control"));
  const PackedJobInfo running = {"running"};
  ledger_.OnUnpacked(running);
  ledger_.OnConfirmed(running);
  EXPECT_OK(ledger_.Release(running));
  EXPECT_OK(ledger_.Save());
  EXPECT_THAT(calls_, ElementsAre("stop"));
}

TEST_F(AdapterTest, FindsTheEndOfJobInfoOrARefusal) {
  EXPECT_THAT(LeadingJobInfo(driver_, "fourmore"), IsOkAndHolds("four"));
  EXPECT_THAT(LeadingJobInfo(driver_, "two"), FailsWith("bad job info"));
  const std::string refusal = EncodeRefusal("why");
  const std::string buffer = refusal + "more";
  EXPECT_THAT(LeadingJobInfo(driver_, buffer), IsOkAndHolds(refusal));
  EXPECT_THAT(LeadingJobInfo(driver_, "WREF\xff"), FailsWith("bad job info"));
}

TEST(LayoutTest, TheListOfNodesMustMatchTheirCount) {
  const uint16_t counts[] = {2, 1};
  const uint32_t first[] = {0, 2};
  const uint32_t second[] = {1};
  const uint32_t* const ids[] = {first, second};
  ASSERT_OK_AND_ASSIGN(const TaskLayout layout, DescribeLayout("n[1-2]", 2, counts, ids));
  EXPECT_THAT(layout.task_ids, ElementsAre(ElementsAre(0, 2), ElementsAre(1)));
  EXPECT_THAT(DescribeLayout("n[1-3]", 2, counts, ids), FailsWith("its list names 3"));
  EXPECT_THAT(DescribeLayout("n1", 2, counts, ids), FailsWith("its list names 1"));
  EXPECT_THAT(DescribeLayout(nullptr, 0, counts, ids), FailsWith("its list names 0"));
  EXPECT_THAT(DescribeLayout("n[1-2]", 2, counts, nullptr), FailsWith("lacks its table"));
}

TEST(TaskProcessesTest, NoGroupBelowTwoIsKilled) {
  for (const pid_t group : {-1, 0, 1, getpgrp()}) EXPECT_FALSE(IsKillableGroup(group)) << group;
  EXPECT_TRUE(IsKillableGroup(getpgrp() + 2));
}

}  // namespace
}  // namespace wireup::slurm
