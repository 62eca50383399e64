#include "pmi2/run/message_lines.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace wireup::pmi2run {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

TEST(MessageLinesTest, MessagesSurviveTheMixingOfTheirLines) {
  const std::string large(2000, '\n');
  const std::vector<std::string> lines = absl::StrSplit(EncodeLines(7, large), '\n');
  ASSERT_EQ(lines.size(), 4);
  std::vector<std::pair<uint32_t, std::string>> messages;
  std::string other;
  LineDecoder decoder(
      [&](uint32_t sender, const std::string& text) { messages.emplace_back(sender, text); },
      [&](absl::string_view line) { absl::StrAppend(&other, line); });
  for (const char byte :
       absl::StrCat(lines[0], "\nprolog\n", EncodeLines(2, ""), lines[1], "\n", lines[2], "\n")) {
    ASSERT_TRUE(decoder.Append({&byte, 1}).ok());
  }
  EXPECT_THAT(messages, ElementsAre(Pair(2, ""), Pair(7, large)));
  EXPECT_EQ(other, "prolog\n");
}

}  // namespace
}  // namespace wireup::pmi2run
