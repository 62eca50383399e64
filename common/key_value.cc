#include "common/key_value.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/file.h"
#include "common/status.h"

namespace wireup {
namespace {

constexpr absl::string_view kSpace = " \t\v\f";
constexpr absl::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr absl::string_view kNoBreakSpace = "\xc2\xa0";
// Short lines take far more memory than their bytes. A line that cannot be parsed counts too.
constexpr size_t kMaxPairs = 1'000'000;

// The start of `text`, short enough for a message.
std::string Excerpt(absl::string_view text) {
  constexpr size_t kMaxBytes = 80;
  return absl::StrCat(text.substr(0, kMaxBytes), text.size() > kMaxBytes ? "..." : "");
}

absl::string_view Take(absl::string_view& text, size_t size) {
  const absl::string_view taken = text.substr(0, size);
  text.remove_prefix(taken.size());
  return taken;
}

void SkipSpace(absl::string_view& text) { Take(text, text.find_first_not_of(kSpace)); }

bool StartsWithSpace(absl::string_view text) {
  return !text.empty() && kSpace.find(text.front()) != absl::string_view::npos;
}

// Removes a line and those that continue it from `text`, and resolves comments and escapes.
std::string TakeLogicalLine(absl::string_view& text, int& line_number) {
  std::string result;
  bool continued = true;
  while (continued && !text.empty()) {
    absl::string_view line = Take(text, text.find_first_of("\r\n"));
    if (!absl::ConsumePrefix(&text, "\r\n")) Take(text, 1);
    ++line_number;
    continued = false;
    while (!line.empty() && line.front() != '#') {
      if (absl::ConsumePrefix(&line, "\\")) {
        const size_t next = line.find_first_not_of(kSpace);
        continued = next == absl::string_view::npos || (next > 0 && line[next] == '#');
        if (continued) break;
      }
      result += Take(line, 1).front();
    }
  }
  return result;
}

absl::StatusOr<KeyValue> TakePair(absl::string_view& line, bool lenient) {
  const std::string excerpt = Excerpt(line);
  const auto key_end = std::find_if_not(line.begin(), line.end(), [](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.';
  });
  KeyValue pair = {.key = std::string(Take(line, key_end - line.begin()))};
  SkipSpace(line);
  if (line.substr(0, 1).find_first_of("+-*/") == 0) line.remove_prefix(1);
  if (pair.key.empty() || !absl::ConsumePrefix(&line, "=")) {
    return absl::InvalidArgumentError(absl::StrCat("expected Key=Value, not \"", excerpt, "\""));
  }
  SkipSpace(line);
  if (absl::StartsWith(line, "\"")) {
    const size_t close = line.find('"', 1);
    if (close == absl::string_view::npos) {
      return absl::InvalidArgumentError(absl::StrCat(excerpt, ": the quote is not closed"));
    }
    if (close + 1 == line.size() || StartsWithSpace(line.substr(close + 1))) {
      pair.value = std::string(Take(line, close + 1).substr(1, close - 1));
      return pair;
    }
  }
  pair.value = std::string(Take(line, line.find_first_of(kSpace)));
  if (pair.value.empty() && !lenient) {
    return absl::InvalidArgumentError(absl::StrCat(excerpt, ": the value is missing"));
  }
  return pair;
}

class Parser {
 public:
  explicit Parser(const KeyValueOptions& options)
      : options_(options), cluster_name_(options.cluster_name) {}

  absl::Status ParseFile(const std::string& path) {
    ASSIGN_OR_RETURN(const std::string text, options_.read_file
                                                 ? options_.read_file(path)
                                                 : ReadFile(path, kMaxKeyValueBytes));
    return ParseText(text, path);
  }

  absl::Status ParseText(absl::string_view text, const std::string& path) {
    bytes_ += text.size();
    if (bytes_ > kMaxKeyValueBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ": the configuration exceeds ", kMaxKeyValueBytes >> 20, " MiB"));
    }
    if (text.find('\0') != absl::string_view::npos) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ": holds zero bytes; save it as plain UTF-8 text, not UTF-16"));
    }
    absl::ConsumePrefix(&text, kByteOrderMark);
    open_files_.push_back(path);
    absl::Status status;
    for (int line_number = 0; !text.empty() && status.ok();) {
      const std::string location = absl::StrCat(path, ":", line_number + 1);
      std::string line = TakeLogicalLine(text, line_number);
      // Text pasted from a web page has these. Slurm does not take them for spaces in its files.
      if (!options_.lenient) absl::StrReplaceAll({{kNoBreakSpace, " "}}, &line);
      const absl::Status result = ParseLine(line, location);
      if (pairs_ > kMaxPairs) {
        status = absl::InvalidArgumentError(
            absl::StrCat(location, ": the configuration has more than ", kMaxPairs, " settings"));
        break;
      }
      if (result.ok() || (options_.lenient && !options_.on_bad_line)) continue;
      status = absl::InvalidArgumentError(absl::StrCat(location, ": ", result.message()));
      if (options_.on_bad_line) {
        if (!lines_.empty() && lines_.back().front().location == location) lines_.pop_back();
        options_.on_bad_line(std::exchange(status, absl::OkStatus()));
      }
    }
    open_files_.pop_back();
    return status;
  }

  std::vector<KeyValueLine> TakeLines() { return std::move(lines_); }

 private:
  absl::Status ParseLine(absl::string_view line, const std::string& location) {
    constexpr absl::string_view kInclude = "Include";
    if (absl::StartsWithIgnoreCase(line, kInclude) &&
        StartsWithSpace(line.substr(kInclude.size()))) {
      ++pairs_;
      return Include(absl::StripAsciiWhitespace(line.substr(kInclude.size())));
    }
    SkipSpace(line);
    for (bool first = true; !line.empty() && ++pairs_ <= kMaxPairs; first = false) {
      if (!first && !options_.lenient && !IsRecord(lines_.back())) {
        return absl::InvalidArgumentError(absl::StrCat("unexpected \"", Excerpt(line),
                                                       "\" after the value of ",
                                                       Excerpt(lines_.back().front().key)));
      }
      ASSIGN_OR_RETURN(KeyValue pair, TakePair(line, options_.lenient));
      pair.location = location;
      if (pair.Is("ClusterName")) cluster_name_ = pair.value;
      if (first) lines_.emplace_back();
      lines_.back().push_back(std::move(pair));
      SkipSpace(line);
    }
    return absl::OkStatus();
  }

  bool IsRecord(const KeyValueLine& line) const {
    return std::any_of(options_.record_keys.begin(), options_.record_keys.end(),
                       [&](const std::string& key) { return line.front().Is(key); });
  }

  absl::Status Include(absl::string_view name) {
    constexpr size_t kMaxPathBytes = 4096;
    if (name.empty() || name.size() > kMaxPathBytes || cluster_name_.size() > kMaxPathBytes ||
        name.find_first_of(kSpace) != absl::string_view::npos) {
      return absl::InvalidArgumentError("Include takes one path");
    }
    if (absl::StrContains(name, "%c") && cluster_name_.empty()) {
      return absl::InvalidArgumentError("Include uses %c, but ClusterName is not set");
    }
    std::string path = absl::StrReplaceAll(name, {{"%c", absl::AsciiStrToLower(cluster_name_)}});
    if (path.front() != '/')
      path.insert(0, open_files_.back(), 0, open_files_.back().rfind('/') + 1);
    if (std::find(open_files_.begin(), open_files_.end(), path) != open_files_.end()) {
      return absl::InvalidArgumentError(absl::StrCat(path, " includes itself"));
    }
    if (open_files_.size() > kMaxIncludeDepth || ++included_files_ > kMaxIncludedFiles) {
      return absl::InvalidArgumentError(absl::StrCat("Include is limited to ", kMaxIncludeDepth,
                                                     " levels and ", kMaxIncludedFiles, " files"));
    }
    return ParseFile(path);
  }

  const KeyValueOptions& options_;
  std::string cluster_name_;
  std::vector<std::string> open_files_;
  size_t included_files_ = 0;
  size_t bytes_ = 0;
  size_t pairs_ = 0;
  std::vector<KeyValueLine> lines_;
};

// `text` with only what follows `marker` in the lines that start with it. Other lines are left
// empty, so that the numbers of the lines still hold.
std::string MarkedLines(absl::string_view text, absl::string_view marker) {
  std::string marked;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (absl::StartsWithIgnoreCase(line, marker) && StartsWithSpace(line.substr(marker.size()))) {
      absl::StrAppend(&marked, absl::StripAsciiWhitespace(line.substr(marker.size())));
    }
    marked += '\n';
  }
  return marked;
}

// Whether slurmd or sackd fills `directory` with what slurmctld sends.
bool IsConfiglessCache(absl::string_view directory) {
  return absl::EndsWith(directory, "/conf-cache") || directory == "/run/slurm/conf";
}

}  // namespace

bool KeyValue::Is(absl::string_view name) const { return absl::EqualsIgnoreCase(key, name); }

absl::Status KeyValue::Error(absl::string_view problem) const {
  return absl::InvalidArgumentError(
      absl::StrCat(location, ": ", Excerpt(key), "=", Excerpt(value), ": ", problem));
}

absl::StatusOr<uint64_t> KeyValue::AsUnsigned(uint64_t min, uint64_t max) const {
  const std::string lower = absl::AsciiStrToLower(value);
  if (lower == "unlimited" || lower == "infinite") return max;
  absl::string_view digits = lower;
  const uint64_t unit = absl::ConsumeSuffix(&digits, "k") ? 1024 : 1;
  int base = absl::StartsWith(digits, "0") ? 8 : 10;
  if (absl::ConsumePrefix(&digits, "0x")) base = 16;
  uint64_t number = 0;
  const char* const end = digits.data() + digits.size();
  const std::from_chars_result parsed = std::from_chars(digits.data(), end, number, base);
  if (parsed.ec != std::errc() || parsed.ptr != end || number > max / unit || number * unit < min) {
    return Error(absl::StrCat("expected a number from ", min, " to ", max));
  }
  return number * unit;
}

absl::StatusOr<bool> KeyValue::AsBool() const {
  const std::string word = absl::AsciiStrToLower(value);
  if (word == "yes" || word == "up" || word == "true" || word == "1") return true;
  if (word == "no" || word == "down" || word == "false" || word == "0") return false;
  return Error("expected yes or no");
}

absl::StatusOr<std::vector<KeyValueLine>> ReadKeyValueFile(const std::string& path,
                                                           const KeyValueOptions& options) {
  Parser parser(options);
  RETURN_IF_ERROR(parser.ParseFile(path));
  return parser.TakeLines();
}

absl::StatusOr<std::vector<KeyValueLine>> ParseKeyValueText(absl::string_view text,
                                                            const std::string& path,
                                                            const KeyValueOptions& options) {
  Parser parser(options);
  RETURN_IF_ERROR(parser.ParseText(text, path));
  return parser.TakeLines();
}

absl::StatusOr<std::vector<KeyValueLine>> ReadSiteFile(const std::string& path,
                                                       const KeyValueOptions& options) {
  const std::string directory = ParentDirectory(path);
  const std::string name = path.substr(path.rfind('/') + 1);
  const std::string slurm_conf = directory + "/slurm.conf";
  const absl::StatusOr<std::string> text = ReadFile(slurm_conf, kMaxKeyValueBytes);
  if (!absl::IsNotFound(text.status())) RETURN_IF_ERROR(text.status());

  Parser parser(options);
  const std::string marked = MarkedLines(text.value_or(""), "#@" + name);
  const bool has_marked = marked.find_first_not_of('\n') != std::string::npos;
  if (has_marked) RETURN_IF_ERROR(parser.ParseText(marked, slurm_conf));

  absl::Status status = parser.ParseFile(path);
  if (absl::IsNotFound(status) && IsConfiglessCache(directory)) {
    status = parser.ParseFile("/etc/slurm/" + name);
  }
  if (!has_marked || !absl::IsNotFound(status)) RETURN_IF_ERROR(status);
  return parser.TakeLines();
}

const KeyValue* FindKey(const KeyValueLine& line, absl::string_view key) {
  for (auto pair = line.rbegin(); pair != line.rend(); ++pair) {
    if (pair->Is(key)) return &*pair;
  }
  return nullptr;
}

const KeyValue* FindKey(const std::vector<KeyValueLine>& lines, absl::string_view key) {
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
    if (line->front().Is(key)) return &line->front();
  }
  return nullptr;
}

}  // namespace wireup
