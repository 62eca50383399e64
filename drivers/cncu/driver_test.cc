// The driver's records and its vendor backend, against the stand-in for Cray's kernel.

#include "drivers/cncu/driver.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <random>
#include <thread>
#include <vector>

#include "drivers/backend_choice.h"
#include "drivers/cncu/describe.h"
#include "drivers/cncu/state.h"
#include "testing/captured_log.h"
#include "testing/fake_clock.h"
#include "testing/standins/job/job.h"
#include "testing/standins/job/job_standin.h"
#include "testing/status_matchers.h"
#include "testing/temp_directory.h"

namespace wireup::cncu {
namespace {

namespace kernel = job_standin;
using kernel::Call;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Not;

constexpr uid_t kUid = 1000;

std::string LegacyList(const std::vector<uint32_t>& slots) {
  return {reinterpret_cast<const char*>(slots.data()), slots.size() * sizeof(uint32_t)};
}

struct FakeTracker final : ProcessTracker {
  static constexpr uint64_t kContainer = 77;

  absl::StatusOr<uint64_t> Create(uid_t /*uid*/) override {
    exists = true;
    return kContainer;
  }
  absl::Status AddSelf(uint64_t /*container*/) override { return adding; }
  void Destroy(uint64_t /*container*/) override { exists = false; }

  bool exists = false;
  absl::Status adding;
};

class CncuDriverTest : public ::testing::Test {
 protected:
  CncuDriverTest() { kernel::Reset(); }

  // As another daemon's on the same node.
  std::unique_ptr<CncuDriver> NewDriver() {
    auto driver = std::make_unique<CncuDriver>(clock_);
    driver->Open({.state_directory = spool_.path(), .settings_path = spool_.Path("wireup.conf")});
    return driver;
  }

  std::vector<std::string> Files() const {
    return ListDirectory(spool_.Path("cncu")).value_or(std::vector<std::string>());
  }

  absl::Status Join(uint32_t job_id, Joiner joiner = Joiner::kJob) {
    return driver_->Join({.job_id = job_id, .uid = kUid, .joiner = joiner, .tracker = &tracker_});
  }

  void Sweep(bool over = false) {
    driver_->Sweep(/*with_steps=*/{7}, [over](uint32_t) { return over; });
  }

  void ExpectNothingLeft() const {
    EXPECT_THAT(kernel::Reservations(), IsEmpty());
    EXPECT_THAT(Files(), IsEmpty());
  }

  TempDirectory spool_;
  FakeClock clock_;
  CapturedLog log_;
  FakeTracker tracker_;
  std::unique_ptr<CncuDriver> driver_ = NewDriver();
};

TEST_F(CncuDriverTest, RepeatedCallsGiveOneLifeAndOneLogLine) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_OK(driver_->Create(7, kUid));
    EXPECT_OK(driver_->Attach(7, 5));
    EXPECT_OK(Join(7));
  }
  EXPECT_THAT(kernel::Reservations()[7].containers, ElementsAre(5, FakeTracker::kContainer));
  kernel::AddObjects(7, /*files=*/3, /*ipc_objects=*/2);
  EXPECT_OK(driver_->Delete(7));
  EXPECT_OK(driver_->Delete(7));
  ExpectNothingLeft();
  const std::string log = log_.text();
  EXPECT_THAT(log, HasSubstr("job 7: reclaimed 2 IPC objects, 3 files\n"));
  EXPECT_EQ(log.find("reclaimed"), log.rfind("reclaimed"));
}

TEST_F(CncuDriverTest, TheLastHolderEndsTheContainer) {
  const auto other_component = NewDriver();
  ASSERT_OK(driver_->Hold(7, kUid));
  ASSERT_OK(other_component->Hold(7, kUid));
  driver_->Release(7);
  EXPECT_OK(driver_->Delete(7));
  EXPECT_THAT(kernel::Reservations(), ElementsAre(Key(7)));
  other_component->Release(7);
  EXPECT_OK(other_component->Delete(7));
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, AJobWhoseHolderDiedEndsOnceItIsOver) {
  ASSERT_OK(NewDriver()->Hold(7, kUid));
  Sweep(/*over=*/false);
  EXPECT_OK(Join(7));
  Sweep(/*over=*/true);
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, AJobWithNoStepEndsAsSoonAsItIsOverWhetherHeldOrNot) {
  const auto holder = NewDriver();
  ASSERT_OK(holder->Hold(8, kUid));
  ASSERT_OK(driver_->Create(9, kUid));
  Sweep(/*over=*/false);
  EXPECT_THAT(kernel::Reservations(), ElementsAre(Key(8), Key(9)));
  Sweep(/*over=*/true);
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, AJobWithAHolderAndAStepIsAskedAboutEveryTenMinutes) {
  const auto holder = NewDriver();
  ASSERT_OK(holder->Hold(7, kUid));
  Sweep(/*over=*/true);
  clock_.Sleep(absl::Minutes(10));
  Sweep(/*over=*/false);
  EXPECT_OK(Join(7));
  clock_.Sleep(absl::Minutes(10));
  Sweep(/*over=*/true);
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, AJobThatComesBackDuringASweepKeepsItsContainer) {
  ASSERT_OK(NewDriver()->Hold(7, kUid));
  const auto holder = NewDriver();
  bool came_back = false;
  driver_->Sweep({}, [&](uint32_t) {
    if (came_back) return false;
    came_back = holder->Hold(7, kUid).ok();
    return true;
  });
  EXPECT_TRUE(came_back);
  EXPECT_OK(Join(7));
}

TEST_F(CncuDriverTest, AnotherUsersJobWithTheSameIdGetsAFreshContainer) {
  const auto forgotten = NewDriver();
  ASSERT_OK(forgotten->Hold(7, kUid + 1));
  kernel::AddObjects(7, 1, 1);
  ASSERT_OK(driver_->Hold(7, kUid));
  EXPECT_EQ(kernel::Reservations().at(7).files, 0);
  forgotten->Release(7);
  EXPECT_OK(forgotten->Delete(7));
  EXPECT_OK(Join(7));
}

TEST_F(CncuDriverTest, AFailedSaveIsReportedAndTheNextCallSaves) {
  ASSERT_OK(MakeDirectories(spool_.Path("cncu/7.job.new")));
  EXPECT_THAT(driver_->Create(7, kUid), FailsWith("7.job.new"));
  EXPECT_THAT(kernel::Reservations(), IsEmpty());
  ASSERT_EQ(rmdir(spool_.Path("cncu/7.job.new").c_str()), 0);
  EXPECT_OK(driver_->Create(7, kUid));
  EXPECT_THAT(Files(), ElementsAre("7.job"));
}

TEST_F(CncuDriverTest, WhatAKilledWriterLeftGoesAtTheNextStart) {
  spool_.Write("cncu/7.job.new", "WIRE");
  spool_.Write("cncu/7.lock", "");
  EXPECT_OK(driver_->Restore(/*recover=*/true, {}));
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, AFirstStartIsQuietAndASecondChangesNothing) {
  EXPECT_OK(driver_->Restore(/*recover=*/true, {}));
  ASSERT_OK(driver_->Create(7, kUid));
  EXPECT_OK(driver_->Restore(/*recover=*/true, {7}));
  EXPECT_THAT(Files(), ElementsAre("7.job"));
  EXPECT_THAT(log_.text(), HasSubstr("using the vendor backend"));
  EXPECT_THAT(log_.text(), Not(HasSubstr("error")));
}

TEST_F(CncuDriverTest, AStartEndsTheJobsThatAreGoneAndACleanStartAll) {
  ASSERT_OK(driver_->Create(7, kUid));
  ASSERT_OK(driver_->Create(8, kUid));
  EXPECT_OK(NewDriver()->Restore(/*recover=*/true, {8}));
  EXPECT_THAT(kernel::Reservations(), ElementsAre(Key(8)));
  EXPECT_OK(NewDriver()->Restore(/*recover=*/false, {8}));
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, ImportsTheOldListOnce) {
  job_create_reservation(100, 0);
  job_create_reservation(200, 0);
  spool_.Write(kLegacyStateName, LegacyList({100, 0, 0, 200}));
  EXPECT_OK(driver_->Restore(/*recover=*/true, {200}));
  EXPECT_THAT(kernel::Reservations(), ElementsAre(Key(200)));
  EXPECT_THAT(ListDirectory(spool_.path()),
              IsOkAndHolds(ElementsAre("cncu", "job_container_state.imported")));
  EXPECT_OK(driver_->Delete(200));
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, KeepsAnOldListThatItCannotBelieve) {
  for (const std::string& list : {LegacyList({100, 0, 0, 200}).substr(0, 14),
                                  LegacyList({0x64000000, 0, 0, 0}), std::string(32, 'x')}) {
    const std::string path = spool_.Write(kLegacyStateName, list);
    EXPECT_THAT(driver_->Restore(/*recover=*/true, {}), FailsWith("kept but not imported"));
    EXPECT_THAT(ReadFile(path, 64), IsOkAndHolds(list));
  }
  EXPECT_THAT(Files(), IsEmpty());
}

TEST_F(CncuDriverTest, KeepsADamagedRecordAndStillEndsItsJob) {
  ASSERT_OK(driver_->Create(7, kUid));
  spool_.Write("cncu/7.job", "WIREUP\r\nshort");
  EXPECT_OK(driver_->Restore(/*recover=*/true, {}));
  EXPECT_THAT(log_.text(), HasSubstr("7.ending: damaged"));
  EXPECT_THAT(ReadFile(spool_.Path("cncu/7.damaged"), 64), IsOkAndHolds("WIREUP\r\nshort"));
  EXPECT_THAT(kernel::Reservations(), IsEmpty());
}

TEST_F(CncuDriverTest, LeavesARecordThatItMustNotInterpret) {
  spool_.Write("cncu/7.job", EncodeState({.kind = "cncu.job", .version = 2}, ""));
  spool_.Write("cncu/8.job", EncodeState({.kind = "other"}, ""));
  EXPECT_THAT(driver_->Restore(/*recover=*/true, {7, 8}), FailsWith("written by a later Wireup"));
  EXPECT_THAT(log_.text(), HasSubstr("holds \"other\" state"));
  EXPECT_THAT(Files(), ElementsAre("7.job", "8.job"));
}

TEST_F(CncuDriverTest, AFailedCreateDropsOnlyARecordThatItMade) {
  kernel::Fail(Call::kCreate, ENOMEM);
  EXPECT_THAT(driver_->Create(7, kUid), FailsWith("job_create_reservation: Cannot allocate"));
  ExpectNothingLeft();
  ASSERT_OK(driver_->Create(7, kUid));
  kernel::Fail(Call::kCreate, ENOMEM);
  EXPECT_THAT(driver_->Create(7, kUid), FailsWith("Cannot allocate"));
  EXPECT_THAT(Files(), ElementsAre("7.job"));
}

TEST_F(CncuDriverTest, AJobWaitsAFewSecondsForSpace) {
  kernel::Fail(Call::kCreate, ENOSPC, 3);
  EXPECT_OK(driver_->Hold(7, kUid));
  kernel::Fail(Call::kCreate, ENOSPC, 1000);
  EXPECT_THAT(driver_->Hold(8, kUid), HasCode(absl::StatusCode::kResourceExhausted));
  EXPECT_THAT(Files(), ElementsAre("7.held", "7.job"));
}

TEST_F(CncuDriverTest, AFailedEndIsRetriedAlsoAfterARestart) {
  ASSERT_OK(driver_->Create(7, kUid));
  kernel::Fail(Call::kEnd, EIO, 2);
  EXPECT_THAT(driver_->Delete(7), FailsWith("job_end_reservation: Input/output error"));
  Sweep();
  EXPECT_THAT(Files(), ElementsAre("7.ending"));
  EXPECT_OK(NewDriver()->Restore(/*recover=*/true, {7}));
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, ASlowEndSucceedsStaysRecordedAndIsReportedWhenStuck) {
  ASSERT_OK(driver_->Create(7, kUid));
  kernel::SetSlowEnding(true);
  EXPECT_OK(driver_->Delete(7));
  Sweep();
  EXPECT_THAT(log_.text(), Not(HasSubstr("stuck")));
  clock_.Sleep(absl::Minutes(1));
  Sweep();
  EXPECT_THAT(log_.text(), HasSubstr("error: job 7: its clean-up is stuck"));
  EXPECT_THAT(Files(), ElementsAre("7.ending"));
  kernel::SetSlowEnding(false);
  Sweep();
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, ARequeuedJobNeverGetsItsOldContainer) {
  ASSERT_OK(NewDriver()->Hold(7, kUid));
  kernel::AddObjects(7, 1, 1);
  kernel::SetSlowEnding(true);
  EXPECT_THAT(driver_->Hold(7, kUid), FailsWith("an earlier run is still ending"));
  kernel::SetSlowEnding(false);
  EXPECT_OK(driver_->Hold(7, kUid));
  EXPECT_EQ(kernel::Reservations().at(7).files, 0);
}

TEST_F(CncuDriverTest, AnUnrecordedReservationIsEndedAndNotReused) {
  job_create_reservation(7, 0);
  kernel::AddObjects(7, 1, 1);
  EXPECT_OK(driver_->Create(7, kUid));
  EXPECT_EQ(kernel::Reservations().at(7).files, 0);
}

TEST_F(CncuDriverTest, LoggingCannotChangeTheErrorOfACall) {
  const LogSink previous = SetLogSink([](LogLevel, const std::string&) { errno = EEXIST; });
  kernel::Fail(Call::kCreate, EPERM);
  EXPECT_THAT(driver_->Create(7, kUid), FailsWith("Operation not permitted"));
  SetLogSink(previous);
}

TEST_F(CncuDriverTest, AttachRemakesALostReservationOrSaysWhyNot) {
  ASSERT_OK(driver_->Create(7, kUid));
  job_end_reservation(7, 0);
  kernel::Fail(Call::kCreate, ENOSPC);
  EXPECT_THAT(driver_->Attach(7, 5), FailsWith("job_create_reservation: No space"));
  EXPECT_OK(driver_->Attach(7, 5));
  kernel::Fail(Call::kAttach, ENOENT);
  EXPECT_OK(driver_->Attach(7, 6));
  EXPECT_THAT(kernel::Reservations()[7].containers, ElementsAre(5, 6));
}

TEST_F(CncuDriverTest, RefusesToEnterAJobThatHasEnded) {
  ASSERT_OK(driver_->Create(7, kUid));
  ASSERT_OK(driver_->Delete(7));
  EXPECT_THAT(Join(7), FailsWith("has no container on this node"));
  EXPECT_THAT(driver_->Attach(7, 5), FailsWith("has no container on this node"));
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, AJobThatEndsDuringAnAttachLeavesNoReservation) {
  ASSERT_OK(driver_->Create(7, kUid));
  kernel::SetHook([&](Call call, uint64_t) {
    if (call != Call::kAttach) return;
    kernel::SetHook(nullptr);
    EXPECT_OK(NewDriver()->Delete(7));
  });
  EXPECT_THAT(driver_->Attach(7, 5), FailsWith("has just ended"));
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, RefusesAProcessContainerOfAnotherJob) {
  ASSERT_OK(driver_->Create(7, kUid));
  ASSERT_OK(driver_->Create(8, kUid));
  ASSERT_OK(driver_->Attach(7, 5));
  EXPECT_THAT(driver_->Attach(8, 5), FailsWith("process container 5 belongs to job 7"));
  job_attach_reservation(6, 7, 0);
  EXPECT_THAT(driver_->Attach(8, 6), FailsWith("belongs to another job"));
  EXPECT_OK(driver_->Attach(7, 6));
}

TEST_F(CncuDriverTest, AFailedJoinDestroysItsProcessContainer) {
  ASSERT_OK(driver_->Create(7, kUid));
  tracker_.adding = absl::InternalError("no room");
  EXPECT_THAT(Join(7), FailsWith("no room"));
  EXPECT_FALSE(tracker_.exists);
  tracker_.adding = absl::OkStatus();
  kernel::Fail(Call::kAttach, EPERM);
  EXPECT_THAT(Join(7), FailsWith("job_attach_reservation"));
  EXPECT_FALSE(tracker_.exists);
  EXPECT_THAT(driver_->Join({.job_id = 7}), FailsWith("set CncuBackend=linux"));
}

TEST_F(CncuDriverTest, ANodeScriptJoinsAReservationIfThereIsOne) {
  EXPECT_OK(Join(7, Joiner::kNodeScript));
  EXPECT_FALSE(tracker_.exists);
  ASSERT_OK(driver_->Create(7, kUid));
  EXPECT_OK(Join(7, Joiner::kPrologUnlessHeld));
  EXPECT_THAT(kernel::Reservations()[7].containers, ElementsAre(FakeTracker::kContainer));
}

TEST_F(CncuDriverTest, ZeroIsNoJob) {
  EXPECT_OK(Join(0));
  EXPECT_FALSE(tracker_.exists);
  EXPECT_THAT(driver_->Create(0, kUid), FailsWith("0 is not a job id"));
  EXPECT_THAT(driver_->Delete(0), FailsWith("0 is not a job id"));
  ExpectNothingLeft();
}

TEST_F(CncuDriverTest, ACallThatHangsHoldsUpNeitherOtherJobsNorAForkedJoin) {
  ASSERT_OK(driver_->Create(7, kUid));
  std::promise<void> entered;
  std::promise<void> resume;
  kernel::SetHook([&](Call call, uint64_t job_id) {
    if (call != Call::kCreate || job_id != 7) return;
    entered.set_value();
    resume.get_future().wait();
  });
  const std::jthread hanging([&] { EXPECT_OK(driver_->Create(7, kUid)); });
  entered.get_future().wait();
  EXPECT_OK(driver_->Create(8, kUid));
  EXPECT_OK(driver_->Delete(8));

  const pid_t child = fork();
  if (child == 0) {
    SetLogSink([](LogLevel, const std::string&) { _exit(2); });
    _exit(Join(7).ok() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  resume.set_value();
}

TEST_F(CncuDriverTest, RacingCreatesAndDeletesLeaveTheRecordAndTheKernelAgreed) {
  {
    std::vector<std::jthread> threads;
    for (int seed = 0; seed < 4; ++seed) {
      threads.emplace_back([this, seed] {
        const auto driver = NewDriver();
        std::mt19937 random(seed);
        for (int round = 0; round < 40; ++round) {
          const uint32_t job_id = 1 + random() % 3;
          EXPECT_OK(random() % 2 == 0 ? driver->Create(job_id, kUid) : driver->Delete(job_id));
        }
      });
    }
  }
  std::vector<std::string> expected;
  for (const auto& [job_id, unused] : kernel::Reservations()) {
    expected.push_back(absl::StrCat(job_id, ".job"));
  }
  EXPECT_EQ(Files(), expected);
  EXPECT_THAT(log_.text(), Not(HasSubstr("unrecorded")));
}

TEST_F(CncuDriverTest, TheRecordFollowsThousandsOfJobs) {
  ASSERT_OK(driver_->Create(1, kUid));
  // Written directly, to spare the test thousands of disk syncs.
  for (uint32_t job_id = 2; job_id <= 2000; ++job_id) {
    JobRecord job;
    job.set_job_id(job_id);
    job.set_backend(kVendorBackend);
    spool_.Write(absl::StrCat("cncu/", job_id, ".job"),
                 EncodeState(kJobRecordFormat, job.SerializeAsString()));
    job_create_reservation(job_id, 0);
  }
  EXPECT_OK(driver_->Restore(/*recover=*/true, {1}));
  EXPECT_THAT(Files(), ElementsAre("1.job"));
  EXPECT_THAT(kernel::Reservations(), ElementsAre(Key(1)));
}

TEST_F(CncuDriverTest, ReportsASlowCall) {
  kernel::SetHook([&](Call, uint64_t) { clock_.Sleep(absl::Seconds(4)); });
  EXPECT_OK(driver_->Create(7, kUid));
  EXPECT_THAT(log_.text(), HasSubstr("warning: job 7: it took 4s to create its container"));
}

TEST_F(CncuDriverTest, ABadSettingIsLoggedAndStopsNoJob) {
  spool_.Write("wireup.conf", "CncuBackend=cray\n");
  EXPECT_OK(driver_->Restore(/*recover=*/true, {}));
  EXPECT_OK(driver_->Create(7, kUid));
  EXPECT_OK(Join(7));
  EXPECT_THAT(log_.text(), HasSubstr("wireup.conf:1: CncuBackend=cray: expected one of"));
}

// The files in testdata were written by the first release.
TEST_F(CncuDriverTest, EndsTheJobsOfTheFirstRelease) {
  ASSERT_OK_AND_ASSIGN(const std::string record, ReadFile("drivers/cncu/testdata/1.job", 4096));
  for (const char* name : {"cncu/1.job", "cncu/1.ending"}) {
    spool_.Write(name, record);
    spool_.Write("cncu/1.held", "");
    EXPECT_OK(driver_->Restore(/*recover=*/true, {}));
    ExpectNothingLeft();
  }
  EXPECT_THAT(log_.text(), Not(HasSubstr("error")));
}

TEST(DescribeTest, ShowsARecordOfTheFirstRelease) {
  ASSERT_OK_AND_ASSIGN(const std::string stored, ReadFile("drivers/cncu/testdata/1.job", 4096));
  ASSERT_OK_AND_ASSIGN(const Report report, DescribeState(stored));
  const std::string text = ReportAsText(report);
  for (const char* part : {"job_id: 1", "uid: 61001", "backend: linux", "memory_size: 64m",
                           "/var/spool/wireup-job-1."}) {
    EXPECT_THAT(text, HasSubstr(part));
  }
}

TEST(DescribeTest, ShowsTheOldListAndNothingElse) {
  ASSERT_OK_AND_ASSIGN(const Report report, DescribeState(LegacyList({100, 0, 0, 200})));
  EXPECT_EQ(report.tables.at(0).rows.at(1).at(0).text(), "200");
  EXPECT_THAT(DescribeState("sixteen letters."), HasCode(absl::StatusCode::kNotFound));
}

absl::StatusOr<Options> OptionsOf(absl::string_view text) {
  ASSIGN_OR_RETURN(const Settings settings, Settings::Parse(text));
  return ReadOptions(settings, /*vendor_built_in=*/false);
}

TEST(OptionsTest, TheDefaultsAreThoseOfTheManual) {
  ASSERT_OK_AND_ASSIGN(const Options options, OptionsOf(""));
  EXPECT_EQ(options.backend, "linux");
  EXPECT_THAT(options.directories,
              ElementsAre(PrivateDirectory{"/tmp", "/tmp"}, PrivateDirectory{"/dev/shm"}));
  EXPECT_EQ(options.memory_size, "50%");
  EXPECT_THAT(OptionsOf("CncuDirectories=/tmp,/dev/shm")->directories,
              ElementsAre(PrivateDirectory{"/tmp"}, PrivateDirectory{"/dev/shm"}));
}

TEST(OptionsTest, ReadsWhatPeopleType) {
  ASSERT_OK_AND_ASSIGN(const Options options,
                       OptionsOf("\xEF\xBB\xBF"
                                 "cncudirectories=\"/tmp/:/scratch//jobs, /dev/shm:Memory,"
                                 "/dev/mqueue,\"\r\n\r\nCNCUMEMORYSIZE=16GiB\r\n"));
  EXPECT_THAT(options.directories,
              ElementsAre(PrivateDirectory{"/tmp", "/scratch/jobs"}, PrivateDirectory{"/dev/shm"}));
  EXPECT_EQ(options.memory_size, "16777216k");
  EXPECT_EQ(OptionsOf("CncuMemorySize=1.5G")->memory_size, "1572864k");
  EXPECT_THAT(OptionsOf("CncuNodePaths=/tmp/a/,/tmp/b")->node_paths,
              ElementsAre("/tmp/a", "/tmp/b"));
}

TEST(OptionsTest, RefusesWhatCannotWork) {
  const std::pair<const char*, const char*> cases[] = {
      {"CncuBackend=vendor", "this build lacks the vendor's"},
      {"CncuDirectories=tmp", "not an absolute path"},
      {"CncuDirectories=/tmp:", "not an absolute path"},
      {"CncuDirectories=/tmp/../etc", "without . and .."},
      {"CncuDirectories=/tmp,/tmp/a", "/tmp/a overlaps /tmp"},
      {"CncuDirectories=/run", "a job needs /run/wireup"},
      {"CncuDirectories=/dev", "holds the job's queues"},
      {"CncuMemorySize=512", "expected a size"},
      {"CncuMemorySize=1.2.3G", "expected a size"},
      {"CncuNodePaths=mps", "not an absolute path"},
      {"CncuMemorySize=0G", "expected a size"},
      {"CncuMemorySize=101%", "expected a size"},
      {"CncuMemorySize=1G,uid=5", "expected a size"},
      {"CncuMemorySize=99999999999T", "expected a size"},
  };
  for (const auto& [line, problem] : cases)
    EXPECT_THAT(OptionsOf(line), FailsWith(problem)) << line;
}

}  // namespace
}  // namespace wireup::cncu
