#include "pmi2/run/option_values.h"

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/ranges.h"
#include "common/status.h"

namespace wireup::pmi2run {
namespace {

using Order = Mapping::Order;

// "PE=2" or "span".
struct Word {
  std::string key;  // In lower case.
  std::string value;
};

// Splits at colons and commas, but not within a list of numbers. There is always a first word.
std::vector<Word> SplitWords(absl::string_view text) {
  std::vector<Word> words;
  for (const absl::string_view piece : absl::StrSplit(text, absl::ByAnyChar(":,"))) {
    if (!words.empty() && words.back().key == "pe-list" && ParseRanges(piece, 0, UINT16_MAX)) {
      absl::StrAppend(&words.back().value, ",", piece);
      continue;
    }
    const std::pair<std::string, std::string> halves =
        absl::StrSplit(piece, absl::MaxSplits('=', 1));
    words.push_back({absl::AsciiStrToLower(halves.first), halves.second});
  }
  return words;
}

bool ParseCount(absl::string_view text, int& count) {
  return absl::SimpleAtoi(text, &count) && count >= 1 && count <= kMaxRanksOnANode;
}

// Takes "core" or Hydra's "core:2" from the start of `words`.
std::optional<Parts> TakeParts(std::span<const Word>& words) {
  const std::optional<Part> part = FindPart(words[0].key);
  if (!part) return std::nullopt;
  int count = 0;
  const bool has_count = words.size() > 1 && ParseCount(words[1].key, count);
  words = words.subspan(has_count ? 2 : 1);
  return Parts{*part, has_count ? count : 1};
}

// Hydra takes only a part and a count, in lower case.
void NoteSyntax(const Request& request, const std::optional<Parts>& parts, bool has_qualifiers) {
  if (parts && (parts->count > 1 || parts->part == Part::kMachine)) {
    request.line.has_hydra_syntax = true;
  } else if (has_qualifiers || absl::AsciiStrToLower(request.value) != request.value) {
    request.line.has_open_mpi_syntax = true;
  }
}

// Takes the "ppr:2:socket" at the start of `words`.
bool TakePattern(std::span<const Word>& words, CommandLine& line) {
  int count = 0;
  if (words.size() < 3 || !ParseCount(words[1].key, count)) return false;
  const std::string& name = words[2].key;
  words = words.subspan(3);
  const std::optional<Part> part = FindPart(name);
  if (part) line.binding.map_by = {*part};
  (part ? line.mapping.ranks_per_part : line.mapping.ranks_per_node) = count;
  return part || name == "node";
}

absl::Status SetQualifier(const Request& request, const Word& word) {
  Mapping& mapping = request.line.mapping;
  const std::string& key = word.key;
  if (key == "oversubscribe" || key == "nooversubscribe" || key == "nolocal") {
    return request.As(key);
  }
  if (key == "file" && mapping.order == Order::kRankFile) return request.As("rankfile", word.value);
  if (key == "file" && mapping.order == Order::kSequence) return request.As("hostfile", word.value);
  if (key == "hwtcpus" || key == "corecpus") {
    mapping.threads_are_cpus = key == "hwtcpus";
  } else if (key == "span" && request.line.binding.map_by) {
    mapping.order = Order::kSpan;
  } else if (key == "pe-list" && !word.value.empty()) {
    mapping.cpu_list = word.value;
  } else if (key == "ordered" && !mapping.cpu_list.empty()) {
    mapping.one_listed_cpu_each = true;
  } else if (key != "pe" || !ParseCount(word.value, mapping.cpus_per_rank)) {
    return request.Refuse();
  }
  return absl::OkStatus();
}

// Reads Hydra's "0+2,4-5x3": CPUs 0 and 2 for one rank, then 4 and 5 for three.
bool SetCpuLists(absl::string_view text, std::vector<std::string>& lists) {
  for (const absl::string_view entry : absl::StrSplit(text, ',')) {
    const std::pair<std::string, std::string> halves = absl::StrSplit(entry, 'x');
    const std::string list = absl::StrReplaceAll(halves.first, {{"+", ","}});
    int count = 1;
    if (list.empty() || list.size() > 1024 || !ParseRanges(list, 0, UINT16_MAX) ||
        (absl::StrContains(entry, 'x') && !ParseCount(halves.second, count)) ||
        lists.size() + count > kMaxRanksOnANode) {
      return false;
    }
    lists.insert(lists.end(), count, list);
  }
  return true;
}

}  // namespace

absl::Status SetMapping(const Request& request) {
  CommandLine& line = request.line;
  const std::vector<Word> all = SplitWords(request.value);
  std::span<const Word> words = all;
  const std::string& how = all[0].key;
  const std::optional<Parts> parts = TakeParts(words);
  if (parts) {
    line.binding.map_by = parts;
  } else if (how == "ppr") {
    if (!TakePattern(words, line)) return request.Refuse();
  } else if (how == "node" || how == "seq" || how == "rankfile") {
    line.mapping.order = how == "node"  ? Order::kNode
                         : how == "seq" ? Order::kSequence
                                        : Order::kRankFile;
    words = words.subspan(1);
  } else if (how == "slot" || how == "none" || how.empty()) {
    if (how == "slot") line.binding.map_by = Parts();
    words = words.subspan(1);
  } else if (how != "pe-list") {
    return request.Refuse();
  }
  NoteSyntax(request, parts, !parts || !words.empty());
  for (const Word& word : words) RETURN_IF_ERROR(SetQualifier(request, word));
  const bool lacks_file = line.mapping.order == Order::kRankFile && line.rank_file.empty();
  return lacks_file ? request.Refuse() : absl::OkStatus();
}

absl::Status SetRanking(const Request& request) {
  using Ranking = Mapping::Ranking;
  constexpr std::pair<absl::string_view, Ranking> kRankings[] = {{"slot", Ranking::kSlot},
                                                                 {"node", Ranking::kNode},
                                                                 {"fill", Ranking::kFill},
                                                                 {"span", Ranking::kSpan}};
  Mapping& mapping = request.line.mapping;
  const std::string how = absl::AsciiStrToLower(request.value);
  for (const auto& [name, ranking] : kRankings) {
    if (how != name) continue;
    mapping.ranking = ranking;
    return absl::OkStatus();
  }
  const std::optional<Part> part = FindPart(how);
  if (!part) return request.Refuse();
  mapping.ranking = Ranking::kPart;
  mapping.rank_by = *part;
  return absl::OkStatus();
}

absl::Status SetBinding(const Request& request) {
  CommandLine& line = request.line;
  Binding& binding = line.binding = {.map_by = line.binding.map_by};
  absl::string_view text = request.value;
  if (text == "rr" || absl::ConsumePrefix(&text, "user:")) {
    line.has_hydra_syntax = true;
    binding.by_cpu_number = request.value == "rr";
    const bool is_valid = binding.by_cpu_number || SetCpuLists(text, binding.cpu_lists);
    return is_valid ? absl::OkStatus() : request.Refuse();
  }
  const std::vector<Word> all = SplitWords(text);
  std::span<const Word> words = all;
  binding.bind_to = TakeParts(words);
  binding.is_off = all[0].key == "none";
  if (!binding.bind_to) {
    if (!binding.is_off && !all[0].key.empty()) return request.Refuse();
    words = words.subspan(1);
  }
  NoteSyntax(request, binding.bind_to, !words.empty());
  for (const Word& word : words) {
    if (word.key == "overload-allowed") {
      line.overloads_cpus = true;
    } else if (word.key == "report") {
      line.shows_bindings = true;
    } else if (word.key != "if-supported") {  // Linux always does.
      return request.Refuse();
    }
  }
  return absl::OkStatus();
}

absl::Status SetOutput(const Request& request) {
  OutputOptions& output = request.line.output;
  for (const auto& [key, value] : SplitWords(request.value)) {
    if (key == "tag" || key == "timestamp") {
      RETURN_IF_ERROR(request.As(key + "-output"));
    } else if (key == "file" || key == "filename") {
      RETURN_IF_ERROR(request.As("output-filename", value));
    } else if (key == "dir" || key == "directory") {
      RETURN_IF_ERROR(request.As("output-directory", value));
    } else if (key == "merge" || key == "merge-stderr-to-stdout") {
      output.merges_errors = true;
    } else if (key == "copy" || key == "nocopy") {
      output.copies_files = key == "copy";
    } else {
      return request.Refuse();
    }
  }
  return absl::OkStatus();
}

absl::Status SetDisplay(const Request& request) {
  for (const Word& word : SplitWords(request.value)) {
    if (word.key == "map") {
      request.line.shows_map = true;
    } else if (word.key == "bind" || word.key == "bindings") {
      request.line.shows_bindings = true;
    } else if (word.key == "alloc" || word.key == "allocation") {
      request.line.shows_allocation = true;
    } else {
      return request.Refuse();
    }
  }
  return absl::OkStatus();
}

absl::Status SetRuntimeOptions(const Request& request) {
  for (const auto& [key, value] : SplitWords(request.value)) {
    const std::optional<bool> is_on = value.empty() ? true : ParseBool(value);
    if (key == "timeout") {
      RETURN_IF_ERROR(request.As(key, value));
    } else if (is_on && key == "error-nonzero-status") {
      request.line.ends_on_nonzero_status = *is_on;
    } else if (is_on && key == "donotlaunch") {
      request.line.launches = !*is_on;
    } else {
      return request.Refuse();
    }
  }
  return absl::OkStatus();
}

std::optional<bool> ParseBool(absl::string_view text) {
  bool is_on = false;
  if (absl::SimpleAtob(text, &is_on)) return is_on;
  if (text == "enabled" || text == "disabled") return text == "enabled";
  return std::nullopt;
}

}  // namespace wireup::pmi2run
