// How a link opens: with a greeting of fixed size each way. It is "WIREUP", the protocol version,
// and half of a key: the first half from the side that dials, and the second in answer.
// Thread-safe.

#ifndef WIREUP_PMI2_IO_GREETING_H_
#define WIREUP_PMI2_IO_GREETING_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace wireup::pmi {

inline constexpr size_t kLinkKeyBytes = 32;
inline constexpr size_t kLinkGreetingBytes = 8 + kLinkKeyBytes / 2;

enum class LinkSide : uint8_t { kDialler, kListener };

absl::StatusOr<std::string> NewLinkKey();

// `fd` is a new socket, whose buffer is empty, so this does not fall short.
void SendLinkGreeting(int fd, absl::string_view key, LinkSide from);

// `bytes` has kLinkGreetingBytes. It takes the same time wherever they differ.
bool IsLinkGreeting(absl::string_view bytes, absl::string_view key, LinkSide from);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_IO_GREETING_H_
