// The one table of pmi2run's options. The parser, --help and the manual page all come from it.
// Thread-safe.

#ifndef WIREUP_PMI2_RUN_OPTIONS_H_
#define WIREUP_PMI2_RUN_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "pmi2/run/command_line.h"

namespace wireup::pmi2run {

// Who else accepts an option. pmi2run's own count as both's.
enum class Launcher : uint8_t { kBoth, kHydra, kOpenMpi };

struct Option;

// One option as somebody gave it.
struct Use {
  const Option* option = nullptr;
  std::string spelling;  // For messages: "--np", or the variable that stands for it.
  std::string value;     // "NAME=value" if the option takes two words.
  size_t program = 0;
};

// A use, and what it acts on.
struct Request {
  const Use& use;
  const std::string& value;
  CommandLine& line;
  const Context& context;

  Program& program() const { return line.programs[use.program]; }

  // "cannot honour OPTION VALUE".
  absl::Status Refuse() const;

  // Acts as if the user had given this option instead, or as well.
  absl::Status As(absl::string_view name, absl::string_view other_value = "") const;
};

struct Option {
  absl::string_view names;    // "-n -np".
  absl::string_view operand;  // Empty for a flag. "NAME VALUE" takes two words.
  Launcher launcher = Launcher::kBoth;
  absl::string_view help;
  // Null if the option is short for the other option in `help`, whose value may hold `operand`.
  absl::Status (*apply)(const Request& request) = nullptr;
};

// `name` has one dash or two. Null if there is no such option.
const Option* FindOption(absl::string_view name);

// The error for a name that FindOption lacks. A misspelling gets the nearest one.
absl::Status UnknownOption(absl::string_view name);

absl::Status Apply(const Use& use, CommandLine& line, const Context& context);

std::string Usage();

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_OPTIONS_H_
