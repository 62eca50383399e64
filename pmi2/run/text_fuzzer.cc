// Reads the input as a host file, as a rank file, and as what srun prints.

#include <cstdint>
#include <cstdlib>
#include <string>

#include "pmi2/run/hosts.h"
#include "pmi2/run/message_lines.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using wireup::pmi2run::LineDecoder;
  const absl::string_view text(reinterpret_cast<const char*>(data), size);
  const auto hosts = wireup::pmi2run::ParseHostFile(text, "hosts");
  if (hosts.ok() && hosts->empty()) std::abort();
  const auto ranks = wireup::pmi2run::ParseRankFile(text, "ranks");
  if (ranks.ok() && ranks->back().name.empty()) std::abort();

  std::string decoded;
  const auto keep = [&](uint32_t /*sender*/, const std::string& message) { decoded = message; };
  LineDecoder(keep, [](absl::string_view) {}).Append(text).IgnoreError();
  const absl::Status status =
      LineDecoder(keep, nullptr).Append(wireup::pmi2run::EncodeLines(3, text));
  if (!status.ok() || decoded != text) std::abort();
  return 0;
}
