#include "slurm_plugins/mpi/mpi_conf.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace wireup::slurm {

KeyValueLine ReadMpiConf(const std::string& path) {
  KeyValueLine pairs;
  if (const auto lines = ReadKeyValueFile(path, {.lenient = true}); lines.ok()) {
    for (const KeyValueLine& line : *lines) pairs.insert(pairs.end(), line.begin(), line.end());
  }
  return pairs;
}

std::vector<std::pair<std::string, std::string>> TaskVariables(const KeyValueLine& mpi_conf) {
  std::vector<std::pair<std::string, std::string>> variables;
  const KeyValue* list = FindKey(mpi_conf, "PMIxEnv");
  if (list == nullptr) return variables;
  for (const absl::string_view entry : absl::StrSplit(list->value, ';')) {
    if (!absl::StrContains(entry, '=')) continue;
    variables.push_back(absl::StrSplit(entry, absl::MaxSplits('=', 1)));
  }
  return variables;
}

}  // namespace wireup::slurm
