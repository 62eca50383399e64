#include "drivers/openings.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/edit_distance.h"
#include "common/status.h"

namespace wireup {
namespace {

// "open" is so short that two changed letters make other words.
absl::Status CheckSpelling(absl::string_view name) {
  const std::string word = absl::AsciiStrToLower(name.substr(0, 40));
  const bool near_open =
      EditDistance(word, "open") == 1 || std::ranges::is_permutation(word, std::string("open"));
  const char* nearest = EditDistance(word, "publish") <= 2 ? "publish"
                        : near_open                        ? "open"
                                                           : nullptr;
  if (nearest == nullptr || word == nearest) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("--network: unknown word \"", word, "\"; the nearest is ", nearest));
}

}  // namespace

void Openings::Add(const Openings& more) {
  all |= more.all;
  std::vector<NumberRange> both = std::exchange(ports, {});
  both.insert(both.end(), more.ports.begin(), more.ports.end());
  std::ranges::sort(both, {}, &NumberRange::first);
  for (const NumberRange& range : both) {
    if (ports.empty() || range.first > ports.back().last + 1) ports.push_back(range);
    ports.back().last = std::max(ports.back().last, range.last);
  }
}

std::string Openings::text() const {
  if (all) return "all";
  return ports.empty() ? "none" : FormatRanges(ports);
}

absl::StatusOr<Openings> ParseOpenings(absl::string_view network) {
  Openings openings;
  bool in_ports = false;
  for (absl::string_view word : absl::StrSplit(network, ',', absl::SkipWhitespace())) {
    word = absl::StripAsciiWhitespace(word);
    const std::pair<absl::string_view, absl::string_view> pair =
        absl::StrSplit(word, absl::MaxSplits('=', 1));
    // "publish=80,443" means two ports.
    const bool continues = in_ports && absl::ascii_isdigit(word.front());
    in_ports = continues || absl::EqualsIgnoreCase(pair.first, "publish");
    openings.all |= absl::EqualsIgnoreCase(word, "open");
    RETURN_IF_ERROR(CheckSpelling(pair.first));
    if (!in_ports) continue;

    const auto ports = ParseRanges(continues ? word : pair.second, 1, UINT16_MAX);
    if (!ports || ports->empty()) {
      return absl::InvalidArgumentError(absl::StrCat("--network: \"", word.substr(0, 40),
                                                     "\" names no port from 1 to 65535. Write ",
                                                     "publish=8888 or publish=8000-8003"));
    }
    openings.Add({.ports = *ports});
    if (openings.ports.size() > kMaxPublishedRanges) {
      return absl::OutOfRangeError(
          absl::StrCat("--network publishes more than ", kMaxPublishedRanges, " ranges of ports"));
    }
  }
  return openings;
}

}  // namespace wireup
