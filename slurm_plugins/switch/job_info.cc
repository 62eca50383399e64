#include "slurm_plugins/switch/job_info.h"

#include "absl/strings/match.h"
#include "common/pack.h"
#include "common/status.h"

namespace wireup::slurm {
namespace {

constexpr absl::string_view kRefusalMagic = "WREF";
constexpr size_t kMaxReasonBytes = 2048;

absl::string_view ReadRefusal(PackReader& reader) {
  reader.Raw(kRefusalMagic.size());
  return reader.Mem().substr(0, kMaxReasonBytes);
}

}  // namespace

std::string EncodeRefusal(absl::string_view reason) {
  PackWriter writer;
  writer.Raw(kRefusalMagic);
  writer.Mem(reason.substr(0, kMaxReasonBytes));
  return writer.bytes();
}

std::optional<std::string> RefusalReason(absl::string_view bytes) {
  if (!absl::StartsWith(bytes, kRefusalMagic)) return std::nullopt;
  PackReader reader(bytes);
  return std::string(ReadRefusal(reader));
}

absl::StatusOr<absl::string_view> LeadingJobInfo(const SwitchDriver& driver,
                                                 absl::string_view buffer) {
  PackReader reader(buffer);
  if (absl::StartsWith(buffer, kRefusalMagic)) {
    ReadRefusal(reader);
  } else {
    driver.SkipJobInfo(reader);
  }
  RETURN_IF_ERROR(WithContext(reader.status(), "bad job info"));
  return buffer.substr(0, reader.offset());
}

}  // namespace wireup::slurm
