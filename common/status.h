// Shorthand for making and passing on absl::Status.

#ifndef WIREUP_COMMON_STATUS_H_
#define WIREUP_COMMON_STATUS_H_

#include <cerrno>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace wireup {

// The current errno as "PIECES: No such file or directory", with the matching code.
template <typename... Pieces>
absl::Status ErrnoError(const Pieces&... pieces) {
  const int error = errno;
  return absl::ErrnoToStatus(error == 0 ? EIO : error, absl::StrCat(pieces...));
}

// `status` with "PIECES: " before its message. OK stays OK.
template <typename... Pieces>
absl::Status WithContext(const absl::Status& status, const Pieces&... pieces) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(pieces..., ": ", status.message())};
}

}  // namespace wireup

#define RETURN_IF_ERROR(expression)                                       \
  do {                                                                    \
    if (absl::Status wireup_status = (expression); !wireup_status.ok()) { \
      return wireup_status;                                               \
    }                                                                     \
  } while (false)

// ASSIGN_OR_RETURN(const int port, ParsePort(text));
#define ASSIGN_OR_RETURN(target, expression) \
  WIREUP_ASSIGN_OR_RETURN(WIREUP_CONCAT(wireup_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define WIREUP_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return std::move(result).status();      \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define WIREUP_CONCAT(left, right) WIREUP_CONCAT_EXPANDED(left, right)
#define WIREUP_CONCAT_EXPANDED(left, right) left##right

#endif  // WIREUP_COMMON_STATUS_H_
