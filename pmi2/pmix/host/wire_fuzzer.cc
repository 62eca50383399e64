#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "pmi2/pmix/host/wire.h"

namespace wireup::pmi {
namespace {

void TryAsGreeting(absl::string_view bytes) {
  const Greeting greeting = ReadGreeting(bytes, "job");
  if (greeting.kind != Greeting::Kind::kRank) return;
  if (greeting.size > kMaxGreetingBytes ||
      ReadGreeting(bytes.substr(0, greeting.size - 1), "job").kind != Greeting::Kind::kIncomplete) {
    std::abort();
  }
  const std::string changed = WithCredential(greeting, 1, 2);
  if (changed.size() <= kMaxGreetingBytes && ReadGreeting(changed, "job").rank != greeting.rank) {
    std::abort();
  }
}

void TryAsRequest(std::string message, Encoding encoding) {
  const ClientRequest request = ReadRequest(message, encoding);
  if (request.members.size() > message.size()) std::abort();
  if (request.kind != ClientRequest::Kind::kCommit) return;
  ShareLocalValues(message, encoding);
  if (ReadRequest(message, encoding).kind != request.kind) std::abort();
}

}  // namespace
}  // namespace wireup::pmi

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(data, data + size);
  wireup::pmi::TryAsGreeting(bytes);
  const std::string message = std::string(wireup::pmi::kHeaderBytes, '\0') + bytes;
  wireup::pmi::TryAsRequest(message, wireup::pmi::Encoding::kFixed);
  wireup::pmi::TryAsRequest(message, wireup::pmi::Encoding::kCompact);
  return 0;
}
