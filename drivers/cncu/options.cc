#include "drivers/cncu/options.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "drivers/backend_choice.h"
#include "drivers/cncu/linux/layout.h"

namespace wireup::cncu {
namespace {

// `text` without doubled or trailing slashes.
absl::StatusOr<std::string> CleanPath(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (!absl::StartsWith(text, "/") || std::any_of(text.begin(), text.end(), absl::ascii_iscntrl)) {
    return absl::InvalidArgumentError(absl::StrCat("\"", text, "\" is not an absolute path"));
  }
  std::string path;
  for (const absl::string_view name : absl::StrSplit(text, '/', absl::SkipEmpty())) {
    if (name == "." || name == "..") {
      return absl::InvalidArgumentError(absl::StrCat("write ", text, " without . and .."));
    }
    absl::StrAppend(&path, "/", name);
  }
  return path.empty() ? "/" : path;
}

bool Overlap(absl::string_view left, absl::string_view right) {
  return IsWithin(left, right) || IsWithin(right, left);
}

absl::StatusOr<PrivateDirectory> ParseDirectory(absl::string_view entry) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(entry, absl::MaxSplits(':', 1));
  PrivateDirectory directory;
  ASSIGN_OR_RETURN(directory.path, CleanPath(parts.first));
  if (absl::StrContains(entry, ':') &&
      !absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(parts.second), "memory")) {
    ASSIGN_OR_RETURN(directory.backing, CleanPath(parts.second));
  }
  for (const char* needed : {"/run/wireup", "/proc"}) {
    if (Overlap(directory.path, needed)) {
      return absl::InvalidArgumentError(
          absl::StrCat(directory.path, " cannot be private: a job needs ", needed));
    }
  }
  return directory;
}

absl::StatusOr<std::vector<PrivateDirectory>> ParseDirectories(absl::string_view text) {
  std::vector<PrivateDirectory> directories;
  if (absl::EqualsIgnoreCase(text, "none")) return directories;
  for (const absl::string_view entry : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(PrivateDirectory directory, ParseDirectory(entry));
    if (directory == PrivateDirectory{.path = kQueueDirectory}) continue;
    if (Overlap(directory.path, kQueueDirectory)) {
      return absl::InvalidArgumentError(absl::StrCat(
          directory.path, " cannot be listed: ", kQueueDirectory, " holds the job's queues"));
    }
    for (const PrivateDirectory& other : directories) {
      if (Overlap(directory.path, other.path)) {
        return absl::InvalidArgumentError(absl::StrCat(directory.path, " overlaps ", other.path));
      }
    }
    if (directories.size() == kMaxPrivateDirectories) {
      return absl::InvalidArgumentError(
          absl::StrCat("more than ", kMaxPrivateDirectories, " directories"));
    }
    directories.push_back(std::move(directory));
  }
  return directories;
}

absl::StatusOr<std::vector<std::string>> ParsePaths(absl::string_view text) {
  std::vector<std::string> paths;
  if (absl::EqualsIgnoreCase(text, "none")) return paths;
  for (const absl::string_view entry : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(paths.emplace_back(), CleanPath(entry));
  }
  return paths;
}

absl::StatusOr<std::string> ParseSize(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(text);
  const size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  absl::string_view unit = absl::StripAsciiWhitespace(absl::string_view(lower).substr(digits));
  double number = 0;
  if (absl::SimpleAtod(lower.substr(0, digits), &number)) {
    const bool whole = number == std::floor(number);
    if (unit == "%" && whole && number >= 1 && number <= 100) return absl::StrCat(number, "%");
    if (!absl::ConsumeSuffix(&unit, "ib")) absl::ConsumeSuffix(&unit, "b");
    // A bare number is refused: tmpfs would take it as bytes, and Slurm's users mean megabytes.
    const size_t power = unit.size() == 1 ? absl::string_view("kmgt").find(unit) : unit.npos;
    const double kibibytes =
        power == unit.npos ? 0 : std::ldexp(number, static_cast<int>(10 * power));
    if (kibibytes >= 1 && kibibytes < 0x1p50)
      return absl::StrCat(static_cast<uint64_t>(kibibytes), "k");
  }
  return absl::InvalidArgumentError(
      "expected a size such as 512M or 1.5G, or a share of the node's memory from 1% to 100%");
}

template <typename T>
T Read(const Settings& settings, SettingsReader& reader, absl::string_view key,
       absl::string_view fallback, absl::StatusOr<T> (*parse)(absl::string_view)) {
  if (const KeyValue* pair = reader.Find(key); pair != nullptr) {
    absl::StatusOr<T> value = parse(settings.ExpandPath(pair->value));
    if (value.ok()) return *std::move(value);
    reader.Fail(pair->Error(value.status().message()));
  }
  return *parse(fallback);
}

}  // namespace

absl::StatusOr<Options> ReadOptions(const Settings& settings, bool vendor_built_in) {
  SettingsReader reader(settings, kSettingsPrefix);
  Options options;
  options.backend = ChooseBackend(reader, "CncuBackend", vendor_built_in);
  options.directories =
      Read(settings, reader, "CncuDirectories", "/tmp:/tmp,/dev/shm", ParseDirectories);
  options.memory_size = Read(settings, reader, "CncuMemorySize", "50%", ParseSize);
  options.node_paths = Read(settings, reader, "CncuNodePaths", "/tmp/nvidia-mps", ParsePaths);
  RETURN_IF_ERROR(reader.Finish());
  return options;
}

bool IsWithin(absl::string_view path, absl::string_view directory) {
  absl::ConsumeSuffix(&directory, "/");
  return absl::ConsumePrefix(&path, directory) && (path.empty() || path.front() == '/');
}

}  // namespace wireup::cncu
