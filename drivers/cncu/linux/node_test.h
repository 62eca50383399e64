// The fixture for tests on the real kernel. Each has its own mounts and IPC objects for a node.

#ifndef WIREUP_DRIVERS_CNCU_LINUX_NODE_TEST_H_
#define WIREUP_DRIVERS_CNCU_LINUX_NODE_TEST_H_

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <string>
#include <vector>

#include "common/file.h"
#include "drivers/cncu/driver.h"
#include "testing/captured_log.h"
#include "testing/status_matchers.h"

namespace wireup::cncu {

inline constexpr uint32_t kJob = 7;
inline constexpr uid_t kUid = 61001;
inline constexpr char kDisk[] = "/mnt/disk";

inline bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }
inline bool Touch(const std::string& path) { return mknod(path.c_str(), S_IFREG | 0644, 0) == 0; }
inline bool MountTmpfs(const std::string& path, int flags = 0) {
  return MakeDirectories(path).ok() && mount("test", path.c_str(), "tmpfs", flags, "mode=755") == 0;
}
inline std::string Mounts() { return ReadFile("/proc/self/mounts", 1 << 20).value_or(""); }

inline int StatusOfChild(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

class NodeTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(unshare(CLONE_NEWNS | CLONE_NEWIPC), 0);
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    for (const char* path : {"/mnt", "/run", "/tmp", "/dev", "/dev/shm"}) {
      ASSERT_TRUE(MountTmpfs(path));
    }
    ASSERT_TRUE(chmod("/tmp", 01777) == 0 && chmod("/dev/shm", 01777) == 0);
    // As systemd has it.
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_SHARED, nullptr), 0);
    ASSERT_OK(MakeDirectories(kDisk));
    Open("/mnt/spool");
  }

  void Open(const std::string& spool, const std::vector<std::string>& scheduler_paths = {}) {
    driver_.Open({.state_directory = spool,
                  .settings_path = "/mnt/wireup.conf",
                  .node_name = "n1",
                  .scheduler_paths = scheduler_paths});
  }

  static void Configure(absl::string_view text) {
    ASSERT_OK(ReplaceFile("/mnt/wireup.conf", text));
  }

  // Makes a container that nobody holds.
  absl::Status Make(uint32_t job_id = kJob) {
    absl::Status status = driver_.Hold(job_id, kUid);
    driver_.Release(job_id);
    return status;
  }

  pid_t StartInJob(const std::function<bool()>& body, Joiner joiner = Joiner::kJob) {
    const pid_t child = fork();
    if (child == 0) _exit(driver_.Join({.job_id = kJob, .joiner = joiner}).ok() && body() ? 0 : 1);
    return child;
  }

  bool InJob(const std::function<bool()>& body, Joiner joiner = Joiner::kJob) {
    return StatusOfChild(StartInJob(body, joiner)) == 0;
  }

  // Returns once the child has run `prepare` and stopped itself.
  pid_t LingerInJob(const std::function<bool()>& prepare) {
    const pid_t child = StartInJob([&] { return prepare() && raise(SIGSTOP) == 0; });
    int status = 0;
    waitpid(child, &status, WUNTRACED);
    EXPECT_TRUE(WIFSTOPPED(status));
    return child;
  }

  CapturedLog log_;
  CncuDriver driver_{Clock::Real()};
};

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_LINUX_NODE_TEST_H_
