// job_container/cncu inside the real daemons, as an ordinary user meets it.

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "testing/cluster/cluster.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

constexpr char kEverything[] = "sees: shm sem msg mqueue /dev/mqueue /dev/shm /tmp\n";
constexpr char kNothing[] = "sees:\n";

// What `litter drop 8` leaves. Only our plugin writes this line.
constexpr char kReclaimed[] =
    ": reclaimed 4 IPC objects (1 shm, 1 sem, 1 msg, 1 mqueue), 2 files, 16777216 bytes, ";

// It notes where it ran, in the node's own /tmp if all is well.
constexpr char kNodeScript[] =
    "#!/bin/sh\n/mnt/bin/litter list >>/tmp/$SLURM_SCRIPT_CONTEXT.$SLURM_JOB_ID\n"
    "test ! -e /mnt/shared/start-mps || install -D /dev/null /tmp/nvidia-mps/control\n";

Options WithCncu(int nodes) {
  return {.nodes = nodes,
          .plugins = {"slurm_plugins/job_container_cncu.so"},
          .programs = {"testing/e2e/cncu/litter", "testing/e2e/cncu/pam_login"},
          .libraries = {"slurm_plugins/container/pam_wireup.so"},
          .slurm_conf = {"JobContainerType=job_container/cncu", "PrologFlags=Contain"}};
}

// A batch job that has dropped its litter, and waits for a file that tells it to end.
struct Job {
  std::string id;
  const Host* node = nullptr;
  UniqueFd tmp;  // Shows what becomes of its /tmp.
};

class CncuTest : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    Options options = WithCncu(2);
    options.slurm_conf.insert(
        options.slurm_conf.end(),
        {"KillWait=30", "Prolog=/mnt/bin/node_script", "Epilog=/mnt/bin/node_script"});
    ASSERT_OK_AND_ASSIGN(cluster_, Cluster::Create(options));
    ASSERT_OK(login().WriteFile("/mnt/bin/node_script", kNodeScript, 0755));
  }

  static void TearDownTestSuite() { cluster_.reset(); }

  void SetUp() override { ASSERT_NE(cluster_, nullptr); }

  void TearDown() override {
    if (cluster_ == nullptr) return;
    Admin("scancel --partition=all");
    EXPECT_OK(cluster_->WaitUntilIdle());
    if (HasFailure()) std::cerr << cluster_->LogTails();
  }

  static Host& login() { return cluster_->login(); }
  static Host& node(int index = 0) { return cluster_->node(index); }

  static std::string Output(const std::string& script, const User& user = kUser) {
    const Result result = login().Shell(script, {.user = user});
    EXPECT_OK(result.status()) << script;
    return result.out;
  }

  static void Admin(const std::string& script) { Output(script, kRoot); }

  static bool Logs(const Host& host, const std::string& text) {
    return WaitUntil([&] { return absl::StrContains(cluster_->Log(host), text); });
  }

  static Job Submit(const Host& host, int mebibytes = 8) {
    const std::string id = Output(absl::StrCat(
        "sbatch --parsable --requeue -w ", host.name(), " --wrap 'litter drop ", mebibytes,
        " && echo $$ >$SLURM_JOB_ID.pid && mv $SLURM_JOB_ID.pid $SLURM_JOB_ID.ready &&"
        " until test -e $SLURM_JOB_ID.end; do sleep 0.1; done'"));
    Job job = {.id = std::string(absl::StripAsciiWhitespace(id)), .node = &host};
    AwaitLitter(job);
    return job;
  }

  static std::string HomeFile(const Job& job, const char* suffix) {
    return absl::StrCat(kHomesDir, "/", kUser.name, "/", job.id, suffix);
  }

  static void AwaitLitter(Job& job) {
    const std::string ready = HomeFile(job, ".ready");
    ASSERT_TRUE(WaitUntil([&] { return !login().ReadFile(ready).empty(); }));
    const int pid = std::atoi(login().ReadFile(ready).c_str());
    unlink(login().Path(ready).c_str());
    job.tmp.reset(
        open(job.node->Path(absl::StrCat("/proc/", pid, "/root/tmp")).c_str(), O_PATH | O_CLOEXEC));
    ASSERT_TRUE(HasLitter(job));
  }

  static void LetEnd(const Job& job) { ASSERT_OK(login().WriteFile(HomeFile(job, ".end"), "")); }

  static bool HasLitter(const Job& job) { return faccessat(job.tmp.get(), "litter", F_OK, 0) == 0; }

  static std::string SeenByAStepOf(const Job& job) {
    return Output("srun --overlap --jobid=" + job.id + " litter list");
  }

  static std::string SeenByAnotherJobOn(const Host& host) {
    return Output("srun -w " + host.name() + " litter list");
  }

  static void KillSlurmstepd(const Job& job, const std::string& step) {
    const std::vector<ProcessInfo> found =
        job.node->Processes(absl::StrCat("slurmstepd: [", job.id, ".", step, "]"));
    ASSERT_THAT(found, SizeIs(1));
    ASSERT_OK(job.node->Kill(found[0].pid, SIGKILL));
  }

  static void ExpectCleanedUp(const Job& job) {
    const Host& host = *job.node;
    ASSERT_TRUE(Logs(host, "job " + job.id + kReclaimed));
    EXPECT_FALSE(HasLitter(job));
    EXPECT_THAT(host.Run({"ls", "/tmp"}).out, Not(HasSubstr("wireup-job-" + job.id + ".")));
    EXPECT_THAT(host.Processes("litter daemon"), IsEmpty());
    EXPECT_THAT(host.ReadFile("/proc/1/mountinfo"), Not(HasSubstr("/" + job.id + ".ns")));
    EXPECT_TRUE(WaitUntil([&] {
      return !host.Shell(absl::StrCat("ls ", kSpoolDir, "/cncu/", job.id, ".*"), {.user = kRoot})
                  .ok();
    }));
    EXPECT_EQ(host.Run({"litter", "list"}).out, kNothing);
    EXPECT_EQ(SeenByAnotherJobOn(host), kNothing);
  }

  static inline std::unique_ptr<Cluster> cluster_;
};

TEST_F(CncuTest, OnlyTheJobSeesItsObjectsAndTheyEndWithIt) {
  const Job job = Submit(node());
  EXPECT_EQ(SeenByAStepOf(job), kEverything);
  EXPECT_EQ(SeenByAnotherJobOn(node()), kNothing);
  EXPECT_EQ(node().Run({"litter", "list"}).out, kNothing);
  EXPECT_THAT(node().Processes("litter daemon"), SizeIs(1));
  LetEnd(job);
  ExpectCleanedUp(job);
  EXPECT_THAT(cluster_->Log(node()), HasSubstr("job " + job.id + kReclaimed + "1 processes"));
}

TEST_F(CncuTest, TwoJobsOfOneUserUseTheSameNamesAndEndApart) {
  const Job first = Submit(node());
  const Job second = Submit(node());
  LetEnd(first);
  ASSERT_TRUE(Logs(node(), "job " + first.id + kReclaimed));
  EXPECT_EQ(SeenByAStepOf(second), kEverything);
  EXPECT_THAT(node().Processes("litter daemon"), SizeIs(1));
  LetEnd(second);
  ExpectCleanedUp(second);
}

TEST_F(CncuTest, TheKernelGetsItsMemoryBack) {
  const auto shared_mebibytes = [] {
    const std::string info = node().ReadFile("/proc/meminfo");
    return std::atol(&info[info.find("Shmem:") + 6]) / 1024;
  };
  // The figure is the whole machine's, so the job's share must stand out from other tests'.
  Job job = Submit(node(), 256);
  job.tmp.reset();
  const auto while_running = shared_mebibytes();
  LetEnd(job);
  EXPECT_TRUE(WaitUntil([&] { return shared_mebibytes() < while_running - 384; }));
}

TEST_F(CncuTest, CleansUpAfterScancel) {
  const Job job = Submit(node());
  Output("scancel " + job.id);
  ExpectCleanedUp(job);
}

TEST_F(CncuTest, ACancelledJobKeepsItsObjectsForItsLastWords) {
  const std::string id(absl::StripAsciiWhitespace(
      Output("sbatch --parsable -o last_words --wrap \"trap 'sleep 0.5; litter list' TERM;"
             " litter drop 8; echo ready; sleep 600 & wait\"")));
  const auto said = [] { return login().Run({"cat", "last_words"}).out; };
  ASSERT_TRUE(WaitUntil([&] { return said() == "ready\n"; }));
  Output("scancel " + id);
  ASSERT_OK(cluster_->WaitUntilIdle());
  EXPECT_THAT(said(), HasSubstr(kEverything));
}

TEST_F(CncuTest, ARequeuedJobStartsAfresh) {
  Job job = Submit(node());
  Output("scontrol requeue " + job.id);
  ExpectCleanedUp(job);
  // slurmd forgets revoked jobs at most every two seconds. Until then it takes the new run for the
  // old, and gives it no prolog. Without our hurry, Slurm would wait for two minutes.
  Admin("sleep 3; scontrol update StartTime=now JobId=" + job.id);
  AwaitLitter(job);
  EXPECT_EQ(SeenByAStepOf(job), kEverything);
}

TEST_F(CncuTest, AJobKeepsItsObjectsAcrossARestartOfSlurmd) {
  const Job job = Submit(node());
  for (const int signal : {SIGTERM, SIGKILL}) {
    ASSERT_OK(cluster_->RestartDaemon(node(), signal));
    EXPECT_EQ(SeenByAStepOf(job), kEverything);
  }
  LetEnd(job);
  ExpectCleanedUp(job);
}

TEST_F(CncuTest, AJobOutlivesItsKilledExternStepAndIsStillCleanedUp) {
  const Job job = Submit(node());
  KillSlurmstepd(job, "extern");
  ASSERT_OK(cluster_->RestartDaemon(node()));
  EXPECT_EQ(SeenByAStepOf(job), kEverything);
  LetEnd(job);
  ExpectCleanedUp(job);
}

// Slurm loses an extern step in this way when a killed slurmctld uses its job's id again.
TEST_F(CncuTest, AnExternStepThatSlurmHasLostDoesNotKeepItsContainer) {
  const Job job = Submit(node());
  ASSERT_OK(
      node()
          .Shell(absl::StrCat("rm ", kSpoolDir, "/*_", job.id, ".4294967292"), {.user = kRoot})
          .status());
  LetEnd(job);
  ASSERT_OK(cluster_->WaitUntilIdle());
  EXPECT_TRUE(Logs(node(), "job " + job.id + kReclaimed));
  KillSlurmstepd(job, "extern");
  ExpectCleanedUp(job);
}

TEST_F(CncuTest, AnAllocationWithNoStepAtAllKeepsItsContainer) {
  const std::string id(absl::StripAsciiWhitespace(
      Output("salloc -Q --no-shell -w " + node().name() + " && squeue -h -o %i")));
  const Job job = {.id = id, .node = &node()};
  Output("srun --jobid=" + id + " litter drop 8");
  KillSlurmstepd(job, "extern");
  // Time for slurmd to ask slurmctld about the job.
  absl::SleepFor(absl::Seconds(3));
  EXPECT_EQ(SeenByAStepOf(job), kEverything);
  Output("scancel " + id);
  EXPECT_TRUE(Logs(node(), "job " + id + kReclaimed));
}

TEST_F(CncuTest, KillsTheTasksThatAKilledSlurmstepdLeft) {
  const Job job = Submit(node());
  KillSlurmstepd(job, "batch");
  Output("scancel " + job.id);
  ExpectCleanedUp(job);
  EXPECT_THAT(node().Processes("slurm_script"), IsEmpty());
}

TEST_F(CncuTest, CleansUpAJobThatEndedWhileSlurmdWasDown) {
  const Job job = Submit(node());
  cluster_->StopDaemon(node(), SIGKILL);
  LetEnd(job);
  KillSlurmstepd(job, "extern");
  ASSERT_TRUE(WaitUntil([] { return node().Processes("slurmstepd").empty(); }));
  EXPECT_TRUE(HasLitter(job));
  ASSERT_OK(cluster_->StartDaemon(node()));
  ExpectCleanedUp(job);
}

TEST_F(CncuTest, SallocAndSbcastUseTheJobsTmpOnEveryNode) {
  for (const User& user : {kUser, kRoot}) {
    EXPECT_EQ(Output("echo cargo >cargo; salloc -Q -N2 sh -c "
                     "'srun true && sbcast cargo /tmp/cargo && srun cat /tmp/cargo'",
                     user),
              "cargo\ncargo\n");
  }
  for (int index = 0; index < cluster_->node_count(); ++index) {
    EXPECT_EQ(node(index).ReadFile("/tmp/cargo"), "");
  }
}

TEST_F(CncuTest, PrologAndEpilogRunOnTheNodeAndATasksOwnInTheJob) {
  const Job job = Submit(node());
  ASSERT_OK(login().WriteFile("/mnt/bin/note", "#!/bin/sh\nlitter list >>/tmp/notes\n", 0755));
  const std::string srun = "srun --overlap --jobid=" + job.id;
  Output(srun + " --task-prolog=/mnt/bin/note --task-epilog=/mnt/bin/note true");
  EXPECT_EQ(Output(srun + " cat /tmp/notes; " + srun + " rm /tmp/notes"),
            absl::StrCat(kEverything, kEverything));
  LetEnd(job);
  ASSERT_OK(cluster_->WaitUntilIdle());
  EXPECT_EQ(node().ReadFile("/tmp/prolog_slurmd." + job.id), kNothing);
  EXPECT_EQ(node().ReadFile("/tmp/epilog_slurmd." + job.id), kNothing);
}

TEST_F(CncuTest, AnAdoptedLoginSharesEverythingAndEndsWithTheJob) {
  ASSERT_OK(node().WriteFile("/run/pam.d/sshd", "account required " +
                                                    cluster::AdoptModule(cluster::SlurmPrefix()) +
                                                    " action_adopt_failure=deny\n"
                                                    "session required /mnt/lib/pam_wireup.so\n"));
  const Job job = Submit(node());
  Process session = node().Start({"pam_login", "/run/pam.d", kUser.name, "sh", "-c",
                                  "litter list; setsid -f sleep 601; echo in"},
                                 {.user = kRoot});
  EXPECT_EQ(session.Wait().out, absl::StrCat(kEverything, "in\n")) << session.Wait();
  LetEnd(job);
  ExpectCleanedUp(job);
  EXPECT_THAT(node().Processes("sleep 601"), IsEmpty());
}

TEST_F(CncuTest, SettingsChooseTheDirectoriesTheirBackingAndTheCap) {
  ASSERT_OK(cluster_->WriteConfig("wireup.conf",
                                  "CncuDirectories=/tmp:/var/tmp,/var/tmp,/dev/shm\n"
                                  "CncuMemorySize=4M\n"));
  const Result job = login().Run({"srun", "-w", node().name(), "sh", "-c",
                                  "fallocate -l 8M /tmp/big && echo on disk;"
                                  "fallocate -l 3M /dev/shm/a && fallocate -l 3M /var/tmp/b"});
  ASSERT_OK(cluster_->WriteConfig("wireup.conf", ""));
  EXPECT_EQ(job.out, "on disk\n");
  EXPECT_THAT(job.err, HasSubstr("No space left"));
  EXPECT_TRUE(WaitUntil([] { return node().Run({"ls", "/var/tmp"}).out.empty(); }));
}

TEST_F(CncuTest, SbcastKeepsAFilesModeAndFromSlurm24_05ItsDate) {
  const std::string copy = Output(
      "echo cargo >old; touch -d 2020-02-02 old; chmod 640 old;"
      "salloc -Q sh -c 'srun true; sbcast -p old /tmp/old; srun stat -c %a,%y /tmp/old'");
  // Until then slurmd itself sets the date, by the file's name, and tells no plugin.
  EXPECT_THAT(copy, StartsWith(cluster_->slurm_version() < "24.05" ? "640," : "640,2020-02-02"));
}

TEST_F(CncuTest, AJobSeesThePipesThatThePrologMadeForCudaMps) {
  Admin("touch /mnt/shared/start-mps");
  EXPECT_EQ(Output("srun -w " + node(1).name() + " ls /tmp/nvidia-mps"), "control\n");
  ASSERT_OK(cluster_->WaitUntilIdle());
  EXPECT_OK(
      node(1).Shell("rm /mnt/shared/start-mps /tmp/nvidia-mps/control", {.user = kRoot}).status());
}

TEST_F(CncuTest, PathsTakeTheNodesNameAndEmptyFilesCountTowardsTheCap) {
  const std::string disk = "/var/spool/" + node().name();
  ASSERT_OK(node().Run({"mkdir", disk}, {.user = kRoot}).status());
  ASSERT_OK(cluster_->WriteConfig("wireup.conf",
                                  "CncuDirectories=/tmp:/var/spool/%n,/dev/shm\n"
                                  "CncuMemorySize=7.5M\n"));
  const Result job =
      login().Run({"srun", "-w", node().name(), "sh", "-c",
                   "ls " + disk + "; cd /dev/shm; seq 4000 | xargs touch 2>&1 | tail -n1"});
  ASSERT_OK(cluster_->WriteConfig("wireup.conf", ""));
  EXPECT_THAT(job.out, AllOf(StartsWith("wireup-job-"), HasSubstr("No space left"))) << job;
}

// Last, because slurmctld looks at time limits only every 30 seconds from its start.
TEST_F(CncuTest, CleansUpAfterATimeLimit) {
  const Job job = Submit(node());
  Admin("scontrol update EndTime=now+2 JobId=" + job.id);
  ExpectCleanedUp(job);
  EXPECT_THAT(Output("scontrol show job " + job.id), HasSubstr("JobState=TIMEOUT"));
}

TEST(CncuX11Test, TasksFindTheirCookie) {
  Options options = WithCncu(1);
  // Slurm refuses X11 with proctrack/linuxproc.
  options.slurm_conf = {"JobContainerType=job_container/cncu", "PrologFlags=X11",
                        "ProctrackType=proctrack/pgid"};
  ASSERT_OK_AND_ASSIGN(auto cluster, Cluster::Create(options));
  const Result job = cluster->login().Shell(
      "export XAUTHORITY=~/cookies DISPLAY=localhost:10; touch cookies;"
      "xauth add $DISPLAY . 00112233445566778899aabbccddeeff; srun --x11 xauth list");
  EXPECT_THAT(job.out, HasSubstr("00112233445566778899aabbccddeeff")) << job << cluster->LogTails();
  EXPECT_TRUE(WaitUntil(
      [&] { return absl::StrContains(cluster->Log(cluster->node(0)), "job 1: reclaimed"); }));
  EXPECT_EQ(cluster->node(0).Shell("ls -A /tmp").out, "");
}

TEST(CncuFailureTest, AFullDiskFailsOrDelaysAJobAndDrainsNoNode) {
  ASSERT_OK_AND_ASSIGN(auto cluster, Cluster::Create(WithCncu(1)));
  const Host& node = cluster->node(0);
  ASSERT_OK(node.Shell("mkdir -p /run/wireup; mount -t tmpfs -o nr_inodes=2 full /run/wireup &&"
                       "touch /run/wireup/filler",
                       {.user = kRoot})
                .status());
  const Result failed = cluster->login().Run({"srun", "echo", "ran"});
  EXPECT_FALSE(failed.ok());
  EXPECT_THAT(failed.err, HasSubstr("job 1 has no container on this node"));
  EXPECT_THAT(cluster->Log(node), HasSubstr("No space left"));
  ASSERT_OK(cluster->WaitUntilIdle());

  Process delayed = cluster->login().Start({"srun", "echo", "ran"});
  ASSERT_TRUE(WaitUntil([&] { return !node.Processes("[2.extern]").empty(); }));
  ASSERT_EQ(unlink(node.Path("/run/wireup/filler").c_str()), 0);
  EXPECT_EQ(delayed.Wait().out, "ran\n") << delayed.Wait();
}

TEST(CncuFailureTest, AMistypedPathDrainsNoNodeAndTheJobKeepsItsPrivacy) {
  Options options = WithCncu(1);
  options.files = {{"wireup.conf", "CncuDirectories=/tmp:/absent,/var/tpm\n"}};
  ASSERT_OK_AND_ASSIGN(auto cluster, Cluster::Create(options));
  const Result job = cluster->login().Shell("srun sh -c 'touch /tmp/file && df /tmp'");
  EXPECT_THAT(job.out, HasSubstr("wireup-job")) << job;
  EXPECT_OK(cluster->WaitUntilIdle());
  const std::string log = cluster->Log(cluster->node(0));
  EXPECT_THAT(log, HasSubstr("job 1 keeps in memory its /tmp: /absent is no directory"));
  EXPECT_THAT(log, HasSubstr("job 1 gets no private /var/tpm"));
  EXPECT_EQ(cluster->node(0).Shell("ls -A /tmp").out, "");
}

TEST(CncuFailureTest, AJobDoesNotStartWithoutItsContainerAndTheLogSaysWhy) {
  ASSERT_OK_AND_ASSIGN(auto cluster, Cluster::Create(WithCncu(1)));
  ASSERT_OK(
      cluster->node(0)
          .Shell("mkdir -p /run/wireup; mount -t tmpfs -o ro broken /run/wireup", {.user = kRoot})
          .status());
  ASSERT_OK(cluster->login().Run({"sbatch", "--no-requeue", "--wrap", "touch ran"}).status());
  ASSERT_TRUE(WaitUntil([&] { return cluster->login().Run({"squeue", "-h"}).out.empty(); }))
      << cluster->LogTails();
  const std::string log = cluster->Log(cluster->node(0));
  EXPECT_THAT(log, HasSubstr("job 1: cannot create its container: "));
  EXPECT_THAT(log, HasSubstr("Read-only file system"));
  EXPECT_FALSE(cluster->login().Run({"ls", "ran"}).ok());
}

}  // namespace
}  // namespace wireup::cluster
