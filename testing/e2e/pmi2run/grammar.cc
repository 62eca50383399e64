#include "testing/e2e/pmi2run/grammar.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace wireup::e2e {

Grammar::Grammar(const std::vector<std::string>& rules) {
  for (const std::string& rule : rules) {
    const std::pair<std::string, std::string> sides =
        absl::StrSplit(rule, absl::MaxSplits(" =", 1));
    for (const absl::string_view choice : absl::StrSplit(sides.second, '|')) {
      choices_[sides.first].emplace_back(absl::StripAsciiWhitespace(choice));
    }
  }
}

std::string Grammar::Expand(const std::string& name, std::mt19937& random) const {
  const std::vector<std::string>& choices = choices_.at(name);
  std::string text = choices[random() % choices.size()];
  for (size_t start = 0; (start = text.find('<')) != text.npos;) {
    const size_t length = text.find('>', start) - start - 1;
    text.replace(start, length + 2, Expand(text.substr(start + 1, length), random));
  }
  absl::RemoveExtraAsciiWhitespace(&text);
  return text;
}

}  // namespace wireup::e2e
