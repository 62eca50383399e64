#include "pmi2/run/command_line.h"

#include <algorithm>
#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "pmi2/run/options.h"
#include "pmi2/run/settings.h"

namespace wireup::pmi2run {
namespace {

using Words = std::span<const std::string>;

bool Is(const Use& use, std::initializer_list<absl::string_view> names) {
  return std::ranges::any_of(names, [&](absl::string_view name) {
    return absl::StartsWith(use.option->names, name) &&
           (use.option->names.size() == name.size() || use.option->names[name.size()] == ' ');
  });
}

absl::StatusOr<std::string> TakeWord(Words& words, const Use& use) {
  if (words.empty()) return absl::InvalidArgumentError(use.spelling + " needs a value");
  return std::exchange(words, words.subspan(1)).front();
}

// Takes the option at the start of `words`, with its value.
absl::StatusOr<Use> TakeOption(Words& words) {
  const std::string& word = std::exchange(words, words.subspan(1)).front();
  const size_t equals = word.find('=');
  Use use = {.spelling = word.substr(0, std::min<size_t>(equals, 80))};
  use.option = FindOption(use.spelling);
  if (use.option == nullptr) return UnknownOption(use.spelling);
  if (equals != word.npos) {
    if (use.option->operand.empty()) {
      return absl::InvalidArgumentError(use.spelling + " takes no value");
    }
    use.value = word.substr(equals + 1);
  } else if (!use.option->operand.empty()) {
    ASSIGN_OR_RETURN(use.value, TakeWord(words, use));
  }
  if (use.option->operand == "NAME VALUE" && !absl::StrContains(use.value, '=')) {
    ASSIGN_OR_RETURN(const std::string value, TakeWord(words, use));
    absl::StrAppend(&use.value, "=", value);
  }
  return use;
}

// Reads a command line in three steps: its words, then the variables that stand for options, and
// then what all those options ask for.
class Parser {
 public:
  explicit Parser(const Context& context) : context_(context) {}

  absl::StatusOr<CommandLine> Parse(Words words) {
    RETURN_IF_ERROR(ReadWords(words));
    if (line_.help || line_.version) return line_;
    if (line_.programs.empty()) RETURN_IF_ERROR(ReadProgramFile());
    if (line_.programs.empty()) return absl::InvalidArgumentError("no program to run");
    for (const Use& use : uses_) NoteLauncher(use.option->launcher);

    RETURN_IF_ERROR(ApplyVariables());
    for (const Use& use : uses_) {
      RETURN_IF_ERROR(CheckScope(use));
      RETURN_IF_ERROR(ApplyAndCount(use));
    }
    NoteOpenMpiSyntax();
    return std::move(line_);
  }

 private:
  // Adds the programs in `words`, and their options. The last options may lack a program.
  absl::Status ReadWords(Words words) {
    while (!words.empty()) {
      while (!words.empty() && absl::StartsWith(words.front(), "-") && words.front() != "--") {
        ASSIGN_OR_RETURN(Use use, TakeOption(words));
        if (Is(use, {"-h", "-V"})) return Apply(use, line_, context_);
        use.program = line_.programs.size();
        uses_.push_back(std::move(use));
      }
      if (words.empty()) break;
      if (words.front() == "--") words = words.subspan(1);
      const auto end = std::ranges::find(words, ":");
      if (end == words.begin() || (words.end() - end == 1 && !is_in_file_)) {
        return absl::InvalidArgumentError("no program to run");
      }
      if (line_.programs.size() == kMaxPrograms) {
        return absl::InvalidArgumentError(
            absl::StrCat("a job has at most ", kMaxPrograms, " programs"));
      }
      line_.programs.emplace_back().arguments.assign(words.begin(), end);
      words = end == words.end() ? Words() : Words(end + 1, words.end());
    }
    return absl::OkStatus();
  }

  // The command line's own options then come after the file's, and so override them.
  absl::Status ReadProgramFile() {
    const auto file = std::ranges::find_if(uses_, NamesProgramFile);
    if (file == uses_.end()) return absl::OkStatus();
    NoteLauncher(file->option->launcher);
    const std::string path = file->value;
    uses_.erase(file);
    const std::vector<Use> own = std::exchange(uses_, {});
    ASSIGN_OR_RETURN(const std::string text, context_.read(path, kMaxProgramFileMiB));
    is_in_file_ = true;
    RETURN_IF_ERROR(ForEachLine(text, path, [this](absl::string_view line) {
      return ReadWords(std::vector<std::string>(
          absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty())));
    }));
    uses_.insert(uses_.end(), own.begin(), own.end());
    return absl::OkStatus();
  }

  static bool NamesProgramFile(const Use& use) { return Is(use, {"--app", "-configfile"}); }

  void NoteLauncher(Launcher launcher) {
    line_.has_hydra_syntax |= launcher == Launcher::kHydra;
    line_.has_open_mpi_syntax |= launcher == Launcher::kOpenMpi;
  }

  // A launcher's variables count unless the command line is plainly the other's.
  absl::Status ApplyVariables() {
    const bool is_hydras = line_.has_hydra_syntax && !line_.has_open_mpi_syntax;
    const bool is_open_mpis = line_.has_open_mpi_syntax && !line_.has_hydra_syntax;
    Variables variables = is_open_mpis ? ReadMcaFile() : Variables();
    variables.insert(variables.end(), context_.environment.begin(), context_.environment.end());
    for (const Use& use : uses_) {
      if (Is(use, {"--mca"})) variables.push_back("OMPI_MCA_" + use.value);
      if (Is(use, {"--prtemca"})) variables.push_back("PRTE_MCA_" + use.value);
    }
    for (const Launcher launcher : {Launcher::kBoth, Launcher::kHydra, Launcher::kOpenMpi}) {
      if (launcher == Launcher::kHydra ? is_open_mpis : launcher == Launcher::kOpenMpi && is_hydras)
        continue;
      ASSIGN_OR_RETURN(const std::vector<Use> defaults, OptionsOfVariables(variables, launcher));
      for (const Use& use : defaults) {
        // Slurm sets HYDRA_BOOTSTRAP in every job, so Hydra's variables show nothing.
        if (launcher == Launcher::kOpenMpi) NoteLauncher(launcher);
        if (!IsOverridden(use)) RETURN_IF_ERROR(ApplyAndCount(use));
      }
    }
    return absl::OkStatus();
  }

  Variables ReadMcaFile() const {
    Variables settings;
    for (absl::string_view home : context_.environment) {
      if (!absl::ConsumePrefix(&home, "HOME=")) continue;
      const std::string path = absl::StrCat(home, "/.openmpi/mca-params.conf");
      ForEachLine(context_.read(path, 1).value_or(""), path, [&](absl::string_view line) {
        const std::pair<absl::string_view, absl::string_view> halves =
            absl::StrSplit(line, absl::MaxSplits('=', 1));
        settings.push_back(absl::StrCat("OMPI_MCA_", absl::StripAsciiWhitespace(halves.first), "=",
                                        absl::StripAsciiWhitespace(halves.second)));
        return absl::OkStatus();
      }).IgnoreError();
    }
    return settings;
  }

  // Whether a use sets the mapping itself, and not just a qualifier such as ":PE=2".
  static bool SetsMapping(const Use& use) {
    const absl::string_view meaning = use.option->help;
    return Is(use, {"--rankfile"}) ||
           (Is(use, {"--map-by"}) && !absl::StartsWith(use.value, ":")) ||
           (absl::StartsWith(meaning, "--map-by ") && !absl::StartsWith(meaning, "--map-by :"));
  }

  // A later option replaces most earlier ones, but mappings and hosts would add up.
  bool IsOverridden(const Use& setting) const {
    const bool names_hosts = Is(setting, {"-host", "-f"});
    return std::ranges::any_of(uses_, [&](const Use& use) {
      return (SetsMapping(setting) && SetsMapping(use)) ||
             (names_hosts && Is(use, {"-host", "-H", "-hosts", "--hostfile", "-f"}));
    });
  }

  absl::Status CheckScope(const Use& use) {
    if (use.program == line_.programs.size()) {
      return absl::InvalidArgumentError("no program to run after " + use.spelling);
    }
    if (NamesProgramFile(use)) {
      return absl::InvalidArgumentError(use.spelling + " cannot be used beside other programs");
    }
    if (!Is(use, {"--map-by", "--rank-by", "--bind-to", "-ppn"}) && !SetsMapping(use)) {
      return absl::OkStatus();
    }
    const Use& first = *first_uses_.emplace(use.option, &use).first->second;
    if (first.program == use.program || first.value == use.value) return absl::OkStatus();
    return absl::InvalidArgumentError(use.spelling + " must be the same for every program");
  }

  // Bounds the memory that many lists of hosts can take together.
  absl::Status ApplyAndCount(const Use& use) {
    const Program& program = line_.programs[use.program];
    const auto count = [&] {
      return std::ssize(program.hosts) + std::ssize(program.host_file) + std::ssize(line_.hosts);
    };
    hosts_ -= count();
    RETURN_IF_ERROR(Apply(use, line_, context_));
    hosts_ += count();
    if (hosts_ <= kMaxRanks) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("more than ", kMaxRanks, " hosts are named"));
  }

  // What Hydra would refuse, or pass over, although it knows each option.
  void NoteOpenMpiSyntax() {
    bool& noted = line_.has_open_mpi_syntax;
    const auto note = [&](const Hosts& hosts) {
      noted |= std::ranges::any_of(hosts, &Host::has_open_mpi_syntax);
      return hosts.empty() ? 0 : 1;
    };
    int lists = note(line_.hosts) + note(line_.host_file);
    for (const Program& program : line_.programs) {
      lists += note(program.hosts) + note(program.host_file);
    }
    const Binding& binding = line_.binding;
    noted |= lists > 1 || (binding.map_by && !binding.bind_to && !binding.is_off);
  }

  const Context& context_;
  CommandLine line_;
  std::vector<Use> uses_;
  bool is_in_file_ = false;
  std::map<const Option*, const Use*> first_uses_;
  int64_t hosts_ = 0;
};

}  // namespace

absl::StatusOr<CommandLine> ParseCommandLine(const std::vector<std::string>& words,
                                             const Context& context) {
  return Parser(context).Parse(words);
}

}  // namespace wireup::pmi2run
