// Takes any bytes for the shared store. ASan reports a read that leaves them.

#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "pmi2/client/shared_store.h"

namespace wireup::pmi::client {
namespace {

void Get(const SharedStore& store, const std::string& key) {
  for (const int capacity : {0, 1, 8, 1025}) {
    std::vector<char> value(capacity);
    const std::optional<int> size = store.Get(key, value.data(), capacity);
    if (size && (*size >= capacity || value[*size] != '\0')) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::vector<char> aligned(data, data + size);
  const SharedStore store(aligned);
  Get(store, "absent");
  uint64_t position = 0;
  for (int keys = 0; keys < 64; ++keys) {
    const std::optional<std::string_view> key = store.NextKey(position);
    if (!key) break;
    Get(store, std::string(*key));
  }
  return 0;
}

}  // namespace wireup::pmi::client
