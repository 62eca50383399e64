#include "common/log.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "testing/captured_log.h"

namespace wireup {
namespace {

TEST(LogTest, JoinsPiecesForTheSink) {
  const CapturedLog log;
  LogError("rank ", 17, " on ", std::string("nid00005"));
  EXPECT_EQ(log.text(), "error: rank 17 on nid00005\n");
}

TEST(LogTest, UsersTextCannotStartAnotherLine) {
  const CapturedLog log;
  LogInfo("a\nerror: forged\x1b[2J %s é");
  EXPECT_EQ(log.text(), "info: a\\x0aerror: forged\\x1b[2J %s é\n");
}

TEST(LogTest, DefaultSinkWritesAllButDebugToStandardError) {
  ::testing::internal::CaptureStderr();
  LogWarning("slow");
  LogDebug("detail");
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "log_test: warning: slow\n");
}

}  // namespace
}  // namespace wireup
