#include "common/report.h"

#include "gtest/gtest.h"

namespace wireup {
namespace {

Report Sample() {
  return {.format = "sample",
          .fields = {{"count", uint8_t{7}}, {"live", true}},
          .tables = {{"steps", {"name", "key"}, {{"a\n\"é\xff", -1}, {"", 20}}}, {"jobs", {"id"}}}};
}

TEST(ReportTest, TextAlignsColumnsAndEscapesControlCharacters) {
  EXPECT_EQ(ReportAsText(Sample()),
            "format: sample\ncount: 7\nlive: true\n\n"
            "steps:\n"
            "  NAME       KEY\n"
            "  a\\x0a\"é\xff  -1\n"
            "  -          20\n\n"
            "jobs: none\n");
}

}  // namespace
}  // namespace wireup
