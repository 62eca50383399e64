// The input is a file, and also every file that it includes.

#include <cstdlib>

#include "common/key_value.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(reinterpret_cast<const char*>(data), size);
  for (const bool lenient : {false, true}) {
    const auto lines = wireup::ReadKeyValueFile(
        "main.conf", {.record_keys = {"NodeName"},
                      .lenient = lenient,
                      .read_file = [&](const std::string&) -> const std::string& { return text; }});
    if (!lines.ok()) continue;
    for (const wireup::KeyValueLine& line : *lines) {
      if (line.empty()) std::abort();
      const absl::StatusOr<uint64_t> number = line.back().AsUnsigned(1, 5000);
      if (number.ok() && (*number < 1 || *number > 5000)) std::abort();
    }
  }
  return 0;
}
