#include "common/settings.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/status.h"

namespace wireup {
namespace {

constexpr absl::string_view kPrefixes[] = {"Pmi", "Aries", "Federation", "Cncu"};

}  // namespace

absl::StatusOr<Settings> Settings::Load(const std::string& path) {
  absl::StatusOr<std::vector<KeyValueLine>> lines = ReadKeyValueFile(path);
  if (absl::IsNotFound(lines.status())) return Settings();
  return FromLines(std::move(lines));
}

absl::StatusOr<Settings> Settings::Parse(absl::string_view text) {
  return FromLines(ParseKeyValueText(text, kSettingsFileName));
}

absl::StatusOr<Settings> Settings::FromLines(absl::StatusOr<std::vector<KeyValueLine>> lines) {
  Settings settings;
  ASSIGN_OR_RETURN(settings.lines_, std::move(lines));
  for (const KeyValueLine& line : settings.lines_) {
    const KeyValue& pair = line.front();
    if (std::none_of(std::begin(kPrefixes), std::end(kPrefixes), [&](absl::string_view prefix) {
          return absl::StartsWithIgnoreCase(pair.key, prefix);
        })) {
      return pair.Error(absl::StrCat("unknown key; every key starts with one of ",
                                     absl::StrJoin(kPrefixes, ", ")));
    }
  }
  return settings;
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
    if (absl::StartsWith(pair->value, "/")) return pair->value;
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

absl::Status SettingsReader::Finish() const {
  RETURN_IF_ERROR(status_);
  for (const KeyValueLine& line : settings_.lines_) {
    const KeyValue& pair = line.front();
    if (absl::StartsWithIgnoreCase(pair.key, prefix_) &&
        std::none_of(known_keys_.begin(), known_keys_.end(),
                     [&](const std::string& key) { return pair.Is(key); })) {
      return pair.Error(absl::StrCat("unknown key; the ", prefix_, " keys are ",
                                     absl::StrJoin(known_keys_, ", ")));
    }
  }
  return absl::OkStatus();
}

}  // namespace wireup
