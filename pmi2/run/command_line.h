// What a command line asks for, with the files that it names and the variables that stand for
// options. Thread-safe.

#ifndef WIREUP_PMI2_RUN_COMMAND_LINE_H_
#define WIREUP_PMI2_RUN_COMMAND_LINE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmi2/run/hosts.h"
#include "pmi2/run/text_file.h"
#include "pmi2/run/topology.h"

namespace wireup::pmi2run {

inline constexpr size_t kMaxPrograms = 65536;
inline constexpr size_t kMaxProgramFileMiB = 8;
inline constexpr size_t kMaxVariablesMiB = 16;  // Of those that options set, all together.

// Entries "NAME=value". Of two with one name, the later counts.
using Variables = std::vector<std::string>;

struct Program {
  std::optional<int> ranks;
  Hosts hosts;                         // From -host.
  Hosts host_file;                     // From a -hostfile that is not the first program's.
  std::vector<std::string> arguments;  // From argv[0] on.
  std::string directory;
  std::string search_path;
  Variables environment;
};

// Some parts of one kind, as in Hydra's "core:2".
struct Parts {
  Part part = Part::kMachine;
  int count = 1;
};

struct Binding {
  std::optional<Parts> map_by;
  std::optional<Parts> bind_to;
  bool is_off = false;                 // --bind-to none.
  bool by_cpu_number = false;          // Hydra's "rr".
  std::vector<std::string> cpu_lists;  // Hydra's "user:", for each rank of a node.

  bool NeedsHydra() const {
    return by_cpu_number || !cpu_lists.empty() || (bind_to && bind_to->count > 1) ||
           (map_by && map_by->count > 1);
  }
};

// What only Open MPI can ask of a placement.
struct Mapping {
  enum class Order : uint8_t { kSlot, kNode, kSpan, kSequence, kRankFile };
  enum class Ranking : uint8_t { kDefault, kSlot, kNode, kFill, kSpan, kPart };

  Order order = Order::kSlot;
  int ranks_per_node = 0;
  int ranks_per_part = 0;  // Of Binding::map_by.
  int cpus_per_rank = 0;
  bool threads_are_cpus = false;
  std::string cpu_list;
  bool one_listed_cpu_each = false;
  bool keeps_to_slots = false;
  Ranking ranking = Ranking::kDefault;
  Part rank_by = Part::kMachine;

  bool operator==(const Mapping&) const = default;
};

// The label and the file names are patterns: see rank_output.h.
struct OutputOptions {
  std::string label;
  std::string output_file;
  std::string error_file;
  bool copies_files = false;  // What goes to a file is shown too.
  bool merges_errors = false;
};

struct CommandLine {
  bool help = false;
  bool version = false;
  std::vector<Program> programs;  // At least one, unless one of the above is set.
  Variables environment;
  size_t variable_bytes = 0;  // Here and in the programs.
  std::optional<int> universe_size;
  std::optional<int> timeout_seconds;
  int input_rank = 0;  // Or -1.
  OutputOptions output;
  bool timing = false;
  bool shows_allocation = false;
  bool shows_map = false;
  bool shows_bindings = false;
  bool launches = true;
  std::optional<bool> ends_on_nonzero_status;

  Hosts hosts;
  Hosts host_file;
  Hosts default_hosts;
  Hosts rank_file;
  std::optional<int> slots_per_host;
  bool oversubscribe = false;
  bool overloads_cpus = false;
  bool skips_own_node = false;
  bool stays_here = false;  // Whatever the hosts are called.
  Mapping mapping;
  Binding binding;

  // Whether it has something that only this launcher accepts.
  bool has_hydra_syntax = false;
  bool has_open_mpi_syntax = false;

  // Whose rules hold where the two launchers differ.
  bool FollowsOpenMpi() const {
    return mapping != Mapping() || (has_open_mpi_syntax && !has_hydra_syntax);
  }
};

// What a command line can refer to.
struct Context {
  Variables environment;
  std::function<absl::StatusOr<std::string>(const std::string& path, size_t max_mib)> read =
      ReadText;
};

// `words` come after argv[0].
absl::StatusOr<CommandLine> ParseCommandLine(const std::vector<std::string>& words,
                                             const Context& context);

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_COMMAND_LINE_H_
