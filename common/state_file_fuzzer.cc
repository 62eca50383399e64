#include <cstdint>
#include <cstdlib>

#include "common/state_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::string_view bytes(reinterpret_cast<const char*>(data), size);
  // Whatever is accepted has exactly one encoding.
  if (const auto state = wireup::DecodeState(bytes); state.ok()) {
    if (wireup::EncodeState({state->kind, state->version}, state->payload) != bytes) std::abort();
  }
  const auto wrapped = wireup::DecodeState(wireup::EncodeState({"fuzz", 1}, bytes));
  if (!wrapped.ok() || wrapped->payload != bytes) std::abort();
  return 0;
}
