#include <cstdlib>

#include "absl/strings/escaping.h"
#include "pmi2/io/invitation.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using wireup::pmi::ParseInvitation;
  const absl::string_view bytes(reinterpret_cast<const char*>(data), size);
  ParseInvitation(bytes).IgnoreError();
  const auto invitation = ParseInvitation(absl::WebSafeBase64Escape(bytes));
  if (invitation.ok() && !ParseInvitation(wireup::pmi::FormatInvitation(*invitation)).ok()) {
    std::abort();
  }
  return 0;
}
