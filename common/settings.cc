#include "common/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/edit_distance.h"
#include "common/file.h"
#include "common/log.h"
#include "common/status.h"

namespace wireup {
namespace {

// A key with another prefix is taken for a mistyped one of ours if this few letters differ.
constexpr size_t kMaxTypos = 2;
// Of wireup.conf with all that it includes.
constexpr size_t kMaxSettingsBytes = size_t{1} << 20;

absl::StatusOr<std::vector<KeyValueLine>> ReadLines(const std::string& path,
                                                    KeyValueOptions options) {
  size_t left = kMaxSettingsBytes;
  options.read_file = [&left](const std::string& file) -> absl::StatusOr<std::string> {
    absl::StatusOr<std::string> text = ReadFile(file, left);
    if (text.ok()) left -= text->size();
    if (!absl::IsOutOfRange(text.status())) return text;
    return absl::OutOfRangeError(
        absl::StrCat(file, ": the settings exceed ", kMaxSettingsBytes >> 20, " MiB"));
  };
  return ReadSiteFile(path, options);
}

// Whether `given` is `key` without the start of it, as FirewallAllowOpen is JobFirewallAllowOpen.
bool LacksStart(absl::string_view given, absl::string_view key, absl::string_view prefix) {
  constexpr size_t kMinLetters = 6;
  if (given.size() >= key.size() || !absl::EndsWithIgnoreCase(key, given)) return false;
  if (given.size() + prefix.size() == key.size()) return true;
  for (const absl::string_view other : {"Pmi", "Cncu", "Aries", "Federation"}) {
    if (absl::StartsWithIgnoreCase(given, other)) return false;
  }
  return given.size() >= kMinLetters;
}

// Daemons read the settings for each job, and would fill their logs. This takes no lock, because
// they fork. Two problems that share a slot are logged more than once.
void LogOnce(const absl::Status& problem) {
  static std::array<std::atomic<size_t>, 251> logged;
  const size_t hash = std::hash<std::string>()(std::string(problem.message()));
  if (logged[hash % logged.size()].exchange(hash) != hash) {
    LogError("ignoring a bad setting: ", problem.message());
  }
}

std::string ShortHostName() {
  std::array<char, HOST_NAME_MAX + 1> buffer = {};
  gethostname(buffer.data(), buffer.size() - 1);
  const std::string name = buffer.data();
  return name.substr(0, name.find('.'));
}

}  // namespace

absl::StatusOr<Settings> Settings::Load(const std::string& path) {
  absl::StatusOr<std::vector<KeyValueLine>> lines = ReadLines(path, {});
  Settings settings;
  if (absl::IsNotFound(lines.status())) return settings;
  ASSIGN_OR_RETURN(settings.lines_, std::move(lines));
  return settings;
}

absl::StatusOr<Settings> Settings::Parse(absl::string_view text) {
  Settings settings;
  ASSIGN_OR_RETURN(settings.lines_, ParseKeyValueText(text, kSettingsFileName));
  return settings;
}

Settings Settings::LoadTolerantly(const std::string& path, SettingsOptions options) {
  Settings settings;
  settings.options_ = std::move(options);
  if (!settings.options_.on_problem) settings.options_.on_problem = LogOnce;
  const auto skip = [&settings](const absl::Status& problem) {
    settings.incomplete_ = true;
    settings.options_.on_problem(problem);
  };
  absl::StatusOr<std::vector<KeyValueLine>> lines = ReadLines(path, {.on_bad_line = skip});
  if (lines.ok()) {
    settings.lines_ = *std::move(lines);
  } else if (!absl::IsNotFound(lines.status())) {
    skip(lines.status());
  }
  return settings;
}

std::vector<KeyValue> Settings::Pairs() const {
  std::vector<KeyValue> pairs;
  pairs.reserve(lines_.size());
  for (const KeyValueLine& line : lines_) pairs.push_back(line.front());
  return pairs;
}

std::string Settings::Summary() const {
  if (lines_.empty()) return "no settings in wireup.conf or slurm.conf: the defaults apply";
  std::vector<std::string> files;
  for (const KeyValue& pair : Pairs()) {
    std::string file = pair.location.substr(0, pair.location.rfind(':'));
    if (std::ranges::find(files, file) == files.end()) files.push_back(std::move(file));
  }
  return absl::StrCat(lines_.size(), lines_.size() == 1 ? " setting" : " settings", " from ",
                      absl::StrJoin(files, " and "));
}

std::string Settings::ExpandPath(absl::string_view path) const {
  const std::string host = options_.host_name.empty() ? ShortHostName() : options_.host_name;
  const std::string& node = options_.node_name.empty() ? host : options_.node_name;
  return absl::StrReplaceAll(path, {{"%n", node}, {"%h", host}});
}

void SettingsReader::Fail(const absl::Status& error) {
  if (!error.ok()) problems_.push_back(error);
}

const KeyValue* SettingsReader::Find(absl::string_view key) {
  known_keys_.emplace_back(key);
  return FindKey(settings_.lines_, key);
}

template <typename T>
T SettingsReader::ValueOr(const absl::StatusOr<T>& value, T fallback) {
  Fail(value.status());
  return value.value_or(fallback);
}

uint64_t SettingsReader::Unsigned(absl::string_view key, uint64_t fallback, uint64_t min,
                                  uint64_t max) {
  const KeyValue* pair = Find(key);
  return pair == nullptr ? fallback : ValueOr(pair->AsUnsigned(min, max), fallback);
}

bool SettingsReader::Bool(absl::string_view key, bool fallback) {
  const KeyValue* pair = Find(key);
  return pair == nullptr ? fallback : ValueOr(pair->AsBool(), fallback);
}

std::string SettingsReader::String(absl::string_view key, absl::string_view fallback) {
  const KeyValue* pair = Find(key);
  return pair == nullptr ? std::string(fallback) : pair->value;
}

std::string SettingsReader::AbsolutePath(absl::string_view key, absl::string_view fallback) {
  if (const KeyValue* pair = Find(key)) {
    if (absl::StartsWith(pair->value, "/")) return settings_.ExpandPath(pair->value);
    Fail(pair->Error("expected an absolute path"));
  }
  return std::string(fallback);
}

std::string SettingsReader::Choice(absl::string_view key, absl::string_view fallback,
                                   std::initializer_list<absl::string_view> choices) {
  if (const KeyValue* pair = Find(key)) {
    for (const absl::string_view choice : choices) {
      if (absl::EqualsIgnoreCase(pair->value, choice)) return std::string(choice);
    }
    Fail(pair->Error(absl::StrCat("expected one of ", absl::StrJoin(choices, ", "))));
  }
  return std::string(fallback);
}

std::optional<NumberRange> SettingsReader::Range(absl::string_view key, uint64_t min,
                                                 uint64_t max) {
  const KeyValue* pair = Find(key);
  if (pair == nullptr) return std::nullopt;
  const size_t dash = pair->value.find('-');
  const auto first = KeyValue{.value = pair->value.substr(0, dash)}.AsUnsigned(min, max);
  const auto last = KeyValue{.value = pair->value.substr(dash + 1)}.AsUnsigned(min, max);
  if (first.ok() && last.ok() && *first <= *last) return NumberRange{*first, *last};
  Fail(pair->Error(absl::StrCat("expected FIRST-LAST within ", min, "-", max)));
  return std::nullopt;
}

bool SettingsReader::InDoubt(absl::string_view key) {
  const KeyValue* pair = Find(key);
  if (pair == nullptr) return settings_.incomplete_ || !UnknownKeys().empty();
  return std::ranges::any_of(problems_, [pair](const absl::Status& problem) {
    return absl::StartsWith(problem.message(), pair->location + ":");
  });
}

std::vector<absl::Status> SettingsReader::UnknownKeys() const {
  std::vector<absl::Status> errors;
  for (const KeyValueLine& line : settings_.lines_) {
    const KeyValue& pair = line.front();
    std::pair<size_t, std::string> nearest = {SIZE_MAX, ""};
    for (const std::string& key : known_keys_) {
      const bool lacks_start = LacksStart(pair.key, key, prefix_);
      nearest = std::min(nearest, {lacks_start ? 1 : EditDistance(pair.key, key), key});
    }
    const auto& [distance, key] = nearest;
    if (distance > 0 && (distance <= kMaxTypos || absl::StartsWithIgnoreCase(pair.key, prefix_))) {
      errors.push_back(
          pair.Error(key.empty() ? "unknown key" : "unknown key; the nearest is " + key));
    }
  }
  return errors;
}

absl::Status SettingsReader::Finish() const {
  for (const std::vector<absl::Status>& problems : {problems_, UnknownKeys()}) {
    for (const absl::Status& problem : problems) {
      if (!settings_.options_.on_problem) return problem;
      settings_.options_.on_problem(problem);
    }
  }
  return absl::OkStatus();
}

}  // namespace wireup
