#include "pmi2/run/command_line.h"

#include <algorithm>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace wireup::pmi2run {

const char kUsage[] =
    R"(Usage: pmi2run [OPTION]... PROGRAM [ARGUMENT]... [: [OPTION]... PROGRAM ...]...
Runs an MPI job on this machine, serving PMI-1 and PMI-2.

For one program:
  -n, -np N          run N ranks of it (default 1)
  -env NAME VALUE    set a variable
  -wdir DIRECTORY    start in this directory
For the whole job:
  -genv NAME VALUE   set a variable, in spawned jobs too
  -usize N           the universe size; a spawn beyond it fails
  -timeout SECONDS   end the job after this long, with status 124
  -l                 start each line of output with [RANK]
  --help, --version

Rank 0 gets the standard input. The exit status is that of the failure that
ended the job, or else the highest of any rank.
)";

namespace {

using Words = std::span<const std::string>;

absl::StatusOr<std::string> TakeValue(absl::string_view option, Words& words) {
  if (words.empty()) return absl::InvalidArgumentError(absl::StrCat(option, " needs a value"));
  return std::exchange(words, words.subspan(1)).front();
}

absl::StatusOr<int> TakeCount(absl::string_view option, Words& words, int max = kMaxRanks) {
  ASSIGN_OR_RETURN(const std::string text, TakeValue(option, words));
  int count = 0;
  if (absl::SimpleAtoi(text, &count) && count >= 1 && count <= max) return count;
  return absl::InvalidArgumentError(
      absl::StrCat(option, " needs a number from 1 to ", max, ", not \"", text, "\""));
}

absl::Status TakeVariable(absl::string_view option, Words& words, Variables& variables) {
  ASSIGN_OR_RETURN(std::string name, TakeValue(option, words));
  std::string value;
  if (const size_t equals = name.find('='); equals != std::string::npos) {
    value = name.substr(equals + 1);
    name.resize(equals);
  } else {
    ASSIGN_OR_RETURN(value, TakeValue(option, words));
  }
  if (name.empty()) return absl::InvalidArgumentError(absl::StrCat(option, " needs a name"));
  variables.emplace_back(std::move(name), std::move(value));
  return absl::OkStatus();
}

absl::Status TakeOption(absl::string_view option, Words& words, CommandLine& line) {
  Program& program = line.programs.back();
  absl::string_view name = option.substr(1);
  absl::ConsumePrefix(&name, "-");
  if (name == "n" || name == "np") {
    ASSIGN_OR_RETURN(program.ranks, TakeCount(option, words));
  } else if (name == "wdir") {
    ASSIGN_OR_RETURN(program.directory, TakeValue(option, words));
  } else if (name == "env" || name == "genv") {
    return TakeVariable(option, words, name == "env" ? program.environment : line.environment);
  } else if (name == "usize") {
    ASSIGN_OR_RETURN(line.universe_size, TakeCount(option, words));
  } else if (name == "timeout") {
    ASSIGN_OR_RETURN(line.timeout_seconds, TakeCount(option, words, INT32_MAX));
  } else if (name == "l" || name == "prepend-rank") {
    line.label = true;
  } else if (name == "h" || name == "help") {
    line.help = true;
  } else if (name == "V" || name == "version") {
    line.version = true;
  } else {
    return absl::InvalidArgumentError(absl::StrCat("unknown option ", option));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CommandLine> ParseCommandLine(const std::vector<std::string>& words) {
  CommandLine line;
  int ranks = 0;
  for (Words rest = words;; rest = rest.subspan(1)) {
    Program& program = line.programs.emplace_back();
    while (!rest.empty() && absl::StartsWith(rest.front(), "-")) {
      const std::string& option = std::exchange(rest, rest.subspan(1)).front();
      if (option == "--") break;
      RETURN_IF_ERROR(TakeOption(option, rest, line));
      if (line.help || line.version) return line;
    }
    program.arguments.assign(rest.begin(), std::find(rest.begin(), rest.end(), ":"));
    if (program.arguments.empty()) return absl::InvalidArgumentError("no program to run");
    ranks += program.ranks;
    if (ranks > kMaxRanks) {
      return absl::InvalidArgumentError(absl::StrCat("a job has at most ", kMaxRanks, " ranks"));
    }
    rest = rest.subspan(program.arguments.size());
    if (rest.empty()) return line;
  }
}

}  // namespace wireup::pmi2run
