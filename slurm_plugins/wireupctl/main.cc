#include <getopt.h>
#include <unistd.h>

#include <iostream>
#include <string>
#include <vector>

#include "common/log.h"
#include "common/status.h"
#include "common/version.h"
#include "slurm_plugins/wireupctl/discover.h"
#include "slurm_plugins/wireupctl/doctor.h"
#include "slurm_plugins/wireupctl/json.h"
#include "slurm_plugins/wireupctl/refusals.h"
#include "slurm_plugins/wireupctl/show.h"
#include "slurm_plugins/wireupctl/status.h"

namespace wireup::wireupctl {
namespace {

constexpr int kFailureStatus = 1;
constexpr int kUsageStatus = 2;

constexpr char kHelp[] = R"(Usage: wireupctl doctor [SLURM_CONF]
       wireupctl status [--json] [--ranks] JOB[.STEP]
       wireupctl refusals [--json] JOB
       wireupctl jobs [--json]
       wireupctl show [--json] FILE
       wireupctl discover [--node NAME] [INTERFACE [INTERFACE]]

Checks and inspects Wireup's plugins for Slurm.

  doctor     Say whether Slurm will load each plugin, and what keeps it from working.
  status     Say where the ranks of a running step stand, and whom they wait for.
  refusals   Say who could not connect to a job's ports, and why.
  jobs       List the jobs that this node's job firewall guards, and their refusals.
  show       Print a state file, ours or one of Slurm's old drivers.
  discover   Print this node's line of federation.conf. The vendor backend takes
             adapters in place of interfaces.

  --json       Print one JSON object instead of tables.
  --ranks      With status, list the node, pid and state of each rank.
  --node NAME  The node's name in Slurm, if slurm.conf does not tell.
  -h, --help   Print this text.
  -V, --version

slurm.conf is $SLURM_CONF, or else /etc/slurm/slurm.conf.
The exit status is 0 if all is well, 1 after a fault, and 2 after wrong usage or if
doctor cannot read slurm.conf.
)";

struct CommandLine {
  std::string command;
  std::vector<std::string> operands;
  bool json = false;
  bool ranks = false;
  bool help = false;
  bool version = false;
  std::string node;
};

absl::StatusOr<CommandLine> Parse(int argc, char** argv) {
  constexpr option kOptions[] = {
      {"json", no_argument, nullptr, 'j'},       {"ranks", no_argument, nullptr, 'r'},
      {"node", required_argument, nullptr, 'n'}, {"help", no_argument, nullptr, 'h'},
      {"version", no_argument, nullptr, 'V'},    {}};
  CommandLine line;
  for (int letter = 0; (letter = getopt_long(argc, argv, ":hV", kOptions, nullptr)) != -1;) {
    line.json |= letter == 'j';
    line.ranks |= letter == 'r';
    line.help |= letter == 'h';
    line.version |= letter == 'V';
    if (letter == 'n') line.node = optarg;
    if (letter == ':') return absl::InvalidArgumentError("--node needs a name");
    if (letter == '?') {
      const std::string word = optopt != 0 && argv[optind - 1][1] != '-'
                                   ? std::string{'-', static_cast<char>(optopt)}
                                   : argv[optind - 1];
      return absl::InvalidArgumentError("unknown option " + word);
    }
  }
  if (optind < argc) {
    line.command = argv[optind];
    line.operands.assign(argv + optind + 1, argv + argc);
  }
  line.help |= line.command == "help";
  return line;
}

int Misuse(absl::string_view problem) {
  LogError(problem, "; see wireupctl --help");
  return kUsageStatus;
}

int Print(const absl::StatusOr<std::string>& text) {
  if (text.ok() && std::cout << *text << std::flush) return 0;
  LogError((text.ok() ? ErrnoError("cannot write") : text.status()).message());
  return kFailureStatus;
}

int PrintReport(const CommandLine& line, const absl::StatusOr<Report>& report) {
  if (!report.ok()) return Print(report.status());
  return Print(line.json ? ReportAsJson(*report) : ReportAsText(*report));
}

int Show(const CommandLine& line) {
  if (line.operands.size() != 1) return Misuse("show takes one file");
  return PrintReport(line, DescribeFile(line.operands[0]));
}

int Jobs(const CommandLine& line) {
  if (!line.operands.empty()) return Misuse("jobs takes no argument");
  return PrintReport(line, DescribeJobs());
}

int Status(const CommandLine& line) {
  if (line.operands.size() != 1) return Misuse("status takes one job or step");
  _exit(Print(DescribeSteps(line.operands[0], line.json, line.ranks)));
}

int Refusals(const CommandLine& line) {
  if (line.operands.size() != 1) return Misuse("refusals takes one job");
  _exit(PrintReport(line, DescribeRefusals(line.operands[0])));
}

int Doctor(const CommandLine& line) {
  if (line.operands.size() > 1) return Misuse("doctor takes one slurm.conf");
  return RunDoctor(line.operands.empty() ? "" : line.operands[0], std::cout);
}

int Run(const CommandLine& line) {
  if (line.help) return Print(kHelp);
  if (line.version) return Print(absl::StrCat("wireupctl ", kVersion, "\n"));
  if (line.command.empty()) return Misuse("no command");
  if (line.json && line.command != "show" && line.command != "status" && line.command != "jobs" &&
      line.command != "refusals") {
    return Misuse("only jobs, refusals, show and status take --json");
  }
  if (line.ranks && line.command != "status") return Misuse("only status takes --ranks");
  if (!line.node.empty() && line.command != "discover") return Misuse("only discover takes --node");
  if (line.command == "doctor") return Doctor(line);
  if (line.command == "status") return Status(line);
  if (line.command == "refusals") return Refusals(line);
  if (line.command == "jobs") return Jobs(line);
  if (line.command == "show") return Show(line);
  if (line.command == "discover") return Print(DiscoverNode(line.node, line.operands));
  return Misuse("unknown command " + line.command);
}

}  // namespace
}  // namespace wireup::wireupctl

int main(int argc, char** argv) {
  const auto line = wireup::wireupctl::Parse(argc, argv);
  return line.ok() ? wireup::wireupctl::Run(*line)
                   : wireup::wireupctl::Misuse(line.status().message());
}
