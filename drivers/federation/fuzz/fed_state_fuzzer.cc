#include "drivers/federation/fuzz/round_trip.h"
#include "drivers/federation/records.h"

namespace wireup::federation {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return CheckRoundTrip(data, size, UnpackFedState, PackFedState);
}

}  // namespace wireup::federation
