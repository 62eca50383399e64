// The input's first line is a command line. Its other lines are the contents of every file.

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_split.h"
#include "pmi2/run/placement.h"
#include "pmi2/run/sample_topology.h"

namespace wireup::pmi2run {
namespace {

void ParseAndPlace(absl::string_view text) {
  const std::pair<std::string, std::string> halves = absl::StrSplit(text, absl::MaxSplits('\n', 1));
  const auto line = ParseCommandLine(
      absl::StrSplit(halves.first, ' '),
      {.read = [&](const std::string& /*path*/, size_t /*max_mib*/) { return halves.second; }});
  if (!line.ok() || line->help || line->version) return;
  const auto is_large = [](const Program& program) { return program.ranks > 1000; };
  if (std::ranges::any_of(line->programs, is_large)) return;

  const Surroundings here = {.host = "a", .allocation = {{"a", 3}, {"b", 1}}, .node = "a"};
  const auto hosts = FindHosts(*line, here);
  if (!hosts.ok()) return;
  const auto placement = Place(*line, here, *hosts, SampleTopologies);
  if (!placement.ok()) return;
  if (!std::ranges::is_sorted(placement->appnums)) std::abort();
  for (int program = 0; program < std::ssize(line->programs); ++program) {
    const auto ranks = std::ranges::count(placement->appnums, program);
    if (ranks < 1 || ranks != line->programs[program].ranks.value_or(ranks)) std::abort();
  }
}

}  // namespace
}  // namespace wireup::pmi2run

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  wireup::pmi2run::ParseAndPlace({reinterpret_cast<const char*>(data), size});
  return 0;
}
