// The payloads of the driver's own files, behind a checksum that is right.

#include "drivers/federation/describe.h"
#include "drivers/federation/journal.h"
#include "drivers/federation/leases.h"

namespace wireup::federation {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const StateFormat format : {kBooksFormat, kStepFormat, kLeaseFormat}) {
    const auto report =
        DescribeState(EncodeState(format, {reinterpret_cast<const char*>(data), size}));
    if (report.ok()) ReportAsText(*report);
  }
  return 0;
}

}  // namespace wireup::federation
