#ifndef WIREUP_DRIVERS_FEDERATION_FUZZ_ROUND_TRIP_H_
#define WIREUP_DRIVERS_FEDERATION_FUZZ_ROUND_TRIP_H_

#include <cstdint>
#include <cstdlib>

#include "common/pack.h"
#include "drivers/federation/describe.h"

namespace wireup::federation {

// Whatever can be unpacked can be packed, and reads the same again. Nothing upsets `show`.
template <typename Unpack, typename Pack>
int CheckRoundTrip(const uint8_t* data, size_t size, Unpack unpack, Pack pack) {
  const absl::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (const auto report = DescribeState(bytes); report.ok()) ReportAsText(*report);
  PackReader reader(bytes);
  const auto record = unpack(reader);
  if (!record.ok()) return 0;
  PackWriter writer;
  if (!pack(*record, writer).ok()) std::abort();
  PackReader again(writer.bytes());
  if (unpack(again) != record) std::abort();
  return 0;
}

}  // namespace wireup::federation

#endif  // WIREUP_DRIVERS_FEDERATION_FUZZ_ROUND_TRIP_H_
