// The linux backend on the real kernel.

#include "drivers/cncu/linux/backend.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <thread>

#include "drivers/cncu/linux/diagnose.h"
#include "drivers/cncu/linux/node_test.h"
#include "testing/status_matchers.h"

namespace wireup::cncu {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

using LinuxBackendTest = NodeTest;

TEST_F(LinuxBackendTest, LeavesTheNodesMountsAndDiskAsTheyWere) {
  Configure("CncuDirectories=/tmp:/mnt/disk,/dev/shm");
  const std::string before = Mounts();
  ASSERT_OK(driver_.Hold(kJob, kUid));
  EXPECT_TRUE(InJob([] { return setuid(kUid) == 0 && Touch("/tmp/a") && Touch("/dev/shm/b"); }));
  EXPECT_TRUE(InJob([] { return Exists("/tmp/a") && Exists("/dev/shm/b"); }));
  EXPECT_FALSE(Exists("/tmp/a") || Exists("/dev/shm/b"));
  driver_.Release(kJob);
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_THAT(log_.text(), HasSubstr("2 files, 0 bytes, 0 processes"));
  EXPECT_EQ(Mounts(), before);
  EXPECT_THAT(ListDirectory(kDisk), IsOkAndHolds(IsEmpty()));
  EXPECT_THAT(ListDirectory("/mnt/spool/cncu"), IsOkAndHolds(IsEmpty()));
}

TEST_F(LinuxBackendTest, TheNodesLaterMountsReachTheJobButNotTheReverse) {
  ASSERT_OK(Make());
  ASSERT_TRUE(MountTmpfs("/mnt/automount") && Touch("/mnt/automount/file"));
  EXPECT_TRUE(InJob([] { return Exists("/mnt/automount/file") && MountTmpfs("/mnt/inner"); }));
  EXPECT_THAT(Mounts(), Not(HasSubstr("/mnt/inner")));
}

TEST_F(LinuxBackendTest, RemovalSparesWhatIsMountedInTheJobsDirectories) {
  Configure("CncuDirectories=/tmp:/mnt/disk,/dev/shm");
  ASSERT_OK(Make());
  ASSERT_TRUE(MakeDirectories("/mnt/home").ok() && Touch("/mnt/home/precious"));
  const auto bind_home = [](const std::string& path) {
    return MakeDirectories(path).ok() &&
           mount("/mnt/home", path.c_str(), nullptr, MS_BIND, nullptr) == 0;
  };
  EXPECT_TRUE(InJob([&] { return bind_home("/tmp/home") && bind_home("/dev/shm/home"); }));
  const std::string on_node =
      absl::StrCat(kDisk, "/", ListDirectory(kDisk)->at(0), "/files/mounted");
  ASSERT_TRUE(bind_home(on_node));

  EXPECT_THAT(driver_.Delete(kJob), FailsWith("\"mounted\" is a mount point"));
  ASSERT_EQ(umount(on_node.c_str()), 0);
  driver_.Sweep({}, [](uint32_t) { return false; });
  EXPECT_THAT(ListDirectory(kDisk), IsOkAndHolds(IsEmpty()));
  EXPECT_TRUE(Exists("/mnt/home/precious"));
}

TEST_F(LinuxBackendTest, KillsProcessesInNestedNamespacesToo) {
  ASSERT_OK(Make());
  ASSERT_OK(Make(kJob + 1));
  const pid_t plain = LingerInJob([] { return true; });
  const pid_t nested = LingerInJob([] { return unshare(CLONE_NEWNS | CLONE_NEWIPC) == 0; });
  EXPECT_OK(driver_.Delete(kJob + 1));
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), 0);
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_EQ(StatusOfChild(plain), SIGKILL);
  EXPECT_EQ(StatusOfChild(nested), SIGKILL);
  EXPECT_THAT(log_.text(), HasSubstr("2 processes"));
}

TEST_F(LinuxBackendTest, KillsAProcessWhoseMainThreadHasExited) {
  ASSERT_OK(Make());
  const pid_t child = StartInJob([] {
    std::thread([] { sleep(600); }).detach();
    return syscall(SYS_exit, 0) == 0;
  });
  const std::string link = absl::StrCat("/proc/", child, "/ns/mnt");
  while (Exists(link)) usleep(1000);
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_THAT(log_.text(), HasSubstr("1 processes"));
  EXPECT_NE(StatusOfChild(child), -1);
}

TEST_F(LinuxBackendTest, TheJobHasTheNodesIpcLimitsAndNoexec) {
  // This is the test's own IPC namespace.
  ASSERT_OK(WriteAll(UniqueFd(open("/proc/sys/kernel/shmmax", O_WRONLY)).get(), "12288"));
  ASSERT_TRUE(MountTmpfs("/tmp", MS_NOEXEC));
  ASSERT_OK(Make());
  EXPECT_TRUE(InJob(
      [] { return shmget(IPC_PRIVATE, 12288, 0) >= 0 && shmget(IPC_PRIVATE, 12289, 0) < 0; }));
  const auto flags = [](const char* path) {
    struct statvfs info = {};
    statvfs(path, &info);
    return info.f_flag & (ST_NOEXEC | ST_NOSUID);
  };
  EXPECT_TRUE(InJob([&] { return flags("/tmp") == (ST_NOEXEC | ST_NOSUID); }));
  EXPECT_TRUE(InJob([&] { return flags("/dev/shm") == ST_NOSUID; }));
}

TEST_F(LinuxBackendTest, ASpoolDirectoryUnderTmpStaysVisible) {
  Open("/tmp/slurm/spool");
  ASSERT_OK(Make());
  ASSERT_TRUE(Touch("/tmp/slurm/spool/script") && Touch("/tmp/slurm/other"));
  EXPECT_TRUE(
      InJob([] { return Exists("/tmp/slurm/spool/script") && !Exists("/tmp/slurm/other"); }));
}

TEST_F(LinuxBackendTest, SlurmsOwnFilesUnderTmpStayVisible) {
  ASSERT_TRUE(MakeDirectories("/tmp/etc").ok() && Touch("/tmp/etc/slurm.conf") &&
              Touch("/tmp/munge") && Touch("/tmp/other"));
  Open("/mnt/spool", {"/tmp/etc/slurm.conf", "/tmp/munge", "/tmp/absent", "/usr"});
  ASSERT_OK(Make());
  ASSERT_TRUE(Touch("/tmp/etc/gres.conf"));
  EXPECT_TRUE(InJob([] {
    return Exists("/tmp/etc/gres.conf") && Exists("/tmp/munge") && !Exists("/tmp/other");
  }));
}

TEST_F(LinuxBackendTest, TheJobsEndSparesItsStepManagerButNotAUserWhoSharesItsFiles) {
  ASSERT_OK(Make());
  const auto share_files = [&](uid_t uid) {
    const pid_t child = fork();
    if (child == 0)
      _exit(driver_.EnterFiles(kJob).ok() && setuid(uid) == 0 && Touch(absl::StrCat("/tmp/", uid))
                ? raise(SIGSTOP)
                : 1);
    waitpid(child, nullptr, WUNTRACED);
    return child;
  };
  const pid_t manager = share_files(0);
  const pid_t login = share_files(kUid);
  EXPECT_TRUE(InJob([] { return Exists("/tmp/0"); }));
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_EQ(StatusOfChild(login), SIGKILL);
  kill(manager, SIGCONT);
  EXPECT_EQ(StatusOfChild(manager), 0);
}

TEST_F(LinuxBackendTest, TmpLiesOnTheNodesTmpAndOutsideTheCap) {
  Configure("CncuMemorySize=1M");
  ASSERT_OK(Make());
  const auto fill = [](const char* path) {
    return ReplaceFile(path, std::string(2 << 20, 'x')).ok();
  };
  EXPECT_TRUE(InJob([&] { return fill("/tmp/big") && !fill("/dev/shm/big"); }));
  EXPECT_TRUE(Exists(absl::StrCat("/tmp/", ListDirectory("/tmp")->at(0), "/files/big")));
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_THAT(ListDirectory("/tmp"), IsOkAndHolds(IsEmpty()));
}

TEST_F(LinuxBackendTest, AFullTmpKeepsNoJobFromStarting) {
  ASSERT_EQ(mount("full", "/tmp", "tmpfs", 0, "nr_inodes=1"), 0);
  ASSERT_OK(Make());
  EXPECT_TRUE(InJob([] { return Touch("/tmp/a"); }));
  EXPECT_THAT(log_.text(), HasSubstr("job 7 keeps in memory its /tmp"));
}

TEST_F(LinuxBackendTest, ItsLeadersIdEntersAComponentButDoesNotEndIt) {
  ASSERT_OK(Make(kJob + 1));
  ASSERT_OK(driver_.SetLeader(kJob + 1, /*leader_id=*/kJob));
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_TRUE(InJob([] { return Touch("/tmp/a"); }));
  EXPECT_OK(driver_.Delete(kJob + 1));
  EXPECT_FALSE(driver_.Has(kJob));
  EXPECT_THAT(ListDirectory("/tmp"), IsOkAndHolds(IsEmpty()));
}

TEST_F(LinuxBackendTest, OnlyTheExternStepMakesAContainer) {
  EXPECT_OK(driver_.Create(kJob, kUid));
  EXPECT_FALSE(driver_.Has(kJob));
}

TEST_F(LinuxBackendTest, EmptyFilesCountTowardsTheCap) {
  Configure("CncuMemorySize=8M");
  ASSERT_OK(Make());
  EXPECT_TRUE(InJob([] {
    int count = 0;
    while (count < 9999 && Touch(absl::StrCat("/dev/shm/", count))) ++count;
    return errno == ENOSPC && count > 2000 && count < 2048;
  }));
}

TEST_F(LinuxBackendTest, TheDiagnosisTriesAContainerAndLeavesNothing) {
  const Options options = {.directories = {{"/tmp", kDisk}}, .memory_size = "50%"};
  const std::string before = Mounts();
  EXPECT_OK(DiagnoseLinuxBackend(options).back().result);
  EXPECT_EQ(Mounts(), before);
  EXPECT_THAT(ListDirectory(kDisk), IsOkAndHolds(IsEmpty()));
  EXPECT_THAT(ListDirectory("/run"), IsOkAndHolds(IsEmpty()));
  ASSERT_TRUE(MountTmpfs(kDisk, MS_RDONLY));
  EXPECT_THAT(DiagnoseLinuxBackend(options).back().result, FailsWith("Read-only file system"));
}

TEST_F(LinuxBackendTest, JoiningTwiceKeepsTheWorkingDirectory) {
  ASSERT_OK(Make());
  EXPECT_TRUE(InJob([&] {
    return chdir("/tmp") == 0 && Touch("here") && driver_.Join({.job_id = kJob}).ok() &&
           Exists("here");
  }));
}

TEST_F(LinuxBackendTest, NodeScriptsStayOutside) {
  ASSERT_TRUE(Touch("/tmp/node"));
  const auto on_node = [] { return Exists("/tmp/node"); };
  ASSERT_OK(Make());
  EXPECT_TRUE(InJob(on_node, Joiner::kPrologUnlessHeld));
  ASSERT_OK(driver_.Hold(kJob, kUid));
  EXPECT_TRUE(InJob(std::not_fn(on_node), Joiner::kPrologUnlessHeld));
  EXPECT_TRUE(InJob(on_node, Joiner::kNodeScript));
}

TEST_F(LinuxBackendTest, AJobFromBeforeThePluginRunsOnWithoutAContainer) {
  ASSERT_TRUE(Touch("/tmp/node"));
  ASSERT_OK(driver_.Restore(/*recover=*/true, {kJob}));
  EXPECT_TRUE(InJob([] { return Exists("/tmp/node"); }));
  EXPECT_OK(driver_.Delete(kJob));
  EXPECT_TRUE(Exists("/tmp/node"));
}

TEST_F(LinuxBackendTest, AfterARebootTheFilesOnDiskGo) {
  Configure("CncuDirectories=/tmp:/mnt/disk");
  ASSERT_OK(Make());
  EXPECT_TRUE(InJob([] { return Touch("/tmp/a"); }));
  while (umount2("/mnt/spool/cncu/7.ns", MNT_DETACH) == 0) {
  }
  EXPECT_OK(driver_.Restore(/*recover=*/true, {}));
  EXPECT_THAT(ListDirectory(kDisk), IsOkAndHolds(IsEmpty()));
  EXPECT_THAT(ListDirectory("/mnt/spool/cncu"), IsOkAndHolds(IsEmpty()));
}

TEST_F(LinuxBackendTest, AContainerThatCannotBeMadeLeavesNothing) {
  ASSERT_TRUE(MountTmpfs("/mnt/broken", MS_RDONLY));
  Configure("CncuDirectories=/tmp:/mnt/disk,/dev/shm:/mnt/broken");
  EXPECT_THAT(driver_.Hold(kJob, kUid), FailsWith("Read-only file system"));
  EXPECT_THAT(ListDirectory(kDisk), IsOkAndHolds(IsEmpty()));
  EXPECT_THAT(ListDirectory("/mnt/spool/cncu"), IsOkAndHolds(IsEmpty()));
}

TEST_F(LinuxBackendTest, ADiskThatUsersCouldTamperWithIsNotUsed) {
  Configure("CncuDirectories=/tmp:/mnt/disk");
  ASSERT_EQ(chmod(kDisk, 0777), 0);
  ASSERT_OK(driver_.Hold(kJob, kUid));
  EXPECT_THAT(log_.text(), HasSubstr("/mnt/disk must belong to root, and be sticky"));
  EXPECT_TRUE(InJob([] { return Touch("/tmp/a"); }));
  EXPECT_FALSE(Exists("/tmp/a"));
  EXPECT_THAT(ListDirectory(kDisk), IsOkAndHolds(IsEmpty()));
}

TEST_F(LinuxBackendTest, TheDiagnosisFindsOnlyWhatIsWrong) {
  std::vector<std::string> failed;
  for (const auto& check :
       DiagnoseLinuxBackend({.directories = {{"/tmp", kDisk}, {"/dev/shm", "/mnt/absent"}}})) {
    if (!check.result.ok()) failed.emplace_back(check.result.message());
  }
  EXPECT_THAT(failed, ElementsAre(HasSubstr("mkdir -p /mnt/absent")));
}

}  // namespace
}  // namespace wireup::cncu
