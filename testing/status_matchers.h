// GoogleTest matchers for absl::Status and absl::StatusOr.

#ifndef WIREUP_TESTING_STATUS_MATCHERS_H_
#define WIREUP_TESTING_STATUS_MATCHERS_H_

#include <string>
#include <utility>

#include "common/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace wireup {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }

template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P(IsOkAndHolds, matcher, "") {
  if (arg.ok()) return ::testing::ExplainMatchResult(matcher, *arg, result_listener);
  *result_listener << "which is " << arg.status();
  return false;
}

// Any error whose message contains `text`.
MATCHER_P(FailsWith, text, "") {
  const absl::Status& status = StatusOf(arg);
  *result_listener << "which is " << status;
  return !status.ok() && status.message().find(text) != std::string::npos;
}

MATCHER_P(HasCode, code, "") {
  *result_listener << "which is " << StatusOf(arg);
  return StatusOf(arg).code() == code;
}

}  // namespace wireup

#define EXPECT_OK(expression) EXPECT_EQ(::wireup::StatusOf(expression), absl::OkStatus())
#define ASSERT_OK(expression) ASSERT_EQ(::wireup::StatusOf(expression), absl::OkStatus())

#define ASSERT_OK_AND_ASSIGN(target, expression) \
  WIREUP_ASSERT_OK_AND_ASSIGN(WIREUP_CONCAT(wireup_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define WIREUP_ASSERT_OK_AND_ASSIGN(result, target, expression) \
  auto result = (expression);                                   \
  ASSERT_OK(result);                                            \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#endif  // WIREUP_TESTING_STATUS_MATCHERS_H_
