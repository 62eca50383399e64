#include "drivers/guard/refusal_log.h"

#include <gtest/gtest.h>

#include <string>

#include "drivers/guard/link.h"
#include "testing/status_matchers.h"
#include "testing/temp_directory.h"

namespace wireup::guard {
namespace {

proto::Refusal Refusal(uid_t owner, uint32_t job_id, uint32_t port) {
  proto::Refusal refusal;
  refusal.set_owner(owner);
  refusal.set_job_id(job_id);
  refusal.set_port(port);
  refusal.set_caller_address(std::string(16, 'a'));
  refusal.set_reason(std::string(1000, 'r'));
  refusal.set_time(1000);
  refusal.set_count(1);
  return refusal;
}

proto::Refusals Find(const RefusalLog& log, uid_t owner, uint32_t job_id) {
  proto::Message::RefusalsQuery query;
  query.set_owner(owner);
  query.add_job_ids(job_id);
  return log.Find(query);
}

TEST(RefusalLogTest, AFloodAgainstOneUserFitsADatagramAndCostsAnotherNothing) {
  const TempDirectory directory;
  RefusalLog log(directory.Path("refusals"));
  log.Add(Refusal(1, 7, 80));
  log.Add(Refusal(1, 7, 80));
  for (uint32_t port = 1; port <= 1000; ++port) log.Add(Refusal(2, 8, port));

  ASSERT_EQ(Find(log, 1, 7).refusals_size(), 1);
  EXPECT_EQ(Find(log, 1, 7).refusals(0).count(), 2);
  EXPECT_EQ(Find(log, 1, 8).refusals_size(), 0);
  EXPECT_EQ(log.CountOf(8), 1000);
  proto::Message reply;
  *reply.mutable_refusals() = Find(log, 2, 8);
  EXPECT_EQ(reply.refusals().refusals_size(), RefusalLog::kMaxForUser);
  EXPECT_LT(Encode(reply).size(), 65000);
}

TEST(RefusalLogTest, OutlivesTheServiceForADay) {
  const TempDirectory directory;
  const std::string path = directory.Path("refusals");
  RefusalLog log(path);
  log.Add(Refusal(1, 7, 80));
  ASSERT_OK(log.Save(1000 + RefusalLog::kKeepSeconds));
  EXPECT_EQ(Find(RefusalLog(path), 1, 7).refusals_size(), 1);
  EXPECT_EQ(RefusalLog(path).CountOf(7), 1);
  ASSERT_OK(log.Save(1001 + RefusalLog::kKeepSeconds));
  EXPECT_EQ(Find(RefusalLog(path), 1, 7).refusals_size(), 0);
  EXPECT_EQ(RefusalLog(path).CountOf(7), 0);
}

}  // namespace
}  // namespace wireup::guard
