#ifndef WIREUP_PMI2_RUN_COMMAND_LINE_H_
#define WIREUP_PMI2_RUN_COMMAND_LINE_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace wireup::pmi2run {

inline constexpr int kMaxRanks = 16384;

using Variables = std::vector<std::pair<std::string, std::string>>;

struct Program {
  int ranks = 1;
  std::vector<std::string> arguments;  // From argv[0] on.
  std::string directory;
  Variables environment;
};

struct CommandLine {
  bool help = false;
  bool version = false;
  std::vector<Program> programs;  // At least one, unless one of the above is set.
  Variables environment;
  std::optional<int> universe_size;
  std::optional<int> timeout_seconds;
  bool label = false;
};

extern const char kUsage[];

// `words` come after argv[0].
absl::StatusOr<CommandLine> ParseCommandLine(const std::vector<std::string>& words);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_COMMAND_LINE_H_
