// Runs a shell, or a command, on the login host of a throwaway cluster.

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "testing/cluster/cluster.h"

namespace wireup::cluster {
namespace {

constexpr char kUsage[] = R"(Usage: ./dev cluster [OPTION]... [--] [COMMAND [ARGUMENT]...]
Runs a shell, or COMMAND, on the login host of a throwaway Slurm cluster.

  --nodes=N       nodes nid00001 and up (default 4)
  --cpus=N        CPUs on each node (default 8)
  --conf=LINE     a line for slurm.conf, such as SwitchType=switch/federation
  --file=PATH     a file to put beside slurm.conf, such as wireup.conf
  --program=PATH  a program to put on PATH
  --library=PATH  a library to put in /mnt/lib
  --plugin=PATH   a plugin to put first in PluginDir
  --stock         forget the plugins named so far, which leaves Slurm's own
  --ipv6          IPv6 addresses only
  --root          be root instead of an ordinary user

The daemons' logs are in /mnt/log. Everything is gone when the command ends.
)";

struct Request {
  Options options = {.nodes = 4};
  RunOptions run = {.interactive = true, .timeout = absl::InfiniteDuration()};
  std::vector<std::string> command;
  bool help = false;
};

absl::Status ParseOption(const std::string& word, Request& request) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(word, absl::MaxSplits('=', 1));
  const auto& [name, value] = parts;
  Options& options = request.options;
  if (name == "--nodes" || name == "--cpus") {
    int& count = name == "--nodes" ? options.nodes : options.cpus_per_node;
    if (!absl::SimpleAtoi(value, &count) || count < 1) {
      return absl::InvalidArgumentError(word + ": expected a positive number");
    }
  } else if (name == "--conf") {
    options.slurm_conf.push_back(value);
  } else if (name == "--file") {
    const std::ifstream file(value);
    if (!file) return ErrnoError("cannot read ", value);
    std::ostringstream content;
    content << file.rdbuf();
    options.files[value.substr(value.rfind('/') + 1)] = content.str();
  } else if (name == "--program") {
    options.programs.push_back(value);
  } else if (name == "--library") {
    options.libraries.push_back(value);
  } else if (name == "--plugin") {
    options.plugins.push_back(value);
  } else if (word == "--stock") {
    options.plugins.clear();
  } else if (word == "--ipv6") {
    options.addresses = Addresses::kIpv6;
  } else if (word == "--root") {
    request.run.user = kRoot;
  } else if (word == "--help") {
    request.help = true;
  } else {
    return absl::InvalidArgumentError(word + " is not an option: try --help");
  }
  return absl::OkStatus();
}

absl::StatusOr<int> Main(const std::vector<std::string>& words) {
  Request request;
  auto word = words.begin();
  while (word != words.end() && word->starts_with("-")) {
    const std::string& option = *word++;
    if (option == "--") break;
    RETURN_IF_ERROR(ParseOption(option, request));
  }
  if (request.help) {
    std::cout << kUsage;
    return EXIT_SUCCESS;
  }
  request.command.assign(word, words.end());
  if (const char* terminal = std::getenv("TERM")) {
    request.run.environment.push_back(absl::StrCat("TERM=", terminal));
  }

  ASSIGN_OR_RETURN(const auto cluster, Cluster::Create(request.options));
  if (request.command.empty()) {
    std::cerr << "Slurm " << cluster->slurm_version() << " runs on " << cluster->node_count()
              << " nodes. Try sinfo or srun; exit removes the cluster.\n";
    request.command = {"bash"};
  }
  // Keys pressed at the terminal are for the command.
  signal(SIGINT, SIG_IGN);
  signal(SIGQUIT, SIG_IGN);
  const Result result = cluster->login().Run(request.command, request.run);
  if (!result.err.empty()) std::cerr << "cluster: " << result.err << "\n";
  return result.exit_code;
}

}  // namespace
}  // namespace wireup::cluster

int main(int argc, char** argv) {
  const absl::StatusOr<int> exit_code = wireup::cluster::Main({argv + 1, argv + argc});
  if (exit_code.ok()) return *exit_code;
  std::cerr << "cluster: " << exit_code.status().message() << "\n";
  return EXIT_FAILURE;
}
