#include "common/hostlist.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/status.h"

namespace wireup {
namespace {

constexpr absl::string_view kDigits = "0123456789";
constexpr absl::string_view kSeparators = ", \t";

// The numbers from `low` to `high`, each padded with zeros to `width`.
struct Span {
  uint64_t low;
  uint64_t high;
  size_t width;
};

// Some text, and the bracket after it.
struct Bracket {
  absl::string_view prefix;
  std::vector<Span> spans;
  size_t count = 0;
};

std::optional<uint64_t> ParseNumber(absl::string_view digits) {
  uint64_t number = 0;
  if (digits.find_first_not_of(kDigits) != absl::string_view::npos) return std::nullopt;
  if (!absl::SimpleAtoi(digits, &number)) return std::nullopt;
  return number;
}

std::string Padded(uint64_t number, size_t width) {
  std::string digits = absl::StrCat(number);
  if (digits.size() < width) digits.insert(0, width - digits.size(), '0');
  return digits;
}

absl::StatusOr<Span> ParseSpan(absl::string_view text) {
  const size_t dash = text.find('-');
  const absl::string_view low_digits = text.substr(0, dash);
  const std::optional<uint64_t> low = ParseNumber(low_digits);
  const std::optional<uint64_t> high =
      dash == absl::string_view::npos ? low : ParseNumber(text.substr(dash + 1));
  if (!low || !high || *low > *high) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", text.substr(0, kMaxHostNameBytes), "\" is not a number or a range"));
  }
  if (*high - *low >= kMaxHostsInSpan) {
    return absl::InvalidArgumentError(
        absl::StrCat("a range holds more than ", kMaxHostsInSpan, " names"));
  }
  return Span{*low, *high, low_digits.size()};
}

// Removes one item from the front of `list`, and appends its names to `hosts`.
absl::Status ExpandItem(absl::string_view& list, size_t max_hosts,
                        std::vector<std::string>& hosts) {
  const auto too_many = [&] {
    return absl::OutOfRangeError(absl::StrCat("more than ", max_hosts, " names"));
  };
  const size_t room = max_hosts - hosts.size();
  std::vector<Bracket> brackets;
  absl::string_view suffix;
  size_t count = 1;
  size_t longest = 0;
  while (true) {
    suffix = list.substr(0, list.find_first_of(", \t[]"));
    list.remove_prefix(suffix.size());
    longest += suffix.size();
    if (longest > kMaxHostNameBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("a name is longer than ", kMaxHostNameBytes, " bytes"));
    }
    if (list.empty() || kSeparators.find(list.front()) != absl::string_view::npos) break;
    const size_t close = list.find(']');
    if (close == 0 || close == absl::string_view::npos) {
      return absl::InvalidArgumentError("the brackets do not match");
    }
    Bracket& bracket = brackets.emplace_back(Bracket{.prefix = suffix});
    size_t widest = 0;
    for (const absl::string_view text : absl::StrSplit(list.substr(1, close - 1), ',')) {
      ASSIGN_OR_RETURN(const Span span, ParseSpan(text));
      bracket.spans.push_back(span);
      bracket.count += span.high - span.low + 1;
      if (bracket.count > room / count) return too_many();
      widest = std::max({widest, span.width, absl::AlphaNum(span.high).size()});
    }
    count *= bracket.count;
    longest += widest;
    list.remove_prefix(close + 1);
  }
  if (count > room) return too_many();

  std::vector<std::string> names = {""};
  for (const Bracket& bracket : brackets) {
    std::vector<std::string> longer;
    longer.reserve(names.size() * bracket.count);
    for (const std::string& name : names) {
      for (const Span& span : bracket.spans) {
        for (uint64_t i = 0; i <= span.high - span.low; ++i) {
          longer.push_back(absl::StrCat(name, bracket.prefix, Padded(span.low + i, span.width)));
        }
      }
    }
    names = std::move(longer);
  }
  for (std::string& name : names) {
    absl::StrAppend(&name, suffix);
    hosts.push_back(std::move(name));
  }
  return absl::OkStatus();
}

struct SplitName {
  absl::string_view prefix;
  absl::string_view digits;
};

SplitName Split(absl::string_view name) {
  const size_t prefix_size = name.find_last_not_of(kDigits) + 1;  // npos + 1 is 0.
  return {name.substr(0, prefix_size), name.substr(prefix_size)};
}

// Removes a number or one other character from `text`, and returns what to order it by.
std::tuple<unsigned char, size_t, absl::string_view> TakeSortKey(absl::string_view& text) {
  const absl::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  if (digits.empty()) {
    const auto character = static_cast<unsigned char>(text.front());
    text.remove_prefix(1);
    return {character, 0, {}};
  }
  text.remove_prefix(digits.size());
  const absl::string_view value =
      digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
  return {'0', value.size(), value};
}

bool HostLess(const std::string& left_name, const std::string& right_name) {
  const SplitName left = Split(left_name);
  const SplitName right = Split(right_name);
  if (left.prefix == right.prefix) {
    return std::pair(left.digits.size(), left.digits) <
           std::pair(right.digits.size(), right.digits);
  }
  absl::string_view left_rest = left.prefix;
  absl::string_view right_rest = right.prefix;
  while (!left_rest.empty() && !right_rest.empty()) {
    const auto left_key = TakeSortKey(left_rest);
    const auto right_key = TakeSortKey(right_rest);
    if (left_key != right_key) return left_key < right_key;
  }
  if (left_rest.empty() != right_rest.empty()) return left_rest.empty();
  return left.prefix < right.prefix;
}

// Removes the leading names that share a prefix and end in a number, and returns the numbers.
std::vector<Span> TakeSpans(absl::Span<const std::string>& hosts, absl::string_view prefix) {
  std::vector<Span> spans;
  for (; !hosts.empty(); hosts.remove_prefix(1)) {
    const SplitName name = Split(hosts.front());
    const std::optional<uint64_t> number = ParseNumber(name.digits);
    if (!number || name.prefix != prefix) break;
    Span* last = spans.empty() ? nullptr : &spans.back();
    if (last != nullptr && *number > 0 && *number - 1 == last->high &&
        *number - last->low < kMaxHostsInSpan && Padded(*number, last->width) == name.digits) {
      last->high = *number;
    } else {
      spans.push_back({*number, *number, name.digits.size()});
    }
  }
  return spans;
}

void AppendSpan(std::string* out, const Span& span) {
  absl::StrAppend(out, Padded(span.low, span.width));
  if (span.high != span.low) absl::StrAppend(out, "-", Padded(span.high, span.width));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ExpandHostlist(absl::string_view list, size_t max_hosts) {
  std::vector<std::string> hosts;
  while (true) {
    list.remove_prefix(std::min(list.find_first_not_of(kSeparators), list.size()));
    if (list.empty()) return hosts;
    const absl::string_view excerpt = list.substr(0, kMaxHostNameBytes);
    RETURN_IF_ERROR(WithContext(ExpandItem(list, max_hosts, hosts), "hostlist \"", excerpt, "\""));
  }
}

std::string RangedHostlist(absl::Span<const std::string> hosts) {
  std::vector<std::string> items;
  while (!hosts.empty()) {
    const std::string& first = hosts.front();
    const absl::string_view prefix = Split(first).prefix;
    const size_t before = hosts.size();
    const std::vector<Span> spans = TakeSpans(hosts, prefix);
    if (spans.empty()) hosts.remove_prefix(1);
    if (before - hosts.size() == 1) {
      items.push_back(first);
    } else {
      items.push_back(absl::StrCat(prefix, "[", absl::StrJoin(spans, ",", AppendSpan), "]"));
    }
  }
  return absl::StrJoin(items, ",");
}

void SortHosts(std::vector<std::string>& hosts) { std::sort(hosts.begin(), hosts.end(), HostLess); }

void UniqHosts(std::vector<std::string>& hosts) {
  SortHosts(hosts);
  hosts.erase(std::unique(hosts.begin(), hosts.end()), hosts.end());
}

size_t CountHosts(const char* hostlist) {
  const auto hosts = ExpandHostlist(absl::NullSafeStringView(hostlist));
  return hosts.ok() ? hosts->size() : 0;
}

}  // namespace wireup
