#include "drivers/job_firewall/old_records.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "common/file.h"
#include "drivers/job_firewall/old_record.pb.h"
#include "testing/status_matchers.h"

namespace wireup::job_firewall {
namespace {

using ::testing::HasSubstr;

TEST(OldRecordTest, Version1OpensWholeAndALaterOneIsRefused) {
  ASSERT_OK_AND_ASSIGN(const std::string bytes,
                       ReadFile("drivers/job_firewall/testdata/version_1.guard", 4096));
  proto::Guard record;
  ASSERT_OK(ParseState(bytes, kOldRecordFormat, record));
  EXPECT_EQ(EncodeState(kOldRecordFormat, record.SerializeAsString()), bytes);
  ASSERT_OK_AND_ASSIGN(const Report report, DescribeOldRecord(bytes));
  EXPECT_THAT(ReportAsText(report), HasSubstr("8000-8003,8888"));
  EXPECT_THAT(ReportAsText(report), HasSubstr("10.1.0.2,fd00:2::2"));

  EXPECT_THAT(
      DescribeOldRecord(EncodeState({kOldRecordFormat.kind, 2}, record.SerializeAsString())),
      HasCode(absl::StatusCode::kFailedPrecondition));
}

}  // namespace
}  // namespace wireup::job_firewall
