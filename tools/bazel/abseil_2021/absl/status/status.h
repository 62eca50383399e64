// Abseil 20211102, which Enterprise Linux 9 has, lacks ErrnoToStatus. With that release only, the
// build puts this header before Abseil's.

#ifndef WIREUP_TOOLS_BAZEL_ABSEIL_2021_STATUS_H_
#define WIREUP_TOOLS_BAZEL_ABSEIL_2021_STATUS_H_

#include <algorithm>
#include <cerrno>
#include <initializer_list>
#include <string>
#include <system_error>

#include_next "absl/status/status.h"

namespace absl {

inline Status ErrnoToStatus(int error, string_view message) {
  const auto is = [error](std::initializer_list<int> kind) {
    return std::ranges::count(kind, error) != 0;
  };
  const std::string text = std::string(message) + ": " + std::generic_category().message(error);
  if (error == 0) return OkStatus();
  if (is({EINVAL, ENAMETOOLONG, E2BIG, EDESTADDRREQ, EDOM, EFAULT, EILSEQ, ENOPROTOOPT, ENOSTR,
          ENOTSOCK, ENOTTY, EPROTOTYPE, ESPIPE})) {
    return InvalidArgumentError(text);
  }
  if (is({ETIMEDOUT, ETIME})) return DeadlineExceededError(text);
  if (is({ENODEV, ENOENT, ENOMEDIUM, ENXIO, ESRCH})) return NotFoundError(text);
  if (is({EEXIST, EADDRNOTAVAIL, EALREADY, ENOTUNIQ})) return AlreadyExistsError(text);
  if (is({EPERM, EACCES, ENOKEY, EROFS})) return PermissionDeniedError(text);
  if (is({ENOTEMPTY, EISDIR, ENOTDIR, EADDRINUSE, EBADF, EBADFD, EBUSY, ECHILD, EISCONN, EISNAM,
          ENOTBLK, ENOTCONN, EPIPE, ESHUTDOWN, ETXTBSY, EUNATCH})) {
    return FailedPreconditionError(text);
  }
  if (is({ENOSPC, EDQUOT, EMFILE, EMLINK, ENFILE, ENOBUFS, ENODATA, ENOMEM, ENOSR, EUSERS})) {
    return ResourceExhaustedError(text);
  }
  if (is({ECHRNG, EFBIG, EOVERFLOW, ERANGE})) return OutOfRangeError(text);
  if (is({ENOPKG, ENOSYS, ENOTSUP, EAFNOSUPPORT, EPFNOSUPPORT, EPROTONOSUPPORT, ESOCKTNOSUPPORT,
          EXDEV})) {
    return UnimplementedError(text);
  }
  if (is({EAGAIN, ECOMM, ECONNREFUSED, ECONNABORTED, ECONNRESET, EINTR, EHOSTDOWN, EHOSTUNREACH,
          ENETDOWN, ENETRESET, ENETUNREACH, ENOLCK, ENOLINK, ENONET})) {
    return UnavailableError(text);
  }
  if (is({EDEADLK, ESTALE})) return AbortedError(text);
  return error == ECANCELED ? CancelledError(text) : UnknownError(text);
}

}  // namespace absl

#endif  // WIREUP_TOOLS_BAZEL_ABSEIL_2021_STATUS_H_
