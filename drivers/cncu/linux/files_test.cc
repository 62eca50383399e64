// The files that cross between the node and a job's private directories, on the real kernel.

#include <fcntl.h>
#include <grp.h>

#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>

#include "absl/strings/str_join.h"
#include "drivers/cncu/linux/backend.h"
#include "drivers/cncu/linux/node_test.h"
#include "drivers/cncu/state.h"

namespace wireup::cncu {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;

JobUser User() { return {.uid = kUid, .groups = {kUid}}; }

bool BecomeUser() { return setgroups(0, nullptr) == 0 && setgid(kUid) == 0 && setuid(kUid) == 0; }
bool Shell(const std::string& script) { return std::system(script.c_str()) == 0; }
std::string Text(const std::string& path) { return ReadFile(path, 4096).value_or("absent"); }

class FilesTest : public NodeTest {
 protected:
  static bool UserOnNode(const std::string& script) {
    const pid_t child = fork();
    if (child == 0) _exit(BecomeUser() && Shell(script) ? 0 : 1);
    return StatusOfChild(child) == 0;
  }

  bool UserInJob(const std::string& script) {
    return InJob([&] { return BecomeUser() && Shell(script); });
  }

  absl::Status StartIn(const std::string& work_dir) {
    const absl::Status made = Make();
    return made.ok() ? driver_.PrepareJob(kJob, User(), work_dir) : made;
  }

  absl::StatusOr<MovedOutputs> Prepare(const std::set<std::string>& outputs,
                                       bool makes_folders = false) {
    return driver_.PrepareStep(
        kJob,
        {.user = User(), .work_dir = "/", .outputs = outputs, .makes_folders = makes_folders});
  }
};

TEST_F(FilesTest, TheStartingDirectoryAndTheListedPathsAreTheNodes) {
  Configure("CncuDirectories=/tmp:/mnt/disk/%n\nCncuNodePaths=/tmp/pipes,/tmp/ticket,/tmp/absent");
  ASSERT_TRUE(Shell("mkdir -m 755 /mnt/disk/n1 /tmp/pipes; touch /tmp/pipes/control /tmp/ticket"));
  ASSERT_TRUE(UserOnNode("mkdir -p /tmp/a/run; touch /tmp/a/other"));
  ASSERT_OK(StartIn("/tmp/a/run"));
  EXPECT_TRUE(InJob([] { return MountTmpfs("/tmp/pipes/inner"); }));
  EXPECT_THAT(Mounts(), Not(HasSubstr("/inner")));
  EXPECT_TRUE(UserInJob(
      "cd /tmp; touch a/run/kept a/scratch && test -e pipes/control -a -e ticket -a ! -e a/other"));
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_TRUE(Exists("/tmp/a/run/kept") && Exists("/tmp/pipes/control") && Exists("/tmp/ticket"));
  EXPECT_FALSE(Exists("/tmp/a/scratch"));
  EXPECT_THAT(ListDirectory("/mnt/disk/n1"), IsOkAndHolds(IsEmpty()));
}

TEST_F(FilesTest, ResultsStayHoweverTheStartingDirectoryIsNamed) {
  ASSERT_TRUE(Shell("mkdir -m 700 /tmp/closed; mkdir -m 777 /tmp/closed/open /mnt/home"));
  ASSERT_TRUE(MakeDirectories("/tmp/slurm/spool").ok() && chmod("/tmp/slurm", 0777) == 0);
  Open("/tmp/slurm/spool");
  ASSERT_TRUE(
      UserOnNode("cd /tmp; mkdir real other slurm/work; ln -s real link; ln -s . here;"
                 "ln -s /tmp/link /mnt/home/in; ln -s /mnt/home out"));
  const std::pair<std::string, std::string> cases[] = {{"/tmp", "/tmp"},
                                                       {"//tmp/./", "/tmp"},
                                                       {"/dev/shm", "/dev/shm"},
                                                       {"/tmp/here", "/tmp"},
                                                       {"/tmp/link", "/tmp/real"},
                                                       {"/mnt/home/in", "/tmp/real"},
                                                       {"/tmp/out", "/mnt/home"},
                                                       {"/tmp/other/../real", "/tmp/real"},
                                                       {"/tmp/slurm", "/tmp/slurm"},
                                                       {"/tmp/slurm/work", "/tmp/slurm/work"},
                                                       {"/absent", "/tmp"},
                                                       {"/tmp/closed/open", "/tmp"}};
  for (const auto& [work_dir, on_node] : cases) {
    ASSERT_OK(StartIn(work_dir));
    // As slurmstepd does.
    EXPECT_TRUE(UserInJob("cd -P " + work_dir + " 2>&- || cd /tmp; touch result")) << work_dir;
    EXPECT_OK(driver_.Delete(kJob));
    EXPECT_EQ(unlink((on_node + "/result").c_str()), 0) << work_dir;
  }
}

TEST_F(FilesTest, AStepGetsWhatItLacksAndNothingThatItsUserCannotReach) {
  ASSERT_TRUE(Shell("mkdir -m 700 /tmp/closed; echo secret >/tmp/closed/file"));
  ASSERT_TRUE(UserOnNode("cd /tmp; mkdir work; echo node | tee in >own; ln -s closed/file link"));
  ASSERT_OK(StartIn("/"));
  ASSERT_TRUE(UserInJob("echo job >/tmp/own"));
  ASSERT_OK(
      driver_
          .PrepareStep(kJob, {.user = User(),
                              .work_dir = "/tmp/work",
                              .inputs = {"/tmp/in", "/tmp/own", "/tmp/link", "/tmp/closed/file"}})
          .status());
  EXPECT_TRUE(UserInJob("cd /tmp; echo $(ls) $(cat in own) >work/seen"));
  EXPECT_EQ(Text("/tmp/work/seen"), "in own work node job\n");
}

TEST_F(FilesTest, AnOutputIsTheNodesFileOnDiskAndInMemory) {
  for (const std::string top : {"/tmp", "/dev/shm"}) {
    SCOPED_TRACE(top);
    const std::string cd = "cd " + top + " && ";
    ASSERT_TRUE(UserOnNode(cd + "mkdir logs; echo node | tee old both >real; ln -s real link"));
    ASSERT_OK(StartIn("/"));
    ASSERT_TRUE(UserInJob(cd + "echo job | tee both >own; ln -s target alias; mkfifo pipe"));
    std::set<std::string> outputs;
    for (const char* name : {"new", "old", "both", "own", "logs/a", "link", "alias", "pipe"}) {
      outputs.insert(top + "/" + name);
    }
    // The second time is another step's.
    for (int step = 0; step < 2; ++step) EXPECT_THAT(Prepare(outputs), IsOkAndHolds(IsEmpty()));
    EXPECT_TRUE(
        UserInJob(cd + "echo out | tee -a new old both own logs/a link >>alias; touch logs/b"));
    const auto expect_outputs = [&] {
      for (const char* name : {"/new", "/logs/a", "/target"}) EXPECT_EQ(Text(top + name), "out\n");
      for (const char* name : {"/old", "/real"}) EXPECT_EQ(Text(top + name), "node\nout\n");
      EXPECT_EQ(Text(top + "/own"), "job\nout\n");
      EXPECT_EQ(Text(top + "/both"), "node\njob\nout\n");
      EXPECT_FALSE(Exists(top + "/pipe") || Exists(top + "/logs/b"));
    };
    expect_outputs();
    EXPECT_OK(driver_.Delete(kJob));
    expect_outputs();
  }
}

TEST_F(FilesTest, AJobCanRenameAnOutputAndUseItsNameAgain) {
  ASSERT_OK(StartIn("/"));
  for (const char* round : {"1", "2"}) {
    ASSERT_OK(Prepare({"/tmp/out"}).status());
    ASSERT_TRUE(UserInJob(absl::StrCat("echo ", round, " >/tmp/out; mv /tmp/out /tmp/", round)));
  }
  EXPECT_TRUE(InJob([] { return Text("/tmp/1") == "1\n" && Text("/tmp/2") == "2\n"; }));
  EXPECT_EQ(Text("/tmp/out"), "2\n");
}

TEST_F(FilesTest, AnOutputInAFolderOfTheJobsOwnIsKeptWhereOnlyItsUserCanReadIt) {
  ASSERT_TRUE(Shell("mkdir -m 777 /tmp/slurm-7"));
  ASSERT_OK(StartIn("/"));
  ASSERT_TRUE(UserInJob("mkdir /tmp/w"));
  EXPECT_THAT(Prepare({"/tmp/w/0"}),
              IsOkAndHolds(ElementsAre(Pair("/tmp/w/0", "/tmp/slurm-7.1/w/0"))));
  EXPECT_TRUE(UserInJob("echo out >/tmp/w/0 && rm -r /tmp/w"));
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_EQ(Text("/tmp/slurm-7.1/w/0"), "out\n");
  EXPECT_TRUE(Shell("test $(stat -c %a /tmp/slurm-7.1) = 700"));
}

TEST_F(FilesTest, AFolderThatNobodyHasIsMadeOnTheNodeIfSlurmWouldMakeIt) {
  ASSERT_OK(StartIn("/"));
  EXPECT_THAT(Prepare({"/tmp/a/b/out"}), FailsWith("No such file"));
  EXPECT_THAT(Prepare({"/tmp/a/b/out"}, /*makes_folders=*/true), IsOkAndHolds(IsEmpty()));
  EXPECT_TRUE(UserInJob("echo out >/tmp/a/b/out"));
  EXPECT_EQ(Text("/tmp/a/b/out"), "out\n");
}

TEST_F(FilesTest, AnOutputIsOpenedWithItsUsersRightsAndUmask) {
  ASSERT_TRUE(Shell("echo root >/tmp/roots; chmod 644 /tmp/roots"));
  ASSERT_TRUE(UserOnNode("ln -s roots /tmp/link; ln -s /mnt/new /tmp/dangling"));
  ASSERT_OK(StartIn("/"));
  for (const char* path : {"/tmp/roots", "/tmp/link", "/tmp/dangling"}) {
    EXPECT_THAT(Prepare({path}), FailsWith("Permission denied"));
  }
  EXPECT_TRUE(InJob([] { return ListDirectory("/tmp")->empty(); }));
  ASSERT_OK(driver_.PrepareStep(kJob, {.user = {kUid, {kUid + 5}, 027}, .outputs = {"/tmp/out"}})
                .status());
  EXPECT_TRUE(Shell("test $(stat -c %a,%u,%g /tmp/out) = 640,61001,61006"));
}

TEST_F(FilesTest, ALinkDoesNotLeadToTheDaemonsOpenFiles) {
  ASSERT_TRUE(Shell("mkdir -m 700 /mnt/closed; umask 0; echo root >/mnt/closed/file"));
  const UniqueFd daemons(open("/mnt/closed/file", O_RDONLY | O_CLOEXEC));
  ASSERT_TRUE(UserOnNode(absl::StrCat("ln -s /proc/self/fd/", daemons.get(), " /tmp/link")));
  ASSERT_OK(StartIn("/"));
  EXPECT_THAT(Prepare({"/tmp/link"}), FailsWith("symbolic links"));
  EXPECT_OK(driver_.PrepareStep(kJob, {.user = User(), .inputs = {"/tmp/link"}}).status());
  EXPECT_TRUE(InJob([] { return ListDirectory("/tmp")->empty(); }));
}

TEST_F(FilesTest, AnOpenOutputBecomesTheNodesFile) {
  ASSERT_TRUE(UserOnNode("echo old | tee /tmp/again >/tmp/appended; chmod 600 /tmp/again"));
  ASSERT_TRUE(Touch("/tmp/roots"));
  ASSERT_OK(StartIn("/"));
  const std::string all = " /tmp/new /tmp/again /tmp/appended /tmp/roots";
  const pid_t srun = LingerInJob([&] { return BecomeUser() && Shell("touch" + all); });
  EXPECT_THAT(driver_.KeepOpenOutputs({srun, kUid, {"/tmp/new", "/tmp/again", "/tmp/roots"}}),
              IsOkAndHolds(ElementsAre(Pair("/tmp/roots", "/tmp/slurm-7/roots"))));
  EXPECT_OK(driver_.KeepOpenOutputs({srun, kUid, {"/tmp/appended"}, /*append=*/true}).status());
  ASSERT_TRUE(UserInJob("echo out | tee -a >/tmp/scratch" + all));
  const auto expect_outputs = [] {
    for (const char* path : {"/tmp/new", "/tmp/again", "/tmp/slurm-7/roots"}) {
      EXPECT_EQ(Text(path), "out\n");
    }
    EXPECT_EQ(Text("/tmp/appended"), "old\nout\n");
    EXPECT_EQ(Text("/tmp/roots"), "");
    EXPECT_TRUE(Shell("test $(stat -c %a /tmp/again) = 600"));
  };
  expect_outputs();
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_EQ(StatusOfChild(srun), SIGKILL);
  expect_outputs();
}

TEST_F(FilesTest, AnOpenOutputThatCannotTakeTheNodesPlaceIsAppendedAtTheEnd) {
  ASSERT_TRUE(UserOnNode("cd /tmp; echo old | tee busy named >/dev/shm/far; ln named other"));
  const UniqueFd writer(open("/tmp/busy", O_WRONLY | O_APPEND | O_CLOEXEC));
  ASSERT_OK(StartIn("/"));
  const std::set<std::string> paths = {"/tmp/busy", "/tmp/named", "/dev/shm/far"};
  const std::string all = absl::StrJoin(paths, " ");
  const pid_t srun = LingerInJob([&] { return BecomeUser() && Shell("touch " + all); });
  ASSERT_OK(driver_.KeepOpenOutputs({srun, kUid, paths, /*append=*/true}).status());
  ASSERT_TRUE(UserInJob("echo out | tee -a >/tmp/scratch " + all));
  ASSERT_OK(WriteAll(writer.get(), "meanwhile\n"));
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_EQ(StatusOfChild(srun), SIGKILL);
  EXPECT_EQ(Text("/tmp/busy"), "old\nmeanwhile\nout\n");
  for (const char* path : {"/tmp/other", "/dev/shm/far"}) EXPECT_EQ(Text(path), "old\nout\n");
}

TEST_F(FilesTest, OpenOutputsAreKeptOnlyForAProcessInAJobOfTheirUsers) {
  ASSERT_TRUE(UserOnNode("echo old >/tmp/out"));
  ASSERT_OK(StartIn("/"));
  const pid_t srun = LingerInJob([] { return BecomeUser() && Touch("/tmp/out"); });
  EXPECT_OK(driver_.KeepOpenOutputs({srun, kUid + 1, {"/tmp/out"}}).status());
  EXPECT_OK(driver_.KeepOpenOutputs({getpid(), kUid, {"/tmp/out"}}).status());
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_EQ(StatusOfChild(srun), SIGKILL);
  EXPECT_EQ(Text("/tmp/out"), "old\n");
}

// A user's programs replace a folder, on the node and in the job, while steps start.
TEST_F(FilesTest, LinksAndRenamesThatRaceWithAStepReachNothingOfRoots) {
  ASSERT_TRUE(
      Shell("mkdir -m 755 /mnt/system; mkdir -m 700 /mnt/closed; cd /mnt;"
            "echo root | tee system/out closed/in >closed/out; chmod 666 closed/*"));
  ASSERT_OK(StartIn("/"));
  const auto keep_swapping = [](const char* target) {
    if (!BecomeUser()) return false;
    for (const char* top : {"/tmp", "/dev/shm"}) {
      if (chdir(top) != 0 || mkdir("d", 0755) != 0 || symlink(target, "e") != 0) return false;
    }
    while (true) {
      renameat2(AT_FDCWD, "/tmp/d", AT_FDCWD, "/tmp/e", RENAME_EXCHANGE);
      renameat2(AT_FDCWD, "/dev/shm/d", AT_FDCWD, "/dev/shm/e", RENAME_EXCHANGE);
      usleep(50);
    }
  };
  const pid_t in_job = StartInJob([&] { return keep_swapping("/mnt/system"); });
  const pid_t on_node = fork();
  if (on_node == 0) _exit(keep_swapping("/mnt/closed") ? 0 : 1);
  int shared = 0;
  for (int round = 0; round < 150 || shared == 0; ++round) {
    for (const std::string folder : {"/tmp/d/", "/dev/shm/d/"}) {
      shared +=
          driver_
              .PrepareStep(kJob, {.user = User(),
                                  .inputs = {folder + "in"},
                                  .outputs = {folder + "out", absl::StrCat(folder, round, "/out")},
                                  .makes_folders = true})
              .ok();
    }
  }
  for (const pid_t swapper : {in_job, on_node}) {
    kill(swapper, SIGKILL);
    EXPECT_EQ(StatusOfChild(swapper), SIGKILL);
  }
  EXPECT_TRUE(InJob([] {
    return !Shell("grep -rqs root /tmp /dev/shm || grep -q ' /mnt/system' /proc/self/mounts");
  }));
  EXPECT_THAT(ListDirectory("/mnt/system"), IsOkAndHolds(ElementsAre("out")));
  EXPECT_THAT(ListDirectory("/mnt/closed"), IsOkAndHolds(ElementsAre("in", "out")));
  EXPECT_EQ(Text("/mnt/system/out") + Text("/mnt/closed/out"), "root\nroot\n");
}

// Its record and its list of outputs are as that release wrote them.
TEST_F(FilesTest, AJobOfAnEarlierReleaseHasItsOutputsSavedAsItWasPromised) {
  ASSERT_TRUE(Shell("mkdir -m 777 /mnt/home; mkdir -p /mnt/spool/cncu"));
  JobRecord job;
  job.set_job_id(kJob);
  job.set_uid(kUid);
  job.set_backend("linux");
  job.set_memory_size("50%");
  job.set_saves_outputs(true);
  job.add_directories()->set_path("/tmp");
  ASSERT_OK(SaveState("/mnt/spool/cncu/7.job", kJobRecordFormat, job));
  ASSERT_OK(NewLinuxBackend("/mnt/spool/cncu", {})->Create(job));
  ASSERT_TRUE(InJob([] {
    return Shell(
        R"(printf '%s\0' /tmp/a /mnt/home /tmp/b /tmp /tmp/gone /tmp >/run/wireup/job/outputs)");
  }));
  ASSERT_OK(driver_.Restore(/*recover=*/true, {kJob}));
  ASSERT_OK(Prepare({"/tmp/c"}).status());
  ASSERT_TRUE(UserInJob("cd /tmp; echo out | tee a b c >scratch"));
  EXPECT_OK(driver_.Delete(kJob));
  for (const char* path : {"/mnt/home/slurm-7-a", "/tmp/b", "/tmp/c"})
    EXPECT_EQ(Text(path), "out\n");
  EXPECT_THAT(ListDirectory("/tmp"), IsOkAndHolds(ElementsAre("b", "c")));
}

}  // namespace
}  // namespace wireup::cncu
