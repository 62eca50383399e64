#include <cstddef>
#include <cstdint>

#include "drivers/job_firewall/old_records.h"

namespace wireup::job_firewall {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::StatusOr<Report> report =
      DescribeOldRecord(EncodeState(kOldRecordFormat, {reinterpret_cast<const char*>(data), size}));
  if (report.ok()) ReportAsText(*report);
  return 0;
}

}  // namespace wireup::job_firewall
