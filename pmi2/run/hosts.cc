#include "pmi2/run/hosts.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/hostlist.h"
#include "common/status.h"
#include "pmi2/run/text_file.h"

namespace wireup::pmi2run {
namespace {

using Halves = std::pair<std::string, std::string>;

absl::StatusOr<int> ParseSlots(absl::string_view text) {
  int count = 0;
  if (absl::SimpleAtoi(text, &count) && count >= 1 && count <= kMaxRanksOnANode) return count;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is not a number of slots from 1 to ", kMaxRanksOnANode));
}

// Splits at spaces and commas, but not within a hostlist's brackets, nor at or beside `joiners`.
std::vector<std::string> SplitWords(absl::string_view line, absl::string_view joiners) {
  const auto joins = [&](char letter) { return absl::StrContains(joiners, letter); };
  std::vector<std::string> words;
  bool in_brackets = false;
  bool ended = true;
  for (const char letter : line) {
    if (absl::ascii_isspace(letter) || (letter == ',' && !in_brackets && !joins(letter))) {
      ended = ended || !joins(words.back().back());
      continue;
    }
    if (words.empty() || (ended && !joins(letter))) words.emplace_back();
    words.back() += letter;
    ended = false;
    in_brackets = letter == '[' || (in_brackets && letter != ']');
  }
  return words;
}

// Applies a word like "slots=4" to the hosts that the word before it named.
absl::Status SetProperty(const std::string& word, std::span<Host> hosts) {
  const auto [key, value] = Halves(absl::StrSplit(absl::AsciiStrToLower(word), '='));
  const bool is_limit = key == "max_slots" || key == "max-slots";
  if (hosts.empty() || (!is_limit && key != "slots" && key != "cpu" && key != "count")) {
    return absl::InvalidArgumentError("cannot honour " + Quoted(word));
  }
  ASSIGN_OR_RETURN(const int count, ParseSlots(value));
  for (Host& host : hosts) {
    if (is_limit) host.max_slots = count;
    if (!is_limit || host.slots == 0) host.slots = count;
    host.has_open_mpi_syntax = true;
  }
  return absl::OkStatus();
}

absl::Status AddHosts(absl::string_view line, bool is_in_file, Hosts& hosts) {
  size_t named = hosts.size();  // Where the hosts of the latest word start.
  for (const std::string& word : SplitWords(line, ":=")) {
    if (absl::StrContains(word, '=')) {
      RETURN_IF_ERROR(SetProperty(word, std::span(hosts).subspan(named)));
      continue;
    }
    const auto [list, count] = Halves(absl::StrSplit(word, absl::MaxSplits(':', 1)));
    Host host = {.slots = is_in_file ? 0 : 1,
                 .is_in_file = is_in_file,
                 .has_open_mpi_syntax = absl::StartsWith(list, "+")};
    if (count == "*" || count == "auto") {
      host.slots = 0;
      host.has_open_mpi_syntax = true;
    } else if (absl::StrContains(word, ':')) {
      ASSIGN_OR_RETURN(host.slots, ParseSlots(count));
    }
    ASSIGN_OR_RETURN(std::vector<std::string> names, ExpandHostlist(list, kMaxRanks));
    if (hosts.size() + names.size() > kMaxRanks) {
      return absl::OutOfRangeError(absl::StrCat("more than ", kMaxRanks, " hosts are named"));
    }
    named = hosts.size();
    for (std::string& name : names) hosts.emplace_back(host).name = std::move(name);
  }
  return absl::OkStatus();
}

absl::Status AddRank(absl::string_view line, Hosts& hosts) {
  const std::vector<std::string> words = SplitWords(absl::AsciiStrToLower(line), ":=,;");
  const auto halves = [&](size_t i) {
    return i < words.size() ? Halves(absl::StrSplit(words[i], absl::MaxSplits('=', 1))) : Halves();
  };
  const auto [number, name] = halves(1);
  const auto [key, cpus] = halves(2);
  int rank = 0;
  if (!absl::SimpleAtoi(number, &rank) || words[0] != "rank" || name.empty() || words.size() > 3 ||
      (words.size() == 3 && ((key != "slot" && key != "slots") || cpus.empty()))) {
    return absl::InvalidArgumentError("expected rank N=HOST slot=CPUS, not " + Quoted(line));
  }
  if (rank < 0 || rank >= kMaxRanks) {
    return absl::InvalidArgumentError(absl::StrCat("a job has at most ", kMaxRanks, " ranks"));
  }
  if (rank >= std::ssize(hosts)) hosts.resize(rank + 1);
  if (!hosts[rank].name.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("rank ", rank, " has a line already"));
  }
  hosts[rank] = {.name = name, .slots = 1, .has_open_mpi_syntax = true, .cpus = cpus};
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Hosts> ParseHostList(absl::string_view list) {
  Hosts hosts;
  RETURN_IF_ERROR(AddHosts(list, /*is_in_file=*/false, hosts));
  if (hosts.empty()) return absl::InvalidArgumentError("the list names no host");
  return hosts;
}

absl::StatusOr<Hosts> ParseHostFile(absl::string_view text, absl::string_view source) {
  Hosts hosts;
  RETURN_IF_ERROR(ForEachLine(text, source, [&](absl::string_view line) {
    return AddHosts(line, /*is_in_file=*/true, hosts);
  }));
  if (hosts.empty()) return absl::InvalidArgumentError(absl::StrCat(source, " names no host"));
  return hosts;
}

absl::StatusOr<Hosts> ParseRankFile(absl::string_view text, absl::string_view source) {
  Hosts hosts;
  RETURN_IF_ERROR(
      ForEachLine(text, source, [&](absl::string_view line) { return AddRank(line, hosts); }));
  const auto missing = std::ranges::find(hosts, "", &Host::name);
  if (hosts.empty() || missing != hosts.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat(source, " has no line for rank ", missing - hosts.begin()));
  }
  return hosts;
}

}  // namespace wireup::pmi2run
