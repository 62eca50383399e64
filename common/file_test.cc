#include "common/file.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <set>
#include <thread>

#include "common/clock.h"
#include "common/remove_tree.h"
#include "common/state_file.h"
#include "testing/status_matchers.h"
#include "testing/temp_directory.h"

namespace wireup {
namespace {

using ::testing::AnyOf;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr size_t kAnySize = 1 << 20;

mode_t ModeOf(const std::string& path) {
  struct stat info = {};
  return stat(path.c_str(), &info) == 0 ? info.st_mode & 07777 : 0;
}

// Runs `body` in a child, and kills that as it enters or leaves a system call for the `stop`th
// time. False if it finished first.
bool KillAtSystemCall(int stop, const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(1);
    raise(SIGSTOP);
    body();
    _exit(0);
  }
  int status = 0;
  for (; waitpid(child, &status, 0) == child && WIFSTOPPED(status); --stop) {
    if (stop == 0) {
      kill(child, SIGKILL);
    } else {
      ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
    }
  }
  return WIFSIGNALED(status);
}

class FileTest : public ::testing::Test {
 protected:
  TempDirectory directory_;
  const std::string path_ = directory_.Path("file");
};

TEST_F(FileTest, ReadsUpToTheLimitAndNoMore) {
  directory_.Write("file", "12345");
  EXPECT_THAT(ReadFile(path_, 5), IsOkAndHolds("12345"));
  EXPECT_THAT(ReadFile(path_, 4), FailsWith(path_ + " is larger than 4 bytes"));
  EXPECT_THAT(ReadFile("/proc/self/status", 4), HasCode(absl::StatusCode::kOutOfRange));
}

TEST_F(FileTest, OnlyAMissingFileIsNotFound) {
  EXPECT_THAT(ReadFile(path_, kAnySize), HasCode(absl::StatusCode::kNotFound));
  ASSERT_EQ(mkfifo(path_.c_str(), 0600), 0);
  EXPECT_THAT(ReadFile(path_, kAnySize), FailsWith("not a regular file"));
  EXPECT_THAT(ReadFile(directory_.path(), kAnySize), FailsWith("not a regular file"));
}

TEST_F(FileTest, AWriterKilledAtAnyPointLeavesTheOldFileOrTheNew) {
  std::set<std::string> outcomes;
  bool killed = true;
  for (int stop = 0; killed; ++stop) {
    ASSERT_OK(ReplaceFile(path_, "the old contents"));
    killed = KillAtSystemCall(stop, [&] { ReplaceFile(path_, "new").IgnoreError(); });
    ASSERT_OK_AND_ASSIGN(const std::string contents, ReadFile(path_, kAnySize));
    if (killed) outcomes.insert(contents);
  }
  EXPECT_THAT(outcomes, ElementsAre("new", "the old contents"));
  EXPECT_THAT(ListDirectory(directory_.path()), IsOkAndHolds(ElementsAre("file")));
  EXPECT_EQ(ModeOf(path_), 0600);
}

TEST_F(FileTest, AWriteThatDoesNotFitKeepsTheOldFile) {
  ASSERT_OK(ReplaceFile(path_, "old"));
  rlimit limit = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
  const rlimit tight = {.rlim_cur = 8, .rlim_max = limit.rlim_max};
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const absl::Status status = ReplaceFile(path_, "more than eight bytes");
  setrlimit(RLIMIT_FSIZE, &limit);
  EXPECT_THAT(status, FailsWith("cannot save " + path_));
  EXPECT_THAT(ReadFile(path_, kAnySize), IsOkAndHolds("old"));
  EXPECT_THAT(ListDirectory(directory_.path()), IsOkAndHolds(ElementsAre("file")));
}

TEST_F(FileTest, ConcurrentWritersDoNotMix) {
  const std::string left(5000, 'l');
  const std::string right(50, 'r');
  const auto write = [&](const std::string& contents) {
    for (int round = 0; round < 20; ++round) {
      EXPECT_OK(ReplaceFile(path_, contents));
      EXPECT_THAT(ReadFile(path_, kAnySize), IsOkAndHolds(AnyOf(left, right)));
    }
  };
  const std::jthread other(write, left);
  write(right);
}

TEST_F(FileTest, ALockExcludesOthersUntilItGoes) {
  {
    ASSERT_OK_AND_ASSIGN(const FileLock lock, FileLock::Acquire(path_));
    EXPECT_THAT(FileLock::TryAcquire(path_), HasCode(absl::StatusCode::kUnavailable));
  }
  EXPECT_OK(FileLock::TryAcquire(path_));
}

TEST_F(FileTest, MakesDirectoriesWhateverTheUmask) {
  const mode_t previous = umask(077);
  EXPECT_OK(MakeDirectories(directory_.Path("a/b/")));
  umask(previous);
  EXPECT_EQ(ModeOf(directory_.Path("a")), 0755);
  EXPECT_EQ(ModeOf(directory_.Path("a/b")), 0755);
  EXPECT_THAT(MakeDirectories(directory_.Write("file", "") + "/c"), FailsWith(path_));
}

TEST(ParentDirectoryTest, GoesByTheText) {
  EXPECT_EQ(ParentDirectory("/a/b"), "/a");
  EXPECT_EQ(ParentDirectory("/a"), "/");
  EXPECT_EQ(ParentDirectory("a"), ".");
}

TEST(StateFileTest, KeepsItsBytes) {
  using std::string_literals::operator""s;
  const std::string stored = "WIREUP\r\n\0\0\0\4\0\0\0\1\0\0\0\2kindhi\x4e\x03\x3c\xcd"s;
  EXPECT_EQ(EncodeState({.kind = "kind", .version = 1}, "hi"), stored);
  ASSERT_OK_AND_ASSIGN(const StateEnvelope envelope, DecodeState(stored));
  EXPECT_EQ(envelope.kind, "kind");
  EXPECT_EQ(envelope.version, 1);
  EXPECT_EQ(envelope.payload, "hi");
}

TEST(StateFileTest, NoticesEveryCutAndEveryFlippedBit) {
  const std::string whole = EncodeState({.kind = "kind"}, "payload");
  EXPECT_THAT(DecodeState(whole + "x"), HasCode(absl::StatusCode::kDataLoss));
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THAT(DecodeState(whole.substr(0, at)), HasCode(absl::StatusCode::kDataLoss));
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = whole;
      damaged[at] = static_cast<char>(damaged[at] ^ (1 << bit));
      EXPECT_THAT(DecodeState(damaged), HasCode(absl::StatusCode::kDataLoss));
    }
  }
}

// Mount points need root: the linux backend's test has those.
class RemoveTreeTest : public FileTest {
 protected:
  const std::string tree_ = directory_.Path("tree");
  RemovedCounts counts_;
};

TEST_F(RemoveTreeTest, CountsWhatWentAndALinkedFileOnce) {
  const std::string file = directory_.Write("tree/a/b/file", std::string(65536, 'x'));
  ASSERT_EQ(link(file.c_str(), (tree_ + "/odd\nname").c_str()), 0);
  ASSERT_EQ(mkfifo((tree_ + "/fifo").c_str(), 0), 0);
  struct stat info = {};
  ASSERT_EQ(stat(file.c_str(), &info), 0);
  EXPECT_OK(RemoveTree(tree_ + "/", &counts_));
  EXPECT_EQ(counts_.files, 3);
  EXPECT_EQ(counts_.directories, 3);
  EXPECT_EQ(counts_.bytes, info.st_blocks * 512);
  EXPECT_THAT(ListDirectory(directory_.path()), IsOkAndHolds(IsEmpty()));
  EXPECT_OK(RemoveTree(tree_));
}

TEST_F(RemoveTreeTest, SaysHowManyFilesItDidNotMeasure) {
  for (uint64_t index = 0; index < kMaxMeasuredFiles + 3; ++index) {
    directory_.Write(absl::StrCat("tree/", index), "");
  }
  EXPECT_OK(RemoveTree(tree_, &counts_));
  EXPECT_EQ(counts_.files, kMaxMeasuredFiles + 3);
  EXPECT_EQ(counts_.unmeasured_files, 3);
}

TEST_F(RemoveTreeTest, FollowsNoLink) {
  const std::string kept = directory_.Write("outside/kept", "kept");
  ASSERT_OK(MakeDirectories(tree_));
  ASSERT_EQ(symlink("../outside", (tree_ + "/inner").c_str()), 0);
  ASSERT_EQ(symlink("outside", path_.c_str()), 0);
  EXPECT_OK(RemoveTree(tree_));
  EXPECT_OK(RemoveTree(path_ + "/"));
  EXPECT_THAT(ListDirectory(directory_.path()), IsOkAndHolds(ElementsAre("outside")));
  EXPECT_THAT(ReadFile(kept, kAnySize), IsOkAndHolds("kept"));
}

TEST_F(RemoveTreeTest, GoesDeeperThanAnyPathAndWiderThanOneRead) {
  constexpr int kCount = 3000;
  ASSERT_OK(MakeDirectories(tree_));
  const UniqueFd top(open(tree_.c_str(), O_RDONLY));
  UniqueFd level(dup(top.get()));
  for (int index = 0; index < kCount; ++index) {
    ASSERT_EQ(mknodat(top.get(), absl::StrCat("file-", index).c_str(), S_IFREG, 0), 0);
    ASSERT_EQ(mkdirat(level.get(), "deeper", 0700), 0);
    level.reset(openat(level.get(), "deeper", O_RDONLY));
  }
  level.reset();
  EXPECT_OK(EmptyDirectory(top.get(), &counts_));
  EXPECT_EQ(counts_.files, kCount);
  EXPECT_EQ(counts_.directories, kCount);
  EXPECT_THAT(ListDirectory(tree_), IsOkAndHolds(IsEmpty()));
}

TEST_F(RemoveTreeTest, RefusesAPathThatEndsInNoName) {
  directory_.Write("tree/inner/file", "");
  for (const std::string& path : {std::string(), tree_ + "/.", tree_ + "/inner/../"}) {
    EXPECT_THAT(RemoveTree(path), FailsWith("refusing"));
  }
}

TEST(ClockTest, SleepsAtLeastAsLongAsAsked) {
  Clock& clock = Clock::Real();
  const absl::Duration start = clock.Monotonic();
  clock.Sleep(absl::Milliseconds(2));
  EXPECT_GE(clock.Monotonic() - start, absl::Milliseconds(2));
  EXPECT_NEAR(absl::ToUnixSeconds(clock.Now()), time(nullptr), 3600);
}

}  // namespace
}  // namespace wireup
