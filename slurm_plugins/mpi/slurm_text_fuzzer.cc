#include <cstdlib>

#include "absl/strings/str_split.h"
#include "slurm_plugins/mpi/slurm_text.h"

// The input is NODES|CPUS|CONFIGURATION.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<absl::string_view> parts =
      absl::StrSplit(absl::string_view(reinterpret_cast<const char*>(data), size), '|');
  parts.resize(3);
  for (const auto& node : wireup::pmi::AllocationSlots(parts[0].substr(0, 8), parts[1], 2)) {
    if (node.count < 0) std::abort();
  }
  std::vector<wireup::pmi::TaskPlace> tasks = {{0}, {3}, {70000}};
  wireup::pmi::NumberPrograms(parts[2], tasks);
  return 0;
}
