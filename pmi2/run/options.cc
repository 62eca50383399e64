#include "pmi2/run/options.h"

#include <algorithm>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/edit_distance.h"
#include "common/status.h"
#include "pmi2/run/option_values.h"
#include "pmi2/run/rank_output.h"

namespace wireup::pmi2run {
namespace {

using enum Launcher;
using R = const Request&;

template <typename Field, typename Value>
absl::Status Set(Field& field, const Value& value) {
  field = value;
  return absl::OkStatus();
}

absl::Status Ignore(R /*request*/) { return absl::OkStatus(); }

absl::Status Expect(R r, std::initializer_list<absl::string_view> values) {
  return std::ranges::find(values, r.value) != values.end() ? absl::OkStatus() : r.Refuse();
}

template <typename Field>
absl::Status SetNumber(R r, Field& field, int min, int max) {
  int number = 0;
  if (absl::SimpleAtoi(r.value, &number) && number >= min && number <= max) {
    return Set(field, number);
  }
  return absl::InvalidArgumentError(absl::StrCat(r.use.spelling, " needs a number from ", min,
                                                 " to ", max, ", not ", Quoted(r.value)));
}

absl::Status AddHostList(R r, Hosts& hosts) {
  const absl::StatusOr<Hosts> more = ParseHostList(r.value);
  if (more.ok()) hosts.insert(hosts.end(), more->begin(), more->end());
  return WithContext(more.status(), r.use.spelling);
}

absl::Status ReadHosts(R r, Hosts& hosts, decltype(ParseHostFile) parse = ParseHostFile) {
  ASSIGN_OR_RETURN(const std::string text, r.context.read(r.value, kMaxHostFileMiB));
  ASSIGN_OR_RETURN(hosts, parse(text, r.value));
  return absl::OkStatus();
}

absl::Status SetHostFile(R r, Hosts& hosts) {
  if (hosts.empty()) return ReadHosts(r, hosts);
  return absl::InvalidArgumentError(r.use.spelling + " names a second host file");
}

absl::Status AddEntry(R r, Variables& variables, std::string entry) {
  r.line.variable_bytes += entry.size();
  variables.push_back(std::move(entry));
  if (r.line.variable_bytes <= kMaxVariablesMiB << 20) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the options set more than ", kMaxVariablesMiB, " MiB of variables"));
}

absl::Status AddVariable(R r, Variables& variables, absl::string_view prefix = "") {
  if (absl::StartsWith(r.value, "=")) {
    return absl::InvalidArgumentError(r.use.spelling + " needs a name");
  }
  return AddEntry(r, variables, absl::StrCat(prefix, r.value));
}

// What the first program exports is every program's, until that sets its own.
absl::Status Export(R r) {
  Variables& variables = r.use.program == 0 ? r.line.environment : r.program().environment;
  if (absl::StrContains(r.value, '=')) return AddVariable(r, variables);
  for (const std::string& entry : r.context.environment) {
    if (absl::StartsWith(entry, r.value + "=")) return AddEntry(r, variables, entry);
  }
  return absl::OkStatus();
}

absl::Status SetPrefix(R r) {
  for (const auto& [name, folder] : {std::pair("PATH=", "/bin"), {"LD_LIBRARY_PATH=", "/lib"}}) {
    std::string entry = absl::StrCat(name, r.value, folder);
    for (absl::string_view old : r.context.environment) {
      if (absl::ConsumePrefix(&old, name) && !old.empty()) absl::StrAppend(&entry, ":", old);
    }
    RETURN_IF_ERROR(r.As("x", entry));
  }
  return absl::OkStatus();
}

absl::Status SetPattern(R r, std::string& pattern) {
  return IsPattern(r.value) ? Set(pattern, r.value) : r.Refuse();
}

// Open MPI's label has the time, the rank or both, in that order.
absl::Status AddToLabel(R r, bool is_time) {
  std::string& label = r.line.output.label;
  return Set(label,
             absl::StrCat(is_time || absl::StrContains(label, "%d") ? "[%d]" : "",
                          !is_time || absl::StrContains(label, "%r") ? "[1,%r]" : "", "<%s>: "));
}

absl::Status SetFiles(R r, absl::string_view output_suffix, absl::string_view error_suffix) {
  if (r.value.empty()) return r.Refuse();
  const std::string path = absl::StrReplaceAll(r.value, {{"%", "%%"}});
  r.line.output.output_file = absl::StrCat(path, output_suffix);
  r.line.output.error_file = absl::StrCat(path, error_suffix);
  return Set(r.line.output.copies_files, true);
}

// A row with no names is a heading.
constexpr Option kOptions[] = {
    {.help = "For one program"},
    {"-n -np", "N", kBoth, "run N ranks of it (default: one for each slot)",
     [](R r) { return SetNumber(r, r.program().ranks, 1, kMaxRanks); }},
    {"-c", "N", kOpenMpi, "-n N"},
    {"-host", "LIST", kBoth, "run it on these hosts, as in a,b:4,n[1-3]",
     [](R r) { return AddHostList(r, r.program().hosts); }},
    {"-H", "LIST", kOpenMpi, "-host LIST"},
    {"-wdir", "FOLDER", kBoth, "start it there",
     [](R r) { return Set(r.program().directory, r.value); }},
    {"-wd", "FOLDER", kOpenMpi, "-wdir FOLDER"},
    {"--path", "FOLDERS", kOpenMpi, "look for it there, before PATH and its own folder",
     [](R r) { return Set(r.program().search_path, r.value); }},
    {"-env", "NAME VALUE", kHydra, "set a variable",
     [](R r) { return AddVariable(r, r.program().environment); }},
    {"-x", "NAME[=VALUE]", kOpenMpi, "the same; the first program's are every program's", Export},
    {"--app", "FILE", kOpenMpi, "read the programs and their options, one to a line", Ignore},
    {"-configfile", "FILE", kHydra, "the same", Ignore},

    {.help = "Hosts and slots"},
    {"-hosts -hostlist -machines", "LIST", kHydra, "the job's hosts; localhost stays here",
     [](R r) { return AddHostList(r, r.line.hosts); }},
    {"--hostfile -machinefile", "FILE", kBoth, "the same, as NAME, NAME:N or NAME slots=N",
     [](R r) {
       return SetHostFile(r, r.use.program == 0 ? r.line.host_file : r.program().host_file);
     }},
    {"-f", "FILE", kHydra, "the same", [](R r) { return SetHostFile(r, r.line.host_file); }},
    {"--default-hostfile", "FILE", kOpenMpi, "the same, outside Slurm and if no others are named",
     [](R r) { return ReadHosts(r, r.line.default_hosts); }},
    {"-ppn -perhost", "N", kHydra, "give each host N slots",
     [](R r) { return SetNumber(r, r.line.slots_per_host, 1, kMaxRanksOnANode); }},
    {"--oversubscribe", "", kOpenMpi,
     "spread ranks beyond the slots evenly; let spawns exceed -usize",
     [](R r) { return Set(r.line.oversubscribe, true); }},
    {"--nooversubscribe", "", kOpenMpi, "refuse ranks beyond the slots",
     [](R r) { return Set(r.line.mapping.keeps_to_slots, true); }},
    {"--nolocal", "", kOpenMpi, "run no rank on this machine",
     [](R r) { return Set(r.line.skips_own_node, true); }},
    {"-skip-launch-node", "", kHydra, "--nolocal"},
    {"-launcher -bootstrap", "NAME", kHydra,
     "fork runs all ranks here; ssh, rsh and slurm mean srun",
     [](R r) {
       r.line.stays_here = r.value == "fork";
       return Expect(r, {"fork", "ssh", "rsh", "slurm"});
     }},

    {.help = "Mapping and binding. A PART is hwthread, core, l1cache, l2cache, l3cache, numa,\n"
             "socket or package"},
    {"--map-by", "HOW", kBoth,
     "slot, node, seq, PART[:N], ppr:N:node, ppr:N:PART or pe-list=CPUS; then any of :PE=N, "
     ":SPAN, :HWTCPUS, :ORDERED, :NOLOCAL and :[NO]OVERSUBSCRIBE",
     SetMapping},
    {"--rank-by", "HOW", kOpenMpi, "slot, node, fill, span or a PART", SetRanking},
    {"--bind-to -binding", "HOW", kBoth,
     "none, PART[:N], rr or user:0+1,2-3; then :overload-allowed", SetBinding},
    {"--rankfile -rf", "FILE", kOpenMpi, "place each rank, as in: rank 0=HOST slot=1:0-3",
     [](R r) {
       r.line.mapping.order = Mapping::Order::kRankFile;
       return ReadHosts(r, r.line.rank_file, ParseRankFile);
     }},
    {"-N --npernode", "N", kOpenMpi, "--map-by ppr:N:node"},
    {"--pernode", "", kOpenMpi, "--map-by ppr:1:node"},
    {"--npersocket", "N", kOpenMpi, "--map-by ppr:N:socket"},
    {"--ppr", "N:PART", kOpenMpi, "--map-by ppr:N:PART"},
    {"--bynode", "", kOpenMpi, "--map-by node"},
    {"--byslot", "", kOpenMpi, "--map-by slot"},
    {"--bycore", "", kOpenMpi, "--map-by core"},
    {"--cpus-per-proc --cpus-per-rank", "N", kOpenMpi, "--map-by :PE=N"},
    {"--cpu-list --cpu-set", "CPUS", kOpenMpi, "--map-by pe-list=CPUS"},
    {"--use-hwthread-cpus", "", kOpenMpi, "--map-by :HWTCPUS"},
    {"--bind-to-core", "", kOpenMpi, "--bind-to core"},
    {"--bind-to-socket", "", kOpenMpi, "--bind-to socket"},

    {.help = "Variables. Ranks get all of pmi2run's own in any case"},
    {"-genv", "NAME VALUE", kHydra, "set a variable, in spawned jobs too",
     [](R r) { return AddVariable(r, r.line.environment); }},
    {"--mca --gmca --omca --gomca", "NAME VALUE", kOpenMpi,
     "set OMPI_MCA_NAME, and act on it where mpirun would",
     [](R r) { return AddVariable(r, r.line.environment, "OMPI_MCA_"); }},
    {"--prtemca", "NAME VALUE", kOpenMpi, "the same for PRTE_MCA_NAME",
     [](R r) { return AddVariable(r, r.line.environment, "PRTE_MCA_"); }},
    {"--pmixmca", "NAME VALUE", kOpenMpi, "set PMIX_MCA_NAME",
     [](R r) { return AddVariable(r, r.line.environment, "PMIX_MCA_"); }},
    {"--prefix", "FOLDER", kOpenMpi, "put its bin and lib first in the search paths", SetPrefix},
    {"-iface", "NAME", kHydra, "-genv MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE=NAME"},
    {"--stream-buffering", "N", kOpenMpi, "--mca ompi_stream_buffering=N"},

    {.help = "Input and output. In a PATTERN, %r is the rank, %h its host, %p the host's\n"
             "number, %t the seconds since the start and %% a percent sign"},
    {"--stdin", "RANK", kOpenMpi, "give the input to this rank, or to none (default 0)",
     [](R r) {
       return r.value == "none" ? Set(r.line.input_rank, -1)
                                : SetNumber(r, r.line.input_rank, 0, kMaxRanks - 1);
     }},
    {"-prepend-pattern", "PATTERN", kHydra, "start each line with this",
     [](R r) { return SetPattern(r, r.line.output.label); }},
    {"-l -prepend-rank", "", kHydra, "start each line with [RANK]",
     [](R r) { return Set(r.line.output.label, "[%r] "); }},
    {"--tag-output", "", kOpenMpi, "start each line with [1,RANK]<stdout>:",
     [](R r) { return AddToLabel(r, /*is_time=*/false); }},
    {"-timestamp-output", "", kOpenMpi, "start each line with the time",
     [](R r) { return AddToLabel(r, /*is_time=*/true); }},
    {"-outfile-pattern -outfile", "PATTERN", kHydra, "write the output to these files",
     [](R r) { return SetPattern(r, r.line.output.output_file); }},
    {"-errfile-pattern -errfile", "PATTERN", kHydra, "write the errors to these files",
     [](R r) { return SetPattern(r, r.line.output.error_file); }},
    {"--output-filename", "NAME", kOpenMpi, "copy both to NAME.JOB.RANK.out and .err",
     [](R r) { return SetFiles(r, ".%j.%R.out", ".%j.%R.err"); }},
    {"--output-directory", "FOLDER", kOpenMpi, "copy both to FOLDER/JOB/rank.RANK/",
     [](R r) { return SetFiles(r, "/%j/rank.%R/stdout", "/%j/rank.%R/stderr"); }},
    {"--output", "LIST", kOpenMpi, "any of tag, timestamp, merge, file=NAME, dir=FOLDER and nocopy",
     SetOutput},
    {"--merge-stderr-to-stdout", "", kOpenMpi, "--output merge"},

    {.help = "Reports and limits"},
    {"--display", "LIST", kOpenMpi, "show any of allocation, map and bindings", SetDisplay},
    {"--display-allocation", "", kOpenMpi, "--display allocation"},
    {"--display-map", "", kOpenMpi, "--display map"},
    {"--report-bindings", "", kOpenMpi, "--display bindings"},
    {"-v --verbose", "", kBoth, "show where each rank runs",
     [](R r) { return Set(r.line.shows_bindings, true); }},
    {"--runtime-options --rtos", "LIST", kOpenMpi,
     "any of donotlaunch, timeout=SECONDS and error-nonzero-status=false", SetRuntimeOptions},
    {"--do-not-launch", "", kOpenMpi, "--runtime-options donotlaunch"},
    {"--with-ft", "ulfm", kOpenMpi, "let the job outlive a rank",
     [](R r) {
       RETURN_IF_ERROR(Expect(r, {"ulfm", "mpi"}));
       return r.As("mca", "mpi_ft_enable=1");
     }},
    {"-timeout", "SECONDS", kBoth, "end the job after this long, with status 124",
     [](R r) { return SetNumber(r, r.line.timeout_seconds, 1, INT32_MAX); }},
    {"-usize", "N", kBoth, "the universe size; a spawn beyond it fails",
     [](R r) {
       if (r.value == "SYSTEM" || r.value == "INFINITE") {
         return Set(r.line.universe_size, std::nullopt);
       }
       return SetNumber(r, r.line.universe_size, 1, kMaxRanks);
     }},
    {"--timing", "", kBoth, "at the end, show where the start-up time went",
     [](R r) { return Set(r.line.timing, true); }},
    {"-h --help", "", kBoth, "show this", [](R r) { return Set(r.line.help, true); }},
    {"-V --version -info", "", kBoth, "show the version",
     [](R r) { return Set(r.line.version, true); }},

    {.help = "Accepted, because they hold anyway or concern daemons that pmi2run lacks"},
    {"-genvall -envall -genvnone -envnone", "", kHydra, "", Ignore},
    {"-enable-x -disable-x -disable-hostname-propagation", "", kHydra, "", Ignore},
    {"-genvlist -envlist", "NAMES", kHydra, "", Ignore},
    {"-launcher-exec -bootstrap-exec -demux -topolib -localhost", "NAME", kHydra, "", Ignore},
    {"-rmk", "slurm", kHydra, "", [](R r) { return Expect(r, {"slurm"}); }},
    {"-membind", "none", kHydra, "", [](R r) { return Expect(r, {"none"}); }},
    {"--allow-run-as-root --noprefix --hetero-nodes --novm -q --quiet", "", kOpenMpi, "", Ignore},
    {"--launch-agent", "COMMAND", kOpenMpi, "", Ignore},
};

constexpr absl::string_view kRefused =
    "-disable-auto-cleanup -gpus-per-proc -nameserver -order-nodes -pmi-port -print-all-exitcodes "
    "-profile --am --continuous --debug --enable-recovery --max-restarts --ompi-server "
    "--preload-binary --preload-files --report-pid --report-uri --set-cwd-to-session-dir --tune "
    "--xml --xterm";

absl::string_view WithoutDashes(absl::string_view name) {
  return absl::StripPrefix(absl::StripPrefix(name, "-"), "-");
}

// Appends `words` in lines of 80 columns. Those after the first start at `indent`.
void AppendWrapped(absl::string_view words, size_t indent, std::string& text) {
  for (const absl::string_view word : absl::StrSplit(words, ' ', absl::SkipEmpty())) {
    const size_t column = text.size() - text.rfind('\n') - 1;
    if (column + 1 + word.size() > 80) absl::StrAppend(&text, "\n", std::string(indent - 1, ' '));
    absl::StrAppend(&text, " ", word);
  }
}

}  // namespace

absl::Status Request::Refuse() const {
  return absl::InvalidArgumentError(
      absl::StrCat("cannot honour ", use.spelling, " ", use.value.substr(0, 200)));
}

absl::Status Request::As(absl::string_view name, absl::string_view other_value) const {
  const Option& other = *FindOption(name);
  const std::string text(other_value);
  const Request request = {use, text, line, context};
  if (other.apply != nullptr) return other.apply(request);
  const std::pair<absl::string_view, absl::string_view> meaning = absl::StrSplit(other.help, ' ');
  std::string expanded(meaning.second);
  if (!other.operand.empty()) {
    expanded.replace(expanded.rfind(std::string(other.operand)), other.operand.size(), text);
  }
  return As(meaning.first, expanded);
}

const Option* FindOption(absl::string_view name) {
  for (const Option& option : kOptions) {
    for (const absl::string_view known : absl::StrSplit(option.names, ' ', absl::SkipEmpty())) {
      if (WithoutDashes(known) == WithoutDashes(name)) return &option;
    }
  }
  return nullptr;
}

absl::Status UnknownOption(absl::string_view name) {
  for (const absl::string_view refused : absl::StrSplit(kRefused, ' ')) {
    if (WithoutDashes(name) == WithoutDashes(refused)) {
      return absl::InvalidArgumentError(absl::StrCat("cannot honour ", name));
    }
  }
  // A short name is near to too many.
  std::pair<size_t, absl::string_view> nearest = {std::min<size_t>(name.size() / 3, 3), ""};
  for (const Option& option : kOptions) {
    for (const absl::string_view known : absl::StrSplit(option.names, ' ', absl::SkipEmpty())) {
      nearest = std::min(nearest, {EditDistance(WithoutDashes(name), WithoutDashes(known)), known});
    }
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "unknown option ", name, nearest.second.empty() ? "" : "; the nearest is ", nearest.second));
}

absl::Status Apply(const Use& use, CommandLine& line, const Context& context) {
  const absl::string_view names = use.option->names;
  return Request{use, use.value, line, context}.As(names.substr(0, names.find(' ')), use.value);
}

std::string Usage() {
  constexpr size_t kHelpColumn = 27;
  std::string text =
      R"(Usage: pmi2run [OPTION]... PROGRAM [ARGUMENT]... [: [OPTION]... PROGRAM ...]...
Runs an MPI job, serving PMI-1, PMI-2 and PMIx. Inside a Slurm allocation it
uses the allocation's nodes, and elsewhere this machine. The options are those
of MPICH's mpiexec and Open MPI's mpirun, and take one dash or two.
)";
  for (const Option& option : kOptions) {
    if (option.names.empty()) {
      absl::StrAppend(&text, "\n", option.help, ":\n");
      continue;
    }
    const std::string head = absl::StrCat("  ", absl::StrReplaceAll(option.names, {{" ", ", "}}),
                                          option.operand.empty() ? "" : " ", option.operand);
    text += head;
    if (!option.help.empty()) {
      const bool fits = head.size() < kHelpColumn - 1;
      absl::StrAppend(&text, fits ? "" : "\n",
                      std::string(kHelpColumn - 1 - (fits ? head.size() : 0), ' '));
      AppendWrapped(absl::StrCat(option.apply == nullptr ? "as " : "", option.help), kHelpColumn,
                    text);
    }
    text += "\n";
  }
  text += "\nRefused, like any other that is not above:\n   ";
  AppendWrapped(kRefused, 4, text);
  return text + "\n";
}

}  // namespace wireup::pmi2run
