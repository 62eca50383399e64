#include "pmi2/wire/decode_all.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  wireup::pmi::CheckSplitsAgree(wireup::pmi::Protocol::kPmi2, data, size);
  return 0;
}
