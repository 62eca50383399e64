#include "common/pack.h"

#include "absl/strings/escaping.h"
#include "testing/status_matchers.h"

namespace wireup {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::string OneOfEach() {
  PackWriter writer;
  writer.U8(1);
  writer.U16(10);
  writer.U32(1000);
  writer.Bool(true);
  writer.Time(1700000000);
  writer.Double(1.5);
  writer.Mem("\xaa\xbb");
  writer.Str("a");
  writer.Str("");
  writer.Str(std::nullopt);
  writer.U32Array({7, 8});
  writer.StrArray({"a", std::nullopt});
  return writer.bytes();
}

TEST(PackTest, WritesSlurmsBytes) {
  EXPECT_EQ(absl::BytesToHexString(OneOfEach()),
            "01000a000003e801000000006553f1004136e3600000000000000002aabb"
            "000000026100000000010000000000"
            "000000020000000700000008"
            "0000000200000002610000000000");
}

TEST(PackTest, ReadsWhatItWrote) {
  const std::string bytes = OneOfEach();
  PackReader reader(bytes);
  EXPECT_EQ(reader.U8(), 1);
  EXPECT_EQ(reader.U16(), 10);
  EXPECT_EQ(reader.U32(), 1000U);
  EXPECT_TRUE(reader.Bool());
  EXPECT_EQ(reader.Time(), 1700000000);
  EXPECT_EQ(reader.Double(), 1.5);
  EXPECT_EQ(reader.Mem(), "\xaa\xbb");
  EXPECT_EQ(reader.Str(), "a");
  EXPECT_EQ(reader.Str(), "");
  EXPECT_EQ(reader.Str(), std::nullopt);
  EXPECT_THAT(reader.U32Array(), ElementsAre(7, 8));
  EXPECT_THAT(reader.StrArray(), ElementsAre("a", std::nullopt));
  EXPECT_OK(reader.Finish());
}

TEST(PackTest, AFailedReadFailsAllLaterOnes) {
  PackReader reader("\x01\x02\x03");
  EXPECT_EQ(reader.U32(), 0U);
  EXPECT_EQ(reader.U8(), 0);
  reader.Fail("a later complaint");
  EXPECT_THAT(reader.Finish(), FailsWith("4 bytes needed, 3 left (at byte 0)"));
}

TEST(PackTest, RefusesCountsAndLengthsBeyondTheBytesLeft) {
  const std::string huge = "\x3f\xff\xff\xff and little more";
  PackReader numbers(huge);
  EXPECT_THAT(numbers.U64Array(), IsEmpty());
  EXPECT_THAT(numbers.status(), FailsWith("1073741823 elements announced"));
  PackReader strings(huge);
  EXPECT_THAT(strings.StrArray(), IsEmpty());
  EXPECT_FALSE(strings.ok());
  PackReader mem(huge);
  EXPECT_THAT(mem.Mem(), IsEmpty());
  EXPECT_THAT(mem.status(), FailsWith("truncated"));
}

TEST(PackTest, RefusesAStringWithoutItsZero) {
  PackReader reader(absl::string_view("\0\0\0\2ab", 6));
  EXPECT_EQ(reader.Str(), std::nullopt);
  EXPECT_THAT(reader.status(), FailsWith("closing zero"));
}

TEST(PackTest, FinishReportsBytesLeftOver) {
  PackReader reader("ab");
  reader.U8();
  EXPECT_THAT(reader.Finish(), FailsWith("1 unexpected bytes"));
}

TEST(PackTest, ReportsAFullBuffer) {
  PackWriter writer(/*max_bytes=*/5);
  writer.U32(1);
  writer.U16(2);
  writer.U8(3);
  EXPECT_THAT(std::move(writer).Finish(), FailsWith("exceeds 5 bytes"));
}

}  // namespace
}  // namespace wireup
