// A list that expands must print as one that expands to the same, and sort to a fixed order.

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "common/hostlist.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  auto hosts = wireup::ExpandHostlist({reinterpret_cast<const char*>(data), size}, 1000);
  if (!hosts.ok()) return 0;
  auto again = wireup::ExpandHostlist(wireup::RangedHostlist(*hosts));
  if (!again.ok() || *again != *hosts) std::abort();
  std::reverse(again->begin(), again->end());
  wireup::SortHosts(*hosts);
  wireup::SortHosts(*again);
  if (*again != *hosts) std::abort();
  return 0;
}
