// A step's job info, in the bytes of Slurm's own switch/cray_aries. Thread-safe.

#ifndef WIREUP_DRIVERS_ARIES_JOB_INFO_H_
#define WIREUP_DRIVERS_ARIES_JOB_INFO_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/pack.h"

namespace wireup::aries {

inline constexpr size_t kMaxCookies = 16;
inline constexpr size_t kMaxCookieBytes = 65536;

// What admits a step to its protection domain. The values are secret, and the ids are not.
struct Cookies {
  std::vector<std::string> values;
  std::vector<uint32_t> ids;  // One for each value.

  bool operator==(const Cookies&) const = default;
};

struct JobInfo {
  Cookies cookies;
  uint64_t apid = 0;

  bool operator==(const JobInfo&) const = default;
};

// Refuses what would not survive in a comma-separated variable, or is beyond the limits above.
absl::Status CheckCookies(const Cookies& cookies);

// nullopt stands for absent job info.
std::string EncodeJobInfo(const std::optional<JobInfo>& info);
absl::StatusOr<std::optional<JobInfo>> DecodeJobInfo(absl::string_view bytes);

// Reads one record, or leaves an error in `reader`.
std::optional<JobInfo> ReadJobInfo(PackReader& reader);

}  // namespace wireup::aries

#endif  // WIREUP_DRIVERS_ARIES_JOB_INFO_H_
